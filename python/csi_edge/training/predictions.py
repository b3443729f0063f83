"""What a model answered for each test window, and that list as a spreadsheet."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from csi_edge.spreadsheet import ENCODING, write_csv
from csi_edge.streams.timing import SECOND

if TYPE_CHECKING:
    from csi_edge.datasets.dataset import Dataset
    from csi_edge.training.splits import Split

FILE_NAME = "predictions.csv"


@dataclass(frozen=True, repr=False)
class ScoredWindow:
    recording: str  # its file, from the data set's folder
    start: float  # seconds from the recording's first packet, or packets where it has no times
    stop: float
    truth: str
    answer: str  # the likeliest class, however unsure
    confidence: float
    fold: str
    seed: int
    fields: dict[str, str]

    @property
    def right(self) -> bool:
        return self.answer == self.truth

    def __repr__(self) -> str:
        answer = f"{self.answer} ({self.confidence:.2f})"
        return f"<{self.recording}: truth {self.truth}, answer {answer}>"


def scored_windows(
    dataset: "Dataset",
    split: "Split",
    seed: int,
    labels: Sequence[str],
    truth: NDArray[np.int64],
    answers: NDArray[np.intp],
    confidences: NDArray[np.float32],
) -> tuple[ScoredWindow, ...]:
    windows = []
    for example, target, given, confidence in zip(
        split.test, truth, answers, confidences, strict=True
    ):
        recording = dataset.recordings[example.number]
        unit = SECOND if recording.timed else 1
        start, stop = (round((time - recording.start) / unit, 3) for time in example.span)
        answer = labels[target], labels[given], round(float(confidence), 4)
        windows.append(
            ScoredWindow(example.file, start, stop, *answer, split.name, seed, example.fields)
        )
    return tuple(windows)


def as_csv(by_model: Mapping[str, Iterable[ScoredWindow]]) -> bytes:
    rows = [(model, window) for model, windows in by_model.items() for window in windows]
    own = ["recording", "start", "stop", "truth", "answer", "confidence", "right", "fold", "seed"]
    fields = list(dict.fromkeys(name for _, window in rows for name in window.fields))
    header = [f"{name} (field)" if name in ("model", *own) else name for name in fields]
    table: list[list[object]] = [["model", *own, *header]]
    for model, window in rows:
        cells = [getattr(window, name) for name in own]
        table.append([model, *cells, *map(window.fields.get, fields)])
    write_csv(text := io.StringIO(), table)
    return text.getvalue().encode(ENCODING, "replace")
