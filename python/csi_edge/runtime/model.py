"""What all loaded models share, trained or taught: raw windows in, labels out."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csi_edge.errors import InputError, blaming
from csi_edge.features.samples import sample_shape
from csi_edge.runtime.confidence import UNKNOWN
from csi_edge.runtime.container import ModelFile
from csi_edge.runtime.native_file import NativeFile, write_native_file
from csi_edge.schema import from_json
from csi_edge.streams.checks import warn_of_unknown

if TYPE_CHECKING:
    from csi_edge.datasets.options import DataOptions
    from csi_edge.streams.recording import Timeline


class Classification(NamedTuple):
    label: str
    confidence: float
    probabilities: dict[str, float]


class Model(ABC):
    """Made by `load`. It may be called from several threads, pickled, and used after a fork."""

    has_programs: ClassVar[bool] = False  # which it follows and judges. Else each event is a part

    def __init__(self, path: Path, file: ModelFile) -> None:
        self.path = path
        self.format = file.format
        self.description = file.description
        self.spec = file.description.spec
        self.labels = self.spec.labels
        self.input_shape = self.spec.input_shape
        self._even = float(np.float32(1 / max(len(self.labels), 2)))  # one motion may be taught
        self._file = file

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
    def remembering(self) -> "Model":
        """A model with the same answers that remembers the last window's packets. It is faster on
        sliding windows, which share most of theirs."""
        return self

    @property
    def taught_cycle_times(self) -> dict[str, float | None]:
        """The seconds of each kind of part, by name. None where teaching did not show them."""
        return dict.fromkeys(self.labels)

    @property
    def data_options(self) -> "DataOptions":
        """How the training data was named and read."""
        from csi_edge.datasets.options import DataOptions

        with blaming(self.path):
            return from_json(DataOptions, self.description.data_options, "data_options")

    def __repr__(self) -> str:
        about = self.description
        return f"<Model {about.model} {about.precision} {self.input_shape} from {self.path}>"

    @property
    @abstractmethod
    def isa(self) -> str:
        """The engine's instruction set, or the name of the stock runtime."""

    @abstractmethod
    def stage_seconds(self, window: NDArray[Any]) -> list[tuple[str, float]]:
        """Runs one window, and gives each stage's name and time, in running order."""

    @abstractmethod
    def class_scores(self, windows: ArrayLike) -> NDArray[np.float32]:
        """The highest is the likeliest class. No check applies, and no class is `unknown`."""

    @abstractmethod
    def probabilities(self, windows: ArrayLike) -> NDArray[np.float32]:
        """One raw window gives (classes,), and a batch of N gives (N, classes).

        A window is (receivers, packets, subcarriers) of complex values, or int16 with a last axis
        for the real and imaginary parts. Amplitudes will do if the model takes no phase.
        """

    def unchecked_probabilities(self, windows: ArrayLike) -> NDArray[np.float32]:
        """As `probabilities`, without the checks for a bad signal. It is for windows that were cut
        from a recording or a live signal that has passed those checks."""
        return self.probabilities(windows)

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

    @abstractmethod
    def _predict_windows(self, timeline: "Timeline") -> tuple[Classification, int]:
        """The answer for a recording whose signal passes the checks, and its number of windows."""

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
        return None
