"""A model that csi-teach made: what it knows of its programs, and its answers for whole windows."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge.cycles.frames import (
    MARGIN,
    Floats,
    Frames,
    band_amplitudes,
    read_bands,
    spans_of,
    squares,
)
from csi_edge.cycles.judging import TIME_REACH
from csi_edge.cycles.movement import Surroundings
from csi_edge.cycles.program import REST_S, SETTING_OFF, Cell, Motion, Program
from csi_edge.cycles.template import passages_in, whole_path
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.runtime import taught_file, taught_v2
from csi_edge.runtime.confidence import Confidence
from csi_edge.runtime.container import TAUGHT, ModelFile
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.model import Classification, Model
from csi_edge.runtime.native_file import NativeFile, Stage

if TYPE_CHECKING:
    from csi_edge.streams.recording import Timeline

_LEAST_SHARE = 0.5  # of a window's movement must follow a motion, for it to get that label


class TaughtModel(Model):
    """`Recognizer` follows its motions packet by packet. For a window, a label's probability is
    the share of the movement that goes along that motion, so they add up to 1 at most."""

    has_programs = True

    def __init__(self, path: Path, file: ModelFile) -> None:
        if isinstance(file.content, bytes):
            raise InputError("a taught model must be a .csi file")
        self.cell = _cell_of(file.content.stages, file.description.spec)
        self.has_said_so = False  # that it `counts_motions`
        super().__init__(path, file)

    @staticmethod
    def of(
        cell: Cell, spec: InputSpec, data_options: dict[str, Any], simulated: bool
    ) -> "TaughtModel":
        confidence = Confidence(threshold=_LEAST_SHARE)
        about = ModelDescription(
            TAUGHT, "float32", spec, data_options, simulated=simulated, confidence=confidence
        )
        native = NativeFile(about.to_json(), about.precision, taught_file.stages_of(cell))
        return TaughtModel(Path("taught.csi"), ModelFile("native", about, native))

    def __reduce__(self) -> tuple[Any, ...]:
        return TaughtModel, (self.path, self._file)

    @property
    def isa(self) -> str:
        return self.cell.follower().isa

    def stage_seconds(self, window: NDArray[Any]) -> list[tuple[str, float]]:
        start, frames, encoded = time.perf_counter(), self._encode(window), time.perf_counter()
        self._followed(frames)
        followed = time.perf_counter()
        return [(taught_file.ENCODING, encoded - start), ("follower", followed - encoded)]

    def class_scores(self, windows: ArrayLike) -> Floats:
        return self.probabilities(windows)

    def probabilities(self, windows: ArrayLike) -> Floats:
        return self._each(self._shares_of_batch, windows)

    def _shares_of_batch(self, windows: NDArray[Any]) -> Floats:
        shares = [_shares(self._followed(self._encode(window))) for window in windows]
        return np.array(shares, np.float32).reshape(len(windows), len(self.labels))

    def _predict_windows(self, timeline: "Timeline") -> tuple[Classification, int]:
        """All of it is one window, so that rests do not count and no cycle is cut."""
        timeline.check(self.spec)
        encoding = self.cell.encoding
        per_frame = encoding.ticks_per_frame
        counts = sum(
            self._followed(
                encoding.encode(*read_bands(timeline, first, count, encoding.features, per_frame))
            )
            for first, stop in timeline.runs
            if (count := (stop - first) // per_frame)
        )
        return self.decide(_shares(np.zeros(len(self.labels) + 1, np.float32) + counts)), 1

    @property
    def counts_motions(self) -> bool:
        """Version 2 knew no programs, so each of its motions counts as a part."""
        return bool(self.cell.encoding.blur)

    @property
    def taught_cycle_times(self) -> dict[str, float | None]:
        """Separate takes show no rest after a program, and so no cycle time."""
        return {
            each.name: round(each.cycle_s, 3) or None
            if each.endless or each.motions[-1].longest_rest_s
            else None
            for each in self.cell.programs
        }

    def summary(self) -> list[dict[str, Any]]:
        """Each motion, with the limits of a good cycle in seconds."""
        return [self._motion_facts(each, m) for each in self.cell.programs for m in each.motions]

    def programs(self) -> list[dict[str, Any]]:
        """Each program, with its taught cycle time, from one start to the next, and its waits.

        A wait lies `at` a share of the motion `after`; at 1 it is the rest that follows it. Beyond
        `longest_s` the robot has stopped. That is a deviation, except after the last motion.
        """
        return [
            {
                "program": program.name,
                "motions": [each.label for each in program.motions],
                "count": program.count,
                "cycle_time_s": round(program.cycle_s, 2),
                "waits": [wait for each in program.motions for wait in self._waits(each)],
            }
            for program in self.cell.programs
        ]

    def _motion_facts(self, program: Program, motion: Motion) -> dict[str, Any]:
        cell, tolerance = self.cell, self.cell.tolerance
        seconds, moving_s = cell.seconds(motion), cell.moving_seconds(motion)
        fast_s, slow_s = (
            seconds + moving_s * (pace**tolerance - 1) for pace in (motion.fastest, motion.slowest)
        )
        stall_s = float(motion.usual.longest_delay.min()) * tolerance / cell.encoding.rate_hz
        return {
            "label": motion.label,
            "count": motion.count,
            "endless": program.endless,
            "duration_s": round(seconds, 2),
            "fast_below_s": round(fast_s, 2),
            "slow_above_s": round(slow_s, 2),
            "stall_above_s": round(stall_s, 2),
            "likeness": round(motion.likeness, 2),
            "sees_off_path": bool(np.median(motion.usual.spread) * tolerance < 1),
        }

    def _waits(self, motion: Motion) -> list[dict[str, Any]]:
        rate_hz, usual = self.cell.encoding.rate_hz, motion.usual
        waits = [
            (motion.share(start - 1), usual.frames[start:stop].sum() / rate_hz, longest / rate_hz)
            for start, stop in spans_of(~motion.template.moves)
            if start > SETTING_OFF * len(motion.template) + TIME_REACH
            if (longest := usual.longest_delay[start:stop].max()) > REST_S * rate_hz
        ]
        waits += [(1, motion.rest_s, motion.longest_rest_s)] * bool(motion.longest_rest_s)
        return [
            {
                "after": motion.label,
                "at": round(at, 2),
                "usual_s": round(float(usual_s), 2),
                "longest_s": round(float(longest_s) * self.cell.tolerance, 2),
            }
            for at, usual_s, longest_s in waits
        ]

    def _encode(self, window: NDArray[Any]) -> Frames:
        encoding, ticks = self.cell.encoding, window.shape[1]
        per_frame, margin = encoding.ticks_per_frame, MARGIN * encoding.ticks_per_frame
        rows = window[:, np.arange(ticks % per_frame - margin, ticks + margin).clip(0, ticks - 1)]
        heard = np.ones(rows.shape[:2], np.bool_)
        return encoding.encode(*band_amplitudes(rows, heard, encoding.features, per_frame))

    def _followed(self, frames: Frames) -> Floats:
        """How many moving frames of one signal go along each label; last, how many there are."""
        cell, counts = self.cell, np.zeros(len(self.cell.labels) + 1, np.float32)
        surroundings = Surroundings(cell)
        surroundings.note_frames(frames)
        moving = surroundings.exceeds(squares(frames.change), frames.heard)
        points, gains = whole_path(cell.follower(), frames)
        templates = [step.motion.template for step in cell.steps]
        for each in passages_in(cell.without_rests(points), gains, templates):
            motion = cell.steps[each.template].motion
            if motion.is_like(each.gain(motion.template)) and not surroundings.is_elsewhere:
                along = moving[each.start : each.stop]
                counts[cell.labels.index(motion.label)] += np.count_nonzero(along)
        counts[-1] = np.count_nonzero(moving)
        return counts


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts[:-1] / max(counts[-1], counts[:-1].sum(), 1), np.float32)


def _cell_of(stages: list[Stage], spec: InputSpec) -> Cell:
    readers = {each.ENCODING: each.cell_of for each in (taught_file, taught_v2)}
    if not stages or stages[0].type not in readers:
        raise InputError(f"a taught model begins with a stage {taught_file.ENCODING}")
    cell: Cell = readers[stages[0].type](stages, spec)
    if cell.labels != spec.labels or not cell.followed:
        raise InputError("the model's labels are not those of its motions")
    return cell
