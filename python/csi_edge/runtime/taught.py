"""A model that csi-teach made: its stages in a `.csi` file, and its answers for whole windows.

The first stage, `cycle_frames`, is the encoding. Each later one is a `cycle_template`.
"""

import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge.cycles.frames import (
    MOST_BANDS,
    Encoding,
    Floats,
    FrameEncoder,
    Frames,
    band_amplitudes,
    band_count,
    read_bands,
)
from csi_edge.cycles.repertoire import (
    MOST_MOTIONS,
    MOST_POINTS,
    MOST_TOLERANCE,
    CycleLimits,
    Repertoire,
    Surroundings,
    TaughtMotion,
    chance_evidence,
)
from csi_edge.cycles.template import Template
from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec
from csi_edge.runtime.confidence import Confidence
from csi_edge.runtime.container import TAUGHT, ModelFile
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.model import Classification, Model
from csi_edge.runtime.native_file import NativeFile, Stage, write_native_file

if TYPE_CHECKING:
    from csi_edge.streams.recording import Timeline

_ENCODING, _TEMPLATE = "cycle_frames", "cycle_template"
_LEAST_SHARE = 0.5  # of a window's movement must follow a motion, for it to get that label
_LEAST_ENERGY, _LARGEST_VALUE = 1e-12, 1e12
_SMOOTH = 0.03  # the roughness of well-sampled motion, as a share of its energy
_LIMIT_RANGES = {
    "likeness": (0.01, 10),
    "shortest": (0.01, 100),
    "longest": (0.01, 100),
    "stall_s": (0, 1e6),
    "least_likeness": (-1e6, 1),
    "most_evidence": (0, 1e12),
}


class TaughtModel(Model):
    """`Recognizer` follows its motions packet by packet. For a window, a label's probability is
    the share of the movement that goes along that motion, so they add up to 1 at most."""

    def __init__(self, path: Path, file: ModelFile) -> None:
        if isinstance(file.content, bytes):
            raise InputError("a taught model must be a .csi file")
        self._native = file.content
        self.repertoire = _repertoire_of(file.content.stages, file.description.spec)
        super().__init__(path, file, partial(TaughtBackend, self.repertoire))

    @staticmethod
    def of(
        repertoire: Repertoire, spec: InputSpec, data_options: dict[str, Any], simulated: bool
    ) -> "TaughtModel":
        confidence = Confidence(threshold=_LEAST_SHARE)
        about = ModelDescription(
            TAUGHT, "float32", spec, data_options, simulated=simulated, confidence=confidence
        )
        native = NativeFile(about.to_json(), about.precision, _stages_of(repertoire))
        return TaughtModel(Path("taught.csi"), ModelFile("native", about, native))

    def __reduce__(self) -> tuple[Any, ...]:
        return TaughtModel, (self.path, self._file)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_native_file(Path(path), self._native)
        self.path = Path(path)

    def probabilities(self, windows: ArrayLike) -> Floats:
        return np.exp(self.logits(windows))

    def _predict_windows(self, timeline: "Timeline") -> tuple[Classification, int]:
        """All of it is one window, so that rests do not count and no cycle is cut."""
        timeline.check(self.spec)
        encoding, backend = self.repertoire.encoding, TaughtBackend(self.repertoire)
        counts = sum(
            backend.followed(FrameEncoder(encoding).whole(*bands))
            for first, stop in timeline.runs
            if (count := (stop - first) // encoding.ticks_per_frame)
            for bands in [
                read_bands(timeline, first, count, encoding.features, encoding.ticks_per_frame)
            ]
        )
        return self.decide(_shares(np.zeros(len(self.labels) + 1, np.float32) + counts)), 1

    def summary(self) -> list[dict[str, Any]]:
        """Each motion, with the limits of a good cycle in seconds."""
        found = []
        for motion in self.repertoire.motions:
            seconds = self.repertoire.seconds(motion)
            limits = motion.limits.widened(self.repertoire.tolerance)
            found.append(
                {
                    "label": motion.label,
                    "count": motion.count,
                    "endless": motion.template.endless,
                    "duration_s": round(seconds, 2),
                    "fast_below_s": round(seconds * limits.shortest, 2),
                    "slow_above_s": round(seconds * limits.longest, 2),
                    "stall_above_s": round(limits.stall_s, 2),
                    "likeness": round(limits.likeness, 2),
                    "sees_off_path": limits.least_likeness > 0,
                }
            )
        return found


class TaughtBackend:
    stage_names = (_ENCODING, "follower")

    def __init__(self, repertoire: Repertoire) -> None:
        self._repertoire = repertoire
        self.isa = repertoire.follower().isa

    def logits(self, windows: NDArray[Any]) -> Floats:
        return self.logits_and_embeddings(windows)[0]

    def logits_and_embeddings(self, windows: NDArray[Any]) -> tuple[Floats, Floats]:
        shares = np.array([_shares(self.followed([self._encode(w)])) for w in windows], np.float32)
        shares = shares.reshape(len(windows), len(self._repertoire.labels))
        return np.log(np.maximum(shares, np.float32(1e-6))), shares

    def stage_seconds(self, window: NDArray[Any]) -> list[float]:
        start, frames, encoded = time.perf_counter(), self._encode(window), time.perf_counter()
        self.followed([frames])
        return [encoded - start, time.perf_counter() - encoded]

    def _encode(self, window: NDArray[Any]) -> Frames:
        encoding = self._repertoire.encoding
        rows = window[:, window.shape[1] % encoding.ticks_per_frame :]
        heard = np.ones(rows.shape[:2], np.bool_)
        bands = band_amplitudes(rows, heard, encoding.features, encoding.ticks_per_frame)
        return Frames.joined(list(FrameEncoder(encoding).whole(*bands)))

    def followed(self, parts: Iterable[Frames]) -> Floats:
        """How many moving frames of one signal go along each label; last, how many there are."""
        repertoire, follower = self._repertoire, self._repertoire.follower()
        passages, flags = [], []
        for frames in map(Surroundings(repertoire).discounted, parts):
            passages += follower.push(frames.vectors, frames.still)
            flags.append(frames.moving)
        moving, counts = np.concatenate(flags), np.zeros(len(repertoire.labels) + 1, np.float32)
        for passage in passages + follower.settle():
            label = repertoire.labels.index(repertoire.followed[passage.motion].label)
            counts[label] += np.count_nonzero(moving[passage.start : passage.stop])
        counts[-1] = np.count_nonzero(moving)
        return counts


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts[:-1] / max(counts[-1], counts[:-1].sum(), 1), np.float32)


