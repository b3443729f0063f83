"""Running a `.csi` file on the C++ engine."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge._engine import Engine
from csi_edge.errors import InputError
from csi_edge.features.amplitude import SCALING_CODES
from csi_edge.features.extract import extract
from csi_edge.features.samples import as_samples, require_phase
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import InputSpec
from csi_edge.features.wavelet import RULES, low_pass_filter
from csi_edge.runtime.native_file import NativeFile, Stage
from csi_edge.runtime.retired_stages import translated


class NativeBackend:
    """Safe to call from several threads at once."""

    def __init__(
        self,
        file: NativeFile,
        spec: InputSpec,
        threads: int = 1,
        isa: str | None = None,
        remembers: bool = False,
    ) -> None:
        if not file.stages:
            raise InputError("the model has no stages")
        self._settings = spec.features
        stages = list(file.stages)
        self._fused = _is_fused(stages[0], spec.features)
        if self._fused:
            stages[0] = _for_samples(stages[0], spec)
        else:
            stages[0] = for_given_features(stages[0], spec.feature_shape)
        if remembers:
            stages[0].numbers["remembers"] = 1
        named = list(translated(stages, chain(file.layers, repeat(""))))
        self._engine = Engine([stage for stage, _ in named], threads, isa or "")
        if self._engine.classes != len(spec.labels):
            raise InputError(
                f"the model has {self._engine.classes} outputs but {len(spec.labels)} labels"
            )
        self.isa = self._engine.isa
        # The stages of one layer are reported as one.
        self._ends = [
            at
            for at, (stage, layer) in enumerate(named)
            if stage.type != "buffers"
            and not (layer and layer in [each for _, each in named[at + 1 : at + 2]])
        ]
        self.stage_names = [named[end][1] or named[end][0].type for end in self._ends]

    def logits(self, windows: NDArray[Any]) -> NDArray[np.float32]:
        """Raw (N, receivers, packets, subcarriers) -> (N, classes)."""
        return self._engine.logits(self._input(windows))

    def logits_and_embeddings(
        self, windows: NDArray[Any]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self._engine.logits_and_embeddings(self._input(windows))

    def stage_seconds(self, window: NDArray[Any]) -> list[float]:
        seconds = np.cumsum(self._engine.stage_seconds(self._input(window[None])))
        return [float(each) for each in np.diff(seconds[self._ends], prepend=0)]

    def stage_outputs(
        self, window: NDArray[Any], only: str | None = None
    ) -> list[NDArray[np.float32]]:
        """Each stage's output as (channels, rows, columns), or `only` those of one type.
        A general stage's is (1, pixels, channels)."""
        pairs = zip(self._ends, self.stage_names, strict=True)
        ends = {end for end, name in pairs if only in (None, name)}
        wanted = [at in ends for at in range(self._ends[-1] + 1)]
        return self._engine.stage_outputs(self._input(window[None]), wanted)

    def _input(self, windows: NDArray[Any]) -> NDArray[Any]:
        if not self._fused:
            return extract(windows, self._settings)
        samples = as_samples(windows)
        if self._settings.needs_phase:
            require_phase(samples, self._settings.columns[0])
        return samples


def for_given_features(stored: Stage, shape: tuple[int, int, int]) -> Stage:
    """The first stage, for features of that shape which were made before it."""
    return _for_input(stored, shape, range(shape[2]), scaling=SCALING_CODES["given"])


def _for_samples(stored: Stage, spec: InputSpec) -> Stage:
    """The first stage, completed from the spec. The input's shape and the preprocessing are stored
    only there, and the engine needs them in the stage."""
    settings = spec.features
    stage = _for_input(
        stored,
        spec.input_shape,
        settings.columns,
        scaling=SCALING_CODES[settings.scaling],
        remove_gain=settings.remove_gain,
        phase_steps=settings.has_phase_steps,
    )
    if settings.has_antenna_ratios:
        stage.arrays["partners"] = np.array(settings.partners, np.float32)
    if denoising := settings.denoising:
        stage.arrays["wavelet"] = np.array(low_pass_filter(denoising.wavelet), np.float32)
        stage.numbers.update(levels=denoising.level, rule=RULES.index(denoising.rule))
    return stage


def _for_input(stored: Stage, shape: Sequence[int], columns: Sequence[int], **given: int) -> Stage:
    sizes = dict(zip(("receivers", "packets", "subcarriers"), shape, strict=True))
    numbers = {**stored.numbers, **sizes, "remove_gain": 0, "phase_steps": 0, **given}
    return Stage(stored.type, numbers, {"columns": np.array(columns, np.float32)})


def _is_fused(first: Stage, settings: FeatureSettings) -> bool:
    """Whether the first stage takes raw samples. Otherwise it is given features made before it."""
    if first.type != "band_features":
        return not settings.needs_phase
    if settings.denoising is not None:
        return False
    takes_signal = (
        not settings.needs_phase or settings.has_phase_steps or settings.has_antenna_ratios
    )
    return takes_signal and settings.remove_gain and settings.scaling in ("centered", "log")
