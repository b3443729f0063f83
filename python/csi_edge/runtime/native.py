"""Running a `.csi` file on the C++ engine."""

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
from csi_edge.runtime.native_file import NativeFile, Stage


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
        self._fused = _is_fused(file.stages[0], spec.features)
        stages = [self._first_stage(file.stages[0], spec), *file.stages[1:]]
        if remembers:
            stages[0].numbers["remembers"] = 1
        self._engine = Engine(stages, threads, isa or "")
        if self._engine.classes != len(spec.labels):
            raise InputError(
                f"the model has {self._engine.classes} outputs but {len(spec.labels)} labels"
            )
        self.isa = self._engine.isa
        self.stage_names = [stage.type for stage in stages]

    def logits(self, windows: NDArray[Any]) -> NDArray[np.float32]:
        """Raw (N, receivers, packets, subcarriers) -> (N, classes)."""
        return self._engine.logits(self._input(windows))

    def logits_and_embeddings(
        self, windows: NDArray[Any]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self._engine.logits_and_embeddings(self._input(windows))

    def stage_seconds(self, window: NDArray[Any]) -> list[float]:
        return self._engine.stage_seconds(self._input(window[None]))

    def stage_outputs(
        self, window: NDArray[Any], only: str | None = None
    ) -> list[NDArray[np.float32]]:
        """Each stage's output as (channels, rows, columns), or `only` those of one type."""
        wanted = [only in (None, name) for name in self.stage_names]
        return self._engine.stage_outputs(self._input(window[None]), wanted)

    def _input(self, windows: NDArray[Any]) -> NDArray[Any]:
        if not self._fused:
            return extract(windows, self._settings)
        samples = as_samples(windows)
        if self._settings.needs_phase:
            require_phase(samples, self._settings.columns[0])
        return samples

    def _first_stage(self, stored: Stage, spec: InputSpec) -> Stage:
        """What shapes the input is stored once, in the spec, and joins the stage here."""
        settings = spec.features
        receivers, packets, subcarriers = spec.input_shape if self._fused else spec.feature_shape
        numbers = {
            "receivers": receivers,
            "packets": packets,
            "subcarriers": subcarriers,
            "remove_gain": self._fused and settings.remove_gain,
            "phase_steps": self._fused and settings.has_phase_steps,
            "scaling": SCALING_CODES[settings.scaling if self._fused else "given"],
        }
        columns = np.array(settings.columns if self._fused else range(subcarriers), np.float32)
        arrays = {"columns": columns}
        if self._fused and settings.has_antenna_ratios:
            arrays["partners"] = np.array(settings.partners, np.float32)
        return Stage(stored.type, stored.numbers | numbers, arrays)


def _is_fused(first: Stage, settings: FeatureSettings) -> bool:
    """Whether the first stage takes raw samples. Otherwise it is given features made before it."""
    if settings.denoising is not None:
        return False
    if first.type != "band_features":
        return not settings.needs_phase
    takes_signal = (
        not settings.needs_phase or settings.has_phase_steps or settings.has_antenna_ratios
    )
    return takes_signal and settings.remove_gain and settings.scaling in ("centered", "log")
