"""A trained network, run by the engine or a stock runtime."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge.features.noise import QUIET, noise_levels
from csi_edge.features.samples import as_samples
from csi_edge.runtime.container import ModelFile
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.model import Classification, Model
from csi_edge.runtime.native import NativeBackend
from csi_edge.runtime.native_file import NativeFile
from csi_edge.streams.arrays import WindowCheck

if TYPE_CHECKING:
    from csi_edge.streams.recording import Timeline


class Backend(Protocol):
    """Runs one format. `windows` is a batch and `window` a single one, both of checked shape."""

    @property
    def isa(self) -> str: ...

    @property
    def stage_names(self) -> Sequence[str]: ...

    def logits(self, windows: NDArray[Any]) -> NDArray[np.float32]: ...

    def logits_and_embeddings(
        self, windows: NDArray[Any]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...

    def stage_seconds(self, window: NDArray[Any]) -> list[float]: ...


class NetworkModel(Model):
    def __init__(self, path: Path, file: ModelFile, open_backend: Callable[..., Backend]) -> None:
        super().__init__(path, file)
        self._columns = np.array(self.spec.features.columns, np.int32)
        self._check = WindowCheck(self.spec)
        self._open_backend = open_backend
        self._backends = {os.getpid(): open_backend()}

    @staticmethod
    def of(path: Path, file: ModelFile, threads: int = 1) -> "NetworkModel":
        return NetworkModel(path, file, partial(_open_backend, file, threads))

    @staticmethod
    def unsaved(file: NativeFile, path: Path) -> "NetworkModel":
        """From a file that is only in memory. `path` names it in messages."""
        whole = ModelFile("native", ModelDescription.from_json(file.description), file)
        return NetworkModel.of(path, whole)

    def __reduce__(self) -> tuple[Any, ...]:
        return NetworkModel, (self.path, self._file, self._open_backend)

    @property
    def backend(self) -> Backend:
        """The backend of this process. A forked child opens a new one, and never calls or frees its
        parent's: threads that were lost in the fork may hold that one's locks."""
        if (process := os.getpid()) not in self._backends:
            self._backends[process] = self._open_backend()
        return self._backends[process]

    @cached_property
    def remembering(self) -> "NetworkModel":
        if not isinstance(self.backend, NativeBackend):
            return self
        return NetworkModel(self.path, self._file, partial(self._open_backend, remembers=True))

    @property
    def isa(self) -> str:
        return self.backend.isa

    def stage_seconds(self, window: NDArray[Any]) -> list[tuple[str, float]]:
        return list(zip(self.backend.stage_names, self.backend.stage_seconds(window), strict=True))

    def logits(self, windows: ArrayLike) -> NDArray[np.float32]:
        """The network's outputs, shaped as `probabilities`."""
        return self._each(self.backend.logits, windows)

    def class_scores(self, windows: ArrayLike) -> NDArray[np.float32]:
        return self.logits(windows)

    def probabilities(self, windows: ArrayLike) -> NDArray[np.float32]:
        """Calibrated. They are even for a window that is unlike those of training or noisier, and,
        with a warning, for one that a file would be refused for."""
        return self._each(self._checked_probabilities, windows)

    def unchecked_probabilities(self, windows: ArrayLike) -> NDArray[np.float32]:
        return self._each(self._probabilities, windows)

    def embed(self, windows: ArrayLike) -> NDArray[np.float32]:
        """What the network's last layer sees: a vector for one window, or a row for each."""
        outputs = self._each(lambda batch: self.backend.logits_and_embeddings(batch)[1], windows)
        check = self.description.confidence.novelty
        return outputs[..., : check.embedding_width] if check else outputs

    def gate_weights(self, window: ArrayLike) -> NDArray[np.float32] | None:
        if not isinstance(self.backend, NativeBackend):
            return None
        outputs = self.backend.stage_outputs(np.asarray(window), only="temporal_gate")
        return outputs[0].ravel() if outputs else None

    def _checked_probabilities(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        found = self._probabilities(batch := as_samples(batch))
        for place, window in self._check.corrections(batch):
            found[place] = self._even if window is None else self._probabilities(window[None])[0]
        return found

    def _probabilities(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        confidence = self.description.confidence
        if confidence.novelty is None:
            return confidence.probabilities(self.backend.logits(batch))
        batch = as_samples(batch)  # if a copy is needed, the network and the noise check share it
        logits, embeddings = self.backend.logits_and_embeddings(batch)
        noise = noise_levels(batch, self._columns, QUIET)
        return confidence.checked_probabilities(logits, embeddings, noise)

    def _predict_windows(self, timeline: "Timeline") -> tuple[Classification, int]:
        probabilities = [self.unchecked_probabilities(w) for w in timeline.windows(self.spec)]
        return self.decide(np.mean(probabilities, axis=0)), len(probabilities)


def _open_backend(file: ModelFile, threads: int, remembers: bool = False) -> Backend:
    spec = file.description.spec
    if not isinstance(file.content, bytes):
        return NativeBackend(file.content, spec, threads, remembers=remembers)
    if file.format == "onnx":
        from csi_edge.runtime.onnx import OnnxBackend

        return OnnxBackend(file.content, spec, threads)
    from csi_edge.runtime.tflite import TfliteBackend

    return TfliteBackend(file.content, spec, threads)
