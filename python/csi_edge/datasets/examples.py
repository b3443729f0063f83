"""The examples of a decoded data set, and the recordings that they lie in."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from csi_edge.datasets.labels import Layout
from csi_edge.datasets.options import DataOptions
from csi_edge.streams.recording import Recording, Span
from csi_edge.streams.selection import in_natural_order


@dataclass(frozen=True, repr=False)
class Example:
    """One labelled window."""

    key: str  # unique in its data set, and the same each time that it is loaded
    label: str
    fields: dict[str, str] = field(compare=False)
    file: str  # from the data set's folder; the first one, if each receiver has its own
    start_ns: int | None  # Unix time
    number: int  # the recording's place in `Dataset.recordings`
    span: Span  # in the recording's times
    source: Recording = field(compare=False)

    @property
    def recording(self) -> str:
        """A hash of the decoded CSI, which all copies of a recording share."""
        return self.source.content_hash

    def __repr__(self) -> str:
        return f"<Example {self.key}: {self.label}>"


@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """What a `Dataset` holds."""

    path: Path
    layout: Layout
    options: DataOptions
    receivers: tuple[str, ...]  # what each recording's streams stand for
    examples: tuple[Example, ...]
    recordings: tuple[Recording, ...]
    labelled: tuple[tuple[tuple[str, Span], ...], ...]  # each recording's labels and their spans
    file_per_receiver: bool
    left_out: tuple[str, ...]  # a line for each recording or segment, with the reason
    skipped: dict[str, int]  # reason -> packets, over all files
    whole: tuple[Example, ...] = ()  # of a subset: the examples of the set that it was taken from

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A class number is a place in these. A subset has those of its whole set."""
        return tuple(in_natural_order({example.label for example in self.whole or self.examples}))
