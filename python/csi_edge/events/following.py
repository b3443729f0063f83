"""Events, parts, deviations and progress from a taught model."""

import warnings
from collections.abc import Iterator

import numpy as np

from csi_edge.cycles.frames import MARGIN, Flags, Floats, band_amplitudes
from csi_edge.cycles.outcomes import Done, Faulty, Made, Outcome, Untaught
from csi_edge.cycles.tracking import CycleTracker
from csi_edge.errors import CsiWarning
from csi_edge.events.activity import Progress, UnderWay, Worked
from csi_edge.events.detector import Answer, Detector
from csi_edge.events.messages import (
    Deviation,
    Event,
    Message,
    Part,
    Prediction,
    ProgramChanged,
    State,
    Unknown,
)
from csi_edge.events.settings import LiveSettings
from csi_edge.events.taught_waits import longest_halt_s, longest_wait, wait_after, work_in
from csi_edge.runtime import Model
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.runtime.taught import TaughtModel
from csi_edge.streams.ticks import TickBuffer

UNTAUGHT = "like no taught motion"
_DONE_S = 3.0  # for how long predictions name the cycle that has just ended
_SAME_IN_A_ROW = 5  # deviations, after which the program seems to have changed
_SLOWEST = 2.0  # times its usual duration: what a motion without a stall stays under
_SHAPE_S = 5.0  # over which the channel's shape is averaged
_OTHER_SHAPE = 0.12  # of its size: a change that the robot's own echo does not make
_NOISIER = 2.5  # times the taught noise
_HYSTERESIS = 0.75  # of a limit: how far a figure must come back for its remark to end


