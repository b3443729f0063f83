"""A loaded model: raw windows in, labels out, whatever the file's format."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge.errors import InputError, blaming
from csi_edge.features.noise import QUIET, noise_levels
from csi_edge.features.samples import as_samples, sample_shape
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.runtime.container import TAUGHT, ModelFile, read_model
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.native import NativeBackend
from csi_edge.runtime.native_file import NativeFile, write_native_file
from csi_edge.schema import from_json
from csi_edge.streams.arrays import WindowCheck
from csi_edge.streams.checks import warn_of_unknown

if TYPE_CHECKING:
    from csi_edge.datasets.options import DataOptions
    from csi_edge.streams.recording import Timeline

MAX_THREADS = 256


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


class Classification(NamedTuple):
    label: str
    confidence: float
    probabilities: dict[str, float]


class Model:
    """Made by `load`. It may be called from several threads, pickled, and used after a fork."""

    def __init__(self, path: Path, file: ModelFile, open_backend: Callable[..., Backend]) -> None:
        self.path = path
        self.format = file.format
        self.description = file.description
        self.spec = file.description.spec
        self.labels = self.spec.labels
        self.input_shape = self.spec.input_shape
        self._columns = np.array(self.spec.features.columns, np.int32)
        self._check = WindowCheck(self.spec)
        self._even = float(np.float32(1 / max(len(self.labels), 2)))  # one motion may be taught
        self._file, self._open_backend = file, open_backend
        self._backends = {os.getpid(): open_backend()}

    @staticmethod
    def unsaved(file: NativeFile, path: Path) -> "Model":
        """A network's model from a file that is only in memory. `path` names it in messages."""
        whole = ModelFile("native", ModelDescription.from_json(file.description), file)
        return Model(path, whole, partial(_open_backend, whole, 1))

    @property
    def native_file(self) -> NativeFile | None:
        return None if isinstance(self._file.content, bytes) else self._file.content

    def save(self, path: str | os.PathLike[str]) -> None:
        """Only a `.csi` model can be saved."""
        if (file := self.native_file) is None:
            raise InputError(f"{self.path}: only a .csi model can be saved; copy the file instead")
        write_native_file(Path(path), file)
        self.path = Path(path)

    @property
    def backend(self) -> Backend:
        """Each process opens its own. A forked child has none of its parent's threads, which may
        hold the locks of the parent's, so it neither calls nor frees that one."""
        if (process := os.getpid()) not in self._backends:
            self._backends[process] = self._open_backend()
        return self._backends[process]

    @cached_property
    def remembering(self) -> "Model":
        """The same answers, sooner where each window has most of its packets from the last."""
        if not isinstance(self.backend, NativeBackend):
            return self
        return Model(self.path, self._file, partial(self._open_backend, remembers=True))

    @property
    def data_options(self) -> "DataOptions":
        """How the training data was named and read."""
        from csi_edge.datasets.options import DataOptions

        with blaming(self.path):
            return from_json(DataOptions, self.description.data_options, "data_options")

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path, self._file, self._open_backend)

    def __repr__(self) -> str:
        about = self.description
        return f"<Model {about.model} {about.precision} {self.input_shape} from {self.path}>"

    def logits(self, windows: ArrayLike) -> NDArray[np.float32]:
        """One raw window gives (classes,), and a batch of N gives (N, classes).

        A window is (receivers, packets, subcarriers) of complex values, or int16 with a last axis
        for the real and imaginary parts. Amplitudes will do if the model takes no phase.
        """
        return self._each(self.backend.logits, windows)

    def probabilities(self, windows: ArrayLike) -> NDArray[np.float32]:
        """Calibrated, and shaped as `logits`. They are even for a window that is unlike those of
        training or noisier, and, with a warning, for one that a file would be refused for."""
        return self._each(self._checked_probabilities, windows)

    def unchecked_probabilities(self, windows: ArrayLike) -> NDArray[np.float32]:
        """For windows of a recording or a live signal, which has been checked as a whole."""
        return self._each(self._probabilities, windows)

    def embed(self, windows: ArrayLike) -> NDArray[np.float32]:
        """What the network's last layer sees: a vector for one window, or a row for each."""
        return self._each(lambda batch: self.backend.logits_and_embeddings(batch)[1], windows)

    def _checked_probabilities(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        found = self._probabilities(batch := as_samples(batch))
        for place, window in self._check.corrections(batch):
            found[place] = self._even if window is None else self._probabilities(window[None])[0]
        return found

    def _probabilities(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        confidence = self.description.confidence
        if confidence.novelty is None:
            return confidence.probabilities(self.backend.logits(batch))
        batch = as_samples(batch)  # any copy is made once, for the network and the noise
        logits, embeddings = self.backend.logits_and_embeddings(batch)
        noise = noise_levels(batch, self._columns, QUIET)
        return confidence.checked_probabilities(logits, embeddings, noise)

    def _each(
        self, of_batch: Callable[[NDArray[Any]], NDArray[np.float32]], windows: ArrayLike
    ) -> NDArray[np.float32]:
        samples = np.asarray(windows)
        shape = sample_shape(samples)
        if shape == self.input_shape:
            row: NDArray[np.float32] = of_batch(samples[None])[0]
            return row
        if shape[1:] == self.input_shape:
            return of_batch(samples)
        raise InputError(
            f"{self.path} takes windows of shape {self.input_shape} (receivers, packets, "
            f"subcarriers) or a batch of them, not {samples.shape}"
        )

    def predict(self, window: ArrayLike) -> Classification:
        probabilities = self.probabilities(window)
        if probabilities.ndim > 1:
            raise InputError("predict takes one window; give a batch to probabilities or logits")
        return self.decide(probabilities)

    def predict_file(
        self, path: str | os.PathLike[str], *others: str | os.PathLike[str], **options: Any
    ) -> Classification:
        """What csi-predict answers for a recording, which may have a file for each receiver.

        `options` are csi-predict's, such as receivers="1,3" or packet_rate=100.
        """
        from csi_edge.datasets.options import FOR_DATA_SETS
        from csi_edge.datasets.unlabelled import read_recordings, recordings_in

        known = self.data_options.remembered().with_keywords(options, but=FOR_DATA_SETS)
        files = recordings_in([Path(each) for each in (path, *others)], known)
        recordings = [timeline for _, timeline in read_recordings(files, self.spec, known)]
        if len(recordings) > 1:
            raise InputError(f"these files are {len(recordings)} recordings; give one at a time")
        return self.predict_recording(recordings[0])[0]

    def predict_recording(self, timeline: "Timeline") -> tuple[Classification, int]:
        """The answer, and how many windows it rests on. Where `Timeline.withheld` gives a reason,
        it is `unknown`, with even probabilities and a warning."""
        answer, windows = self._predict_windows(timeline)
        if reason := timeline.withheld(self.spec):
            warn_of_unknown(f"{timeline.recording.name}: {reason}")
            answer = Classification(UNKNOWN, self._even, dict.fromkeys(self.labels, self._even))
        return answer, windows

    def _predict_windows(self, timeline: "Timeline") -> tuple[Classification, int]:
        probabilities = [self.unchecked_probabilities(w) for w in timeline.windows(self.spec)]
        return self.decide(np.mean(probabilities, axis=0)), len(probabilities)

    def decide(self, probabilities: NDArray[np.floating[Any]]) -> Classification:
        """The answer for one window's probabilities, or for their mean over several windows.

        The label is `unknown` where even the likeliest class is below the model's threshold.
        """
        by_label = dict(zip(self.labels, probabilities.tolist(), strict=True))
        label = self.labels[probabilities.argmax()]
        threshold = self.description.confidence.threshold
        sure = by_label[label] >= threshold and by_label[label] != self._even
        return Classification(label if sure else UNKNOWN, by_label[label], by_label)

    def gate_weights(self, window: ArrayLike) -> NDArray[np.float32] | None:
        """The temporal gate's weights from 0 to 1, evenly spaced over one window's length.

        None unless this is a native model that has a gate.
        """
        if not isinstance(self.backend, NativeBackend):
            return None
        outputs = self.backend.stage_outputs(np.asarray(window), only="temporal_gate")
        return outputs[0].ravel() if outputs else None


def load(path: str | os.PathLike[str], threads: int = 1) -> Model:
    """Open a `.csi`, `.onnx` or `.tflite` file written by csi-export or csi-teach."""
    if not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
    file = read_model(path)
    with blaming(Path(path)):
        if file.description.model == TAUGHT:
            from csi_edge.runtime.taught import TaughtModel

            return TaughtModel(Path(path), file)
        return Model(Path(path), file, partial(_open_backend, file, threads))


def _open_backend(file: ModelFile, threads: int, remembers: bool = False) -> Backend:
    spec = file.description.spec
    if not isinstance(file.content, bytes):
        return NativeBackend(file.content, spec, threads, remembers=remembers)
    if file.format == "onnx":
        from csi_edge.runtime.onnx import OnnxBackend

        return OnnxBackend(file.content, spec, threads)
    from csi_edge.runtime.tflite import TfliteBackend

    return TfliteBackend(file.content, spec, threads)
