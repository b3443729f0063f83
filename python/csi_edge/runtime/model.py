"""A loaded model: raw windows in, labels out, whatever the file's format."""

import os
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge.errors import InputError, blaming
from csi_edge.runtime.container import ModelFile, read_model

MAX_THREADS = 256

_SAMPLE_TYPES = frozenset(map(np.dtype, (np.complex64, np.complex128, np.float32, np.float64)))
_PAIR_TYPE = np.dtype(np.int16)


class Backend(Protocol):
    """Runs one format. `windows` is a batch and `window` a single one, both of checked shape."""

    @property
    def isa(self) -> str: ...

    @property
    def stage_names(self) -> Any: ...

    def logits(self, windows: NDArray[Any]) -> NDArray[np.float32]: ...

    def stage_seconds(self, window: NDArray[Any]) -> list[float]: ...


class Prediction(NamedTuple):
    label: str
    confidence: float
    probabilities: dict[str, float]


class Model:
    """Made by `load`. One model may be called from several threads."""

    def __init__(self, path: Path, file: ModelFile, backend: Backend) -> None:
        self.path = path
        self.format = file.format
        self.description = file.description
        self.spec = file.description.spec
        self.labels = self.spec.labels
        self.input_shape = self.spec.input_shape
        self.backend = backend

    def __repr__(self) -> str:
        about = self.description
        return f"<Model {about.model} {about.precision} {self.input_shape} from {self.path}>"

    def logits(self, windows: ArrayLike) -> NDArray[np.float32]:
        """One raw window gives (classes,), and a batch of N gives (N, classes).

        A window is (receivers, packets, subcarriers) of complex values or amplitudes, or int16
        with a last axis for the real and imaginary parts.
        """
        samples, shape = _as_samples(windows)
        if shape == self.input_shape:
            logits: NDArray[np.float32] = self.backend.logits(samples[None])[0]
            return logits
        if shape[1:] == self.input_shape:
            return self.backend.logits(samples)
        raise InputError(
            f"{self.path} takes windows of shape {self.input_shape} (receivers, packets, "
            f"subcarriers) or a batch of them, not {samples.shape}"
        )

    def probabilities(self, windows: ArrayLike) -> NDArray[np.float32]:
        """Shaped as `logits`."""
        logits = self.logits(windows)
        odds: NDArray[np.float32] = np.exp(logits - logits.max(-1, keepdims=True))
        odds /= odds.sum(-1, keepdims=True)
        return odds

    def predict(self, window: ArrayLike) -> Prediction:
        probabilities = self.probabilities(window)
        if probabilities.ndim > 1:
            raise InputError("predict takes one window; give a batch to probabilities or logits")
        return self.decide(probabilities)

    def decide(self, probabilities: NDArray[np.floating[Any]]) -> Prediction:
        """The answer for one window's probabilities, or for their mean over several windows."""
        by_label = dict(zip(self.labels, probabilities.tolist(), strict=True))
        label = self.labels[probabilities.argmax()]
        return Prediction(label, by_label[label], by_label)


def load(path: str | os.PathLike[str], threads: int = 1) -> Model:
    """Open a `.csi`, `.onnx` or `.tflite` file written by csi-export."""
    if not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
    file = read_model(path)
    with blaming(Path(path)):
        return Model(Path(path), file, _open_backend(file, threads))


def _open_backend(file: ModelFile, threads: int) -> Backend:
    spec = file.description.spec
    if not isinstance(file.content, bytes):
        from csi_edge.runtime.native import NativeBackend

        return NativeBackend(file.content, spec, threads)
    if file.format == "onnx":
        from csi_edge.runtime.onnx import OnnxBackend

        return OnnxBackend(file.content, spec, threads)
    from csi_edge.runtime.tflite import TfliteBackend

    return TfliteBackend(file.content, spec, threads)


def _as_samples(windows: ArrayLike) -> tuple[NDArray[Any], tuple[int, ...]]:
    """The array in a type that the backends take, and its shape counted in samples."""
    try:
        array = np.asarray(windows)
    except ValueError as error:
        raise InputError("the windows' rows differ in length") from error
    if array.dtype in _SAMPLE_TYPES:
        return array, array.shape
    if array.dtype == _PAIR_TYPE and array.shape[-1:] == (2,):
        return array, array.shape[:-1]
    if array.dtype.kind not in "iufc":
        raise InputError(f"a window holds numbers, not {array.dtype}")
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32), array.shape