class CycleFollowing(Detector):
    def __init__(self, model: Model, settings: LiveSettings, rate_hz: float) -> None:
        assert isinstance(model, TaughtModel)
        super().__init__(model, settings, rate_hz)
        self._cell, self._encoding = model.cell, model.cell.encoding
        self._tracker = CycleTracker(model.cell)
        self._margin = (MARGIN + self._encoding.blur_reach) * self._encoding.ticks_per_frame
        self.reach += 2 * self._margin
        self._encoded = 0  # ticks
        self._done, self._done_until = Answer(), 0
        self._same: dict[tuple[str, str], int] = {}  # deviations in a row, by label and kind
        self._shape_sums, self._shape_counts = 0 * self._encoding.shape, 0 * self._encoding.noise
        self._longest_wait, self._is_within_part = longest_wait(model.cell), False
        self._longest_motion_s = _SLOWEST * max(map(model.cell.seconds, model.cell.motions))
        # A taught motion moves, whatever it is called. Only the user can say that one is idle.
        self._idle = self._idle if settings.idle else frozenset()
        if model.counts_motions and not model.has_said_so:
            model.has_said_so = True
            text = "is of an earlier release and counts each motion as a part; teach it again"
            warnings.warn(f"{model.path}: {text}", CsiWarning, stacklevel=2)

    def advance(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        found = self._messages(ticks, self._follow(ticks, ticks.end - self._margin))
        return [*found, self._predict(ticks)] if predict else found

    def finish(self, ticks: TickBuffer, predict: bool) -> list[Message]:
        return self._messages(ticks, self._follow(ticks, ticks.end) + self._tracker.finish())

    def progress(self, ticks: TickBuffer) -> Progress:
        judged, under_way = self._time(ticks, self._tracker.accounted), None
        if found := self._tracker.under_way:
            step, start, advanced, point = found
            halt_s = longest_halt_s(self._cell, step.motion, point)
            if step.motion.label not in self._idle:
                under_way = UnderWay(self._time(ticks, start), self._time(ticks, advanced), halt_s)
        wait_s = self._longest_wait and self._longest_wait.longest_s
        return Progress(judged, self._longest_motion_s, wait_s, under_way, self._is_within_part)

    def _time(self, ticks: TickBuffer, frame: int) -> float:
        return ticks.time(min(frame * self._encoding.ticks_per_frame, ticks.end - 1))

    def _follow(self, ticks: TickBuffer, until: int) -> list[Outcome]:
        encoding, per_frame = self._encoding, self._encoding.ticks_per_frame
        count = (until - self._encoded) // per_frame
        if count < 1:
            return []
        first, length = self._encoded - self._margin, count * per_frame + 2 * self._margin
        self._encoded += count * per_frame
        rows, measured = ticks.window(first, length), ticks.measured(first, first + length)
        bands = band_amplitudes(rows, measured, encoding.features, per_frame)
        self._watch_room(ticks, *bands)
        return self._tracker.push(encoding.encode(*bands)[encoding.blur_reach :][:count])

    def _watch_room(self, ticks: TickBuffer, bands: Floats, heard: Flags) -> None:
        self._shape_sums += (heard[:, None].astype(np.float32) @ bands)[:, 0]
        self._shape_counts += heard.sum(axis=1)
        if self._shape_counts.max() < _SHAPE_S * self._encoding.rate_hz:
            return
        taught, counts = self._encoding.shape, self._shape_counts
        known = (counts > counts.max() / 2) & self._encoding.sees
        changes = self._shape_sums[known] / counts[known, None] - taught[known]
        sizes = np.linalg.norm(taught[known], axis=1).clip(1e-9)
        change = float((np.linalg.norm(changes, axis=1) / sizes).max(initial=0))
        self._shape_sums[:], self._shape_counts[:] = 0, 0
        noise, remarks = self._tracker.surroundings.noise, {}
        limit = _OTHER_SHAPE * (_HYSTERESIS if "room" in ticks.remarks else 1)
        self._tracker.room_changed = change > limit
        if self._tracker.is_in_doubt and self._tracker.has_seen_movement:
            remarks["room"] = (
                f"the channel's shape is {change:.0%} from the taught one, and the cycles are "
                "faint or lost; has an antenna or something large been moved?"
            )
        if noise > _NOISIER * (_HYSTERESIS if "noise" in ticks.remarks else 1):
            remarks["noise"] = f"the noise is {10 * np.log10(noise):.0f} dB above the taught one"
        ticks.remarks = remarks

    def _messages(self, ticks: TickBuffer, outcomes: list[Outcome]) -> list[Message]:
        found: list[Message] = []
        for each in outcomes:
            now = ticks.time(ticks.end - 1)
            start, end = (self._time(ticks, frame) for frame in each[:2])
            found += self._worked(ticks, each, outcomes)
            match each:
                case Untaught():
                    found.append(Unknown(now, start, end, UNTAUGHT))
                case Done() if each.step.motion.label not in self._idle:
                    label = each.step.motion.label
                    self._done = Answer(label, round(min(max(each.aligned.level, 0), 1), 4))
                    self._done_until = ticks.end + round(_DONE_S * self._rate_hz)
                    found.append(Event(now, label, start, end, self._done.confidence))
                case Faulty() if each.motion.label not in self._idle:
                    found += self._deviation(each, now, start, end)
                case Made():
                    labels = {motion.label for motion in each.program.motions}
                    if each.good:
                        self._same = {k: n for k, n in self._same.items() if k[0] not in labels}
                    if not labels.issubset(self._idle):
                        found.append(Part(now, each.program.name, start, end, each.good))
        return found

    def _worked(self, ticks: TickBuffer, outcome: Outcome, others: list[Outcome]) -> list[Worked]:
        cell, (start, stop) = self._cell, outcome[:2]
        match outcome:
            case Done(step=step):
                kinds = (e.flaw.kind for e in others if isinstance(e, Faulty) and e.start == start)
                (start, stop), stalls = work_in(cell, outcome, "stalled" in kinds)
                motion, wait = step.motion, wait_after(cell, step)
                self._is_within_part = step.place + 1 < len(step.program.motions)
            case Faulty(motion=motion) if outcome.flaw.kind == "aborted":
                stalls, wait, self._is_within_part = [], self._longest_wait, False
                # A pass that was given up between two motions lasts until the next one begins.
                if any(each.start == stop for each in others):
                    return []
                stop = min(stop, start + round(self._longest_motion_s * self._encoding.rate_hz))
            case _:
                return []
        at, began, ended = (self._time(ticks, each) for each in (ticks.end, start, stop))
        spans = tuple((self._time(ticks, halt), self._time(ticks, on)) for halt, on in stalls)
        return [] if motion.label in self._idle else [Worked(at, began, ended, spans, wait)]

    def _deviation(self, faulty: Faulty, now: float, start: float, end: float) -> Iterator[Message]:
        label, (kind, size, description) = faulty.motion.label, faulty.flaw
        count = self._same[label, kind] = self._same.get((label, kind), 0) + 1
        yield Deviation(now, kind, label, start, end, size, description, count > _SAME_IN_A_ROW)
        if count == _SAME_IN_A_ROW:
            what = "its speed" if kind in ("slow", "fast") else "the program"
            text = (
                f"{label} was {kind} {count} times with no good part between, so {what} seems to "
                "have changed; if that is meant, teach it again"
            )
            yield ProgramChanged(now, kind, label, text)

    def _predict(self, ticks: TickBuffer) -> Prediction:
        now, tracker = ticks.time(ticks.end - 1), self._tracker
        state: State = "moving" if tracker.is_moving else "rest"
        if position := tracker.position:
            step, point = position
            progress = step.motion.share(point)
            if tracker.is_moving:  # the newest frame is older than the newest tick
                progress += self._margin / self._encoding.ticks_per_frame / step.motion.done[-1]
            is_round = step.program.endless and len(step.program.motions) == 1
            progress = float(progress % 1 if is_round else min(progress, 1))
            return Prediction(now, UNKNOWN, 0.0, state, {}, step.motion.label, round(progress, 4))
        if ticks.end <= self._done_until:
            return self._prediction(ticks, self._done, "done")
        return self._prediction(ticks, Answer(), state)