def _stages_of(repertoire: Repertoire) -> list[Stage]:
    encoding = repertoire.encoding
    numbers = {
        "ticks_per_frame": encoding.ticks_per_frame,
        "rides": int(encoding.rides),
        "threshold": repertoire.threshold,
        "tolerance": repertoire.tolerance,
    }
    arrays = {
        name: getattr(encoding, name) for name in ("basis", "noise", "usual", "rough", "shape")
    }
    stages = [Stage(_ENCODING, numbers, arrays)]
    for motion in repertoire.motions:
        template, label = motion.template, repertoire.labels.index(motion.label)
        numbers = {"label": label, "count": motion.count, "endless": int(template.endless)}
        numbers |= {name: getattr(motion.limits, name) for name in _LIMIT_RANGES}
        arrays = {"points": template.points, "levels": template.levels}
        stages.append(Stage(_TEMPLATE, numbers, arrays | {"mismatch": motion.limits.mismatch}))
    return stages


def _repertoire_of(stages: list[Stage], spec: InputSpec) -> Repertoire:
    types = [stage.type for stage in stages]
    if not 1 < len(types) <= 1 + MOST_MOTIONS or types != [_ENCODING] + [_TEMPLATE] * len(
        types[1:]
    ):
        raise InputError(f"a taught model is one {_ENCODING} and 1 to {MOST_MOTIONS} {_TEMPLATE}")
    if spec.rate_hz is None:
        raise InputError("a taught model must have a packet rate")
    first, receivers, bands = stages[0], len(spec.receivers), band_count(len(spec.features.columns))
    ticks = int(_number(first, "ticks_per_frame", 1, spec.packets))
    basis = _array(first, "basis", (receivers, bands, range(1, MOST_BANDS + 1)))
    noise, usual = (_array(first, name, (receivers,), _LEAST_ENERGY) for name in ("noise", "usual"))
    rough = (
        _array(first, "rough", (receivers,)) if "rough" in first.arrays else noise + _SMOOTH * usual
    )
    shape = _array(first, "shape", (receivers, bands))
    rate_hz, rides = spec.rate_hz / ticks, bool(first.numbers.get("rides"))
    encoding = Encoding(spec.features, ticks, rate_hz, basis, noise, usual, rough, shape, rides)
    motions = tuple(_motion_of(stage, spec, encoding.components) for stage in stages[1:])
    threshold = _number(first, "threshold", 0, 1)
    repertoire = Repertoire(
        encoding,
        motions,
        threshold,
        _number(first, "tolerance", 1 / MOST_TOLERANCE, MOST_TOLERANCE),
    )
    if repertoire.labels != spec.labels or not repertoire.followed:
        raise InputError("the model's labels are not those of its motions")
    return repertoire


def _motion_of(stage: Stage, spec: InputSpec, components: int) -> TaughtMotion:
    points = _array(stage, "points", (range(2, MOST_POINTS + 1), len(spec.receivers), components))
    levels = _array(stage, "levels", points.shape[:2])
    if "mismatch" not in stage.arrays:  # such a file knows of it as much as one cycle would tell
        numbers = {**stage.numbers, "most_evidence": chance_evidence(1)}
        stage = Stage(stage.type, numbers, {**stage.arrays, "mismatch": np.zeros_like(levels)})
    limits = {name: _number(stage, name, *ends) for name, ends in _LIMIT_RANGES.items()}
    return TaughtMotion(
        spec.labels[int(_number(stage, "label", 0, len(spec.labels) - 1))],
        Template(points, levels, bool(_number(stage, "endless", 0, 1))),
        CycleLimits(**limits, mismatch=_array(stage, "mismatch", levels.shape)),
        int(_number(stage, "count", 0, 1e9)),
    )


def _number(stage: Stage, name: str, least: float, most: float) -> float:
    value = stage.numbers.get(name)
    if value is None or not least <= value <= most:
        raise InputError(f"{stage.type}: {name} must be from {least:g} to {most:g}, not {value}")
    return value


def _array(
    stage: Stage, name: str, shape: tuple[int | range, ...], least: float = -_LARGEST_VALUE
) -> Floats:
    array = stage.arrays.get(name)
    if array is None or array.dtype != np.float32 or array.ndim != len(shape):
        raise InputError(f"{stage.type}: {name} must be float32 with {len(shape)} axes")
    for size, wanted in zip(array.shape, shape, strict=True):
        if size not in (wanted if isinstance(wanted, range) else [wanted]):
            raise InputError(f"{stage.type}: {name} cannot have the shape {array.shape}")
    if not ((least <= array) & (array <= _LARGEST_VALUE)).all():
        raise InputError(f"{stage.type}: {name} holds a value that is out of range")
    return array
