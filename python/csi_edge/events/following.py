"""Events, deviations and progress from a taught model."""

from csi_edge.cycles.frames import FrameEncoder, Frames, band_amplitudes
from csi_edge.cycles.tracking import CycleTracker, Outcome
from csi_edge.events.detector import Answer, Detector
from csi_edge.events.messages import Deviation, Event, Message, Prediction, State, Unknown
from csi_edge.events.settings import LiveSettings
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.runtime.taught import TaughtModel
from csi_edge.streams.ticks import TickBuffer

UNTAUGHT = "like no taught motion"
_DONE_S = 3.0  # for how long predictions name the cycle that has just ended


class CycleFollowing(Detector):
    def __init__(self, model: Model, settings: LiveSettings, rate_hz: float) -> None:
        assert isinstance(model, TaughtModel)
        super().__init__(model, settings, rate_hz)
        self._repertoire, self._encoding = model.repertoire, model.repertoire.encoding
        self._encoder, self._tracker = FrameEncoder(self._encoding), CycleTracker(self._repertoire)
        self._encoded = 0  # ticks
        self._done, self._done_until = Answer(), 0

    def advance(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        first, per_frame = self._encoded, self._encoding.ticks_per_frame
        frames: Frames | None = None
        if count := (ticks.end - first) // per_frame * per_frame:
            self._encoded += count
            rows, measured = ticks.window(first, count), ticks.measured(first, first + count)
            bands = band_amplitudes(rows, measured, self._encoding.features, per_frame)
            frames = self._encoder.push(*bands)
        found = self._messages(ticks, self._tracker.push(frames)) if frames else []
        return [*found, self._predict(ticks)] if predict else found

    def finish(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        found, frames = self.advance(ticks, predict=False), self._encoder.finish()
        outcomes = self._tracker.push(frames) if frames else []
        return found + self._messages(ticks, outcomes + self._tracker.finish())

    def _messages(self, ticks: TickBuffer, outcomes: list[Outcome]) -> list[Message]:
        found: list[Message] = []
        for first, stop, motion, completed, confidence, flaw in outcomes:
            now, per_frame = ticks.time(ticks.end - 1), self._encoding.ticks_per_frame
            start, end = ticks.time(first * per_frame), min(ticks.time(stop * per_frame), now)
            if motion is None:
                found.append(Unknown(now, start, end, UNTAUGHT))
            if motion is None or motion.label in self._idle:
                continue
            if completed:
                self._done = Answer(motion.label, round(confidence, 4))
                self._done_until = ticks.end + round(_DONE_S * self._rate_hz)
                found.append(Event(now, motion.label, start, end, self._done.confidence))
            if flaw:
                kind, size, description = flaw
                found.append(Deviation(now, kind, motion.label, start, end, size, description))
        return found

    def _predict(self, ticks: TickBuffer) -> Prediction:
        now, tracker = ticks.time(ticks.end - 1), self._tracker
        if position := tracker.position:
            motion, progress = position
            if not tracker.stands:
                # The newest frame is older than the newest tick.
                progress += self._encoding.margin / len(motion.template)
            progress = progress % 1 if motion.template.endless else min(progress, 1)
            return Prediction(now, UNKNOWN, 0.0, "moving", {}, motion.label, round(progress, 4))
        if ticks.end <= self._done_until:
            return self._prediction(ticks, self._done, "done")
        state: State = "rest" if tracker.stands else "moving"
        return self._prediction(ticks, Answer(), state)
