"""A decoded data set, and the windows of its examples."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from csi_edge.datasets import leakage
from csi_edge.datasets.entries import field_name, folded
from csi_edge.datasets.examples import Example, Examples
from csi_edge.datasets.fitting import fit_spec
from csi_edge.errors import CsiWarning, InputError, blaming, brief
from csi_edge.features.extract import extract
from csi_edge.features.samples import as_complex
from csi_edge.features.spec import InputSpec
from csi_edge.streams.recording import Recording, Timeline, centred
from csi_edge.streams.selection import in_natural_order, match_receivers
from csi_edge.streams.timing import Rows

__all__ = ["Dataset", "Example"]

_BATCH_SAMPLES = 1 << 21


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Examples):
    """`dataset[3]` is a window's features and class number, so PyTorch's DataLoader takes it.

    A slice, a list of positions or a mask gives a subset, in which each window keeps both.
    """

    def __len__(self) -> int:
        return len(self.examples)

    @overload
    def __getitem__(self, index: SupportsIndex) -> tuple[NDArray[np.float32], int]: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int]) -> "Dataset": ...
    def __getitem__(
        self, index: SupportsIndex | slice | Sequence[int]
    ) -> "tuple[NDArray[np.float32], int] | Dataset":
        if isinstance(index, slice | Sequence) or np.ndim(index):  # type: ignore[arg-type]
            positions = np.arange(len(self))[list(index) if isinstance(index, tuple) else index]
            examples = tuple(self.examples[each] for each in positions)
            return replace(self, examples=examples, whole=self.whole or self.examples)
        chosen = [self.examples[index]]
        return self.features(chosen, self._spec)[0], int(self.targets(chosen, self._spec)[0])

    def __repr__(self) -> str:
        recordings = len({example.number for example in self.examples})
        classes = in_natural_order({example.label for example in self.examples})
        return (
            f"<Dataset {self.path}: {len(self):,} {'simulated ' * self.simulated}windows of "
            f"{recordings:,} recordings; classes {brief(classes)}; "
            f"fields {brief(self.field_names)}>"
        )

    @cached_property
    def _spec(self) -> InputSpec:
        return fit_spec(self, self.whole or self.examples)

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for example in self.examples for name in example.fields))

    @property
    def simulated(self) -> bool:
        from csi_edge.datasets.simulator.radio import TRANSMITTER

        return any(each.streams[0].source.transmitter == TRANSMITTER for each in self.recordings)

    @property
    def has_phase(self) -> bool:
        return all(stream.info.has_phase for each in self.recordings for stream in each.streams)

    def field(self, name: str) -> list[str]:
        """Each example's value of a group field."""
        with blaming(self.path):
            name = field_name(name, ["label", *self.field_names])
        return [e.label if name == "label" else e.fields.get(name, "") for e in self.examples]

    @cached_property
    def extents(self) -> list[leakage.Extent]:
        return leakage.find_extents(self)

    def split_groups(self, at_least: int = 3) -> list[str]:
        """Each example's group. No split may put a group on two of its sides.

        A group is a take: recordings that share packets, or that show one motion from several
        receivers. Only a class with fewer than `at_least` takes has them divided in time.
        """
        groups = leakage.split_groups(self.extents, self.field("label"), at_least)
        if len(set(groups)) > len({extent.take for extent in self.extents}):
            warnings.warn(
                f"{self.path}: a class has fewer than {at_least} recordings, so they are split by "
                "time; scores will flatter, since both sides share a recording",
                CsiWarning,
                stacklevel=2,
            )
        return groups

    def targets(self, examples: Sequence[Example], spec: InputSpec) -> NDArray[np.int64]:
        places = {folded(label): place for place, label in enumerate(spec.labels)}
        for example in examples:
            if folded(example.label) not in places:
                raise InputError(
                    f"{self.path}: {example.file} has the label {example.label!r}, but the model "
                    f"knows only {', '.join(spec.labels)}"
                )
        return np.array([places[folded(example.label)] for example in examples], np.int64)

    def windows(self, examples: Sequence[Example], spec: InputSpec, margin: int = 0) -> Rows:
        """Raw windows, with `margin` packets of their surroundings at both ends."""
        receivers, packets, subcarriers = spec.input_shape
        pairs = (2,) if self._sample_type == np.int16 else ()
        shape = len(examples), receivers, packets + 2 * margin, subcarriers, *pairs
        windows = np.empty(shape, self._sample_type)
        for window, example in zip(windows, examples, strict=True):
            timeline = self.timeline(example, spec)
            rows = timeline.cut(centred(timeline.ticks(example.span), packets) - margin, shape[2])
            window[...] = rows if rows.dtype == window.dtype else as_complex(rows)
        return windows

    def features(
        self, examples: Sequence[Example], spec: InputSpec, margin: int = 0
    ) -> NDArray[np.float32]:
        """The network's input. Only a few raw windows exist at a time."""
        channels, packets, columns = spec.feature_shape
        features = np.empty((len(examples), channels, packets + 2 * margin, columns), np.float32)
        step = max(1, _BATCH_SAMPLES // int(np.prod(spec.input_shape)))
        for first in range(0, len(examples), step):
            batch, out = examples[first : first + step], features[first : first + step]
            with blaming(self.path):
                out[...] = extract(self.windows(batch, spec, margin), spec.features)
            for example, window in zip(batch, out, strict=True):
                if not np.isfinite(window).all():
                    raise InputError(f"{self.path}: {example.file} has values too large to be CSI")
        return features

    def timeline(self, example: Example, spec: InputSpec) -> Timeline:
        """The whole recording that an example comes from."""
        recording = self.recordings[example.number]
        with blaming(recording.name):
            if spec.receivers != self.receivers:
                names = match_receivers(self.receivers, spec.receivers)
                recording = Recording(
                    tuple(recording.streams[self.receivers.index(n)] for n in names)
                )
            recording.check_signal(spec)
        return Timeline(recording, spec.rate_hz)

    def first_tick(self, example: Example, spec: InputSpec) -> int:
        """Where an example's window starts on its timeline."""
        return centred(self.timeline(example, spec).ticks(example.span), spec.packets)

    def segments(self, example: Example, spec: InputSpec) -> list[tuple[str, int, int]]:
        """The label, first tick and stop of all that is labelled on an example's timeline."""
        timeline = self.timeline(example, spec)
        return [(label, *timeline.ticks(span)) for label, span in self.labelled[example.number]]

    def in_memory(self) -> "Dataset":
        """A copy that carries its samples with it, for workers on other machines."""
        recordings = tuple(
            Recording(tuple(replace(t, blocks=tuple(b[:] for b in t.blocks)) for t in each.streams))
            for each in self.recordings
        )
        examples, whole = (
            tuple(replace(each, source=recordings[each.number]) for each in some)
            for some in (self.examples, self.whole)
        )
        return replace(self, recordings=recordings, examples=examples, whole=whole)

    @cached_property
    def _sample_type(self) -> np.dtype[np.generic]:
        streams = (stream for recording in self.recordings for stream in recording.streams)
        types = {block.dtype for stream in streams for block in stream.blocks}
        return types.pop() if len(types) == 1 else np.dtype(np.complex64)
