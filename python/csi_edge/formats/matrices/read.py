"""From a file's variables and their description to its streams. Nothing here guesses."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.advice import with_advice
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_RECEIVERS, MAX_STREAMS, MAX_SUBCARRIERS
from csi_edge.formats.matrices import clocks
from csi_edge.formats.matrices.describe import arranged, describe, link_numbers, stated_variables
from csi_edge.formats.matrices.numbers import ESP32_LENGTHS
from csi_edge.formats.matrices.variables import Array, Ragged, Shape, Variables, spelt
from csi_edge.formats.options import PAIRS, ReadOptions
from csi_edge.formats.signatures import recognise
from csi_edge.formats.source import Source
from csi_edge.formats.times import SECOND
from csi_edge.formats.values import CaptureBuilder, mac_address, nanoseconds, rssi_column

Rows = NDArray[np.intp]

_MODULES = {"csv": "text", "esp32": "text", "json": "records"}


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    matrix, builder = with_advice(source, options, _first_example)
    for example in range(1, matrix.description.examples):
        if chunk_bytes < math.inf:
            yield builder.build()
            builder = CaptureBuilder(source.name)
        matrix.decode(builder, example)
    about = matrix.description
    builder.problems += ["its gzip stream is cut short"] * source.cut
    guessed = about.values if about.values_are_guessed else None
    yield replace(builder.build(), why=about.why, guessed_values=guessed)


def _first_example(source: Source, options: ReadOptions) -> tuple["Matrix", CaptureBuilder]:
    """Decodes the first example of a stack, or the whole of any other file."""
    matrix, builder = Matrix(open_variables(source, options), options), CaptureBuilder(source.name)
    matrix.decode(builder, 0 if matrix.description.examples else None)
    return matrix, builder


def open_variables(source: Source, options: ReadOptions) -> Variables:
    module = _MODULES.get(recognise(source.peek()) or "", "array_files")
    variables: Variables = import_module(f"{__package__}.{module}").read_variables(source, options)
    return stated_variables(variables, options) if module != "text" else variables


class _Block(NamedTuple):
    """Packets of one shape."""

    rows: Rows
    parts: Sequence[Array]  # the samples, and perhaps their imaginary parts or phases


class Matrix:
    """A file's CSI, loaded and described."""

    def __init__(
        self, variables: Variables, options: ReadOptions, labels: int | None = None
    ) -> None:
        self.variables, self.description = variables, describe(variables, options, labels)
        about = self.description
        self._parts = [variables.load(name) for name in about.samples if name is not None]
        self._axes = about.axes.replace("e", "")
        self._links = link_numbers(variables, about.links, about.packets)
        self._times = about.clock.times(variables) if about.clock else None
        self._rssi = rssi_column(variables.vector(about.rssi)) if about.rssi else None

    def decode(self, builder: CaptureBuilder, example: int | None = None) -> list[Rows]:
        """Adds the streams. Returns the rows of the file that each one's packets came from."""
        about = self.description
        blocks = self._blocks() if example is None else [self._example(example)]
        if example is None:
            builder.skipped.update(self.variables.skipped)
            builder.skipped["damaged rows"] += about.packets - sum(len(b.rows) for b in blocks)
        builder.problems += about.problems * (not example)
        sources: list[Rows] = []
        for block in blocks:
            csi, shape = self._as_csi(block.parts), block.parts[0].shape[1:]
            fields: dict[str, Any] = {"example": example}
            if len(blocks) > 1 and len(shape) > 1:
                fields["layout"] = "x".join(map(str, shape))
            if example is not None and len(block.rows) != about.packets:  # no times fit it
                sources += self._add(builder, csi, block.rows, self._even_times(csi), None, fields)
                continue
            order = np.argsort(self._links[block.rows], kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(self._links[block.rows][order])) + 1)
            if len(sources) + len(groups) * len(csi) > MAX_STREAMS:
                raise InputError(f"is past the limit of {MAX_STREAMS:,} streams")
            for group in groups:
                sources += self._add_link(builder, csi, block.rows, group, fields)
        return sources

    def _add_link(
        self, builder: CaptureBuilder, csi: Array, rows: Rows, group: Rows, fields: dict[str, Any]
    ) -> list[Rows]:
        """`group` holds the places among `rows` of one transmitter's packets at one receiver."""
        fields = self._link(int(rows[group[0]])) | fields
        if self._times is not None:
            is_timed = self._times[rows[group]] != clocks.MISSING
            builder.skipped["without a time"] += int(np.sum(~is_timed)) * len(csi)
            group = group[is_timed]
        csi, rows = csi if len(group) == len(rows) else csi[:, group], rows[group]
        time_ns = (
            self._even_times(csi) if self._times is None else clocks.running(self._times[rows])
        )
        rssi = None if self._rssi is None else self._rssi[rows]
        return self._add(builder, csi, rows, time_ns, rssi, fields)

    @staticmethod
    def _add(
        builder: CaptureBuilder,
        csi: Array,
        rows: Rows,
        time_ns: Array | None,
        rssi: Array | None,
        fields: dict[str, Any],
    ) -> list[Rows]:
        """Adds a stream for each antenna, and returns the rows that each one kept."""
        sources = []
        for antenna, values in enumerate(csi):
            receiver = f"{fields.get('receiver', '')}/{antenna}".lstrip("/")
            own = fields | {"receiver": receiver} if len(csi) > 1 else fields
            sources.append(rows[builder.add(values, time_ns, rssi, **own)])
        return [each for each in sources if len(each)]

    def _even_times(self, csi: Array) -> NDArray[np.int64] | None:
        rate_hz = self.description.rate_hz
        return nanoseconds(np.arange(csi.shape[1]) * (SECOND / rate_hz)) if rate_hz else None

    def _link(self, row: int) -> dict[str, Any]:
        """The fields of a stream that its first row gives."""
        link: dict[str, Any] = {}
        for role, names in self.description.links.items():
            text = "/".join(spelt(self.variables.vector(name)[row]) for name in names)
            if role == "receiver":
                link[role] = text
            elif role == "transmitter":
                link[role] = mac_address(text) or text or None
            elif re.fullmatch(r"\d{1,3}|0x[0-9a-f]{1,2}", text, re.ASCII | re.IGNORECASE):
                link[role] = int(text, 16 if "x" in text.lower() else 10)
            else:
                link["layout"] = f"{role} {text}"
        return link

    def _example(self, number: int) -> _Block:
        if number >= self.description.examples:
            raise InputError(f"has no example {number + 1}")
        axis = self.description.axes.index("e")
        parts = [
            (part if isinstance(part, Ragged) else np.moveaxis(part, axis, 0))[number]
            for part in self._parts
        ]
        if any(part.shape != parts[0].shape or part.ndim != len(self._axes) for part in parts):
            raise InputError(f"example {number + 1} has another shape, {parts[0].shape}")
        return _Block(np.arange(parts[0].shape[self._axes.index("t")]), parts)

    def _blocks(self) -> list[_Block]:
        """Groups the packets by shape. A length that is rare, and no radio's, is a torn row."""
        packets, axes = self.description.packets, self.description.axes
        if len(arrays := [p for p in self._parts if isinstance(p, np.ndarray)]) == len(self._parts):
            return [_Block(np.arange(packets), arrays)]
        if not axes.startswith("t"):
            raise InputError(f"holds packets of several shapes, so its axes cannot be {axes}")
        by_shape = defaultdict[Shape, list[int]](list)
        for row, (main, *others) in enumerate(zip(*self._parts, strict=True)):
            if main.size and main.ndim == len(axes) - 1:
                by_shape[main.shape] += [row] * all(main.shape == each.shape for each in others)
        fewest = min(max(2, packets / 20), max(map(len, by_shape.values()), default=1))
        return [
            _Block(np.array(rows), [np.array([part[row] for row in rows]) for part in self._parts])
            for shape, rows in sorted(by_shape.items(), key=lambda item: -len(item[1]))
            if rows and (len(rows) >= fewest or shape[1:] or shape[0] in ESP32_LENGTHS)
        ]

    def _as_csi(self, parts: Sequence[Array]) -> Array:
        """Joins the parts to (antennas, packets, subcarriers), complex or amplitudes."""
        about = self.description
        values, *others = (arranged(part, self._axes) for part in parts)
        if values.dtype.kind != "c":
            if about.values in PAIRS and not about.samples.imaginary:
                values, *others = _unpaired(values, about.values)
            with np.errstate(all="ignore"):
                values = _joined(values, others, about.values, about.phase_unit)
        antennas, (_, packets, width) = about.antennas, values.shape
        if width % antennas:
            raise InputError(f"has {width} subcarriers, which {antennas} antennas cannot share")
        if len(values) * antennas > MAX_RECEIVERS or width // antennas > MAX_SUBCARRIERS:
            raise InputError(
                f"reads as {len(values) * antennas} x {width // antennas} subcarriers; the limit "
                f"is {MAX_SUBCARRIERS}, of {MAX_RECEIVERS} antennas. Check --axes"
            )
        values = values.reshape(-1, packets, antennas, width // antennas).swapaxes(1, 2)
        return values.reshape(-1, packets, width // antennas)


def _unpaired(values: Array, kind: str) -> tuple[Array, Array]:
    if values.shape[-1] % 2:
        raise InputError(f"has {values.shape[-1]} values a packet, which are no pairs")
    if kind != "imag-real":
        return values[..., ::2], values[..., 1::2]
    if 0 <= values.min() <= values.max() < 256:
        values = values.astype(np.uint8).view(np.int8)  # bytes that lost their sign
    return values[..., 1::2], values[..., ::2]


def _joined(first: Array, others: Sequence[Array], kind: str, phase_unit: float) -> Array:
    """Joins real and imaginary parts, or amplitudes and their phases if there are any."""
    if kind == "db":
        first = np.exp(first.astype(np.float32) * np.float32(math.log(10) / 20))
    if not others:
        return first
    second = others[0].real
    if kind not in ("real-imag", "imag-real"):
        levels = np.where(first < 0, np.nan, first)
        angles = (second * phase_unit).astype(np.float32)
        first, second = levels * np.cos(angles), levels * np.sin(angles)
    values = np.empty(first.shape, np.complex64)
    values.real, values.imag = first, second
    return values
