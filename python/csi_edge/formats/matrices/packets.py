"""From a file's variables to its streams: the reader of every table and array."""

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
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_RECEIVERS, MAX_STREAMS, MAX_SUBCARRIERS
from csi_edge.formats.matrices import numbers, programs
from csi_edge.formats.matrices.axes import example_axis, find_axes
from csi_edge.formats.matrices.clocks import find_times
from csi_edge.formats.matrices.columns import stated_variables
from csi_edge.formats.matrices.variables import (
    Array,
    Ragged,
    Shape,
    Variables,
    is_label_name,
    numbered,
    spelt,
)
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.signatures import recognise
from csi_edge.formats.source import Source
from csi_edge.formats.values import CaptureBuilder, mac_address, rssi_column

Rows = NDArray[np.intp]

_MODULES = {"csv": "text", "esp32": "text", "json": "records"}
_KEY_ROLES = ("receiver", "transmitter", "frame_type", "core", "spatial_stream")
_PAIRS = ("real-imag", "imag-real", "amplitude-phase")


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    matrix, whole = Matrix(open_variables(source, options), options), CaptureBuilder(source.name)
    for example in range(matrix.examples) or [None]:
        matrix.decode(whole, example)
        if example is not None and example + 1 < matrix.examples and chunk_bytes < math.inf:
            yield whole.build()
            whole = CaptureBuilder(source.name)
    whole.problems += ["its gzip stream is cut short"] * source.cut
    yield whole.build()


def open_variables(source: Source, options: ReadOptions) -> Variables:
    module = _MODULES.get(recognise(source.peek()) or "", "array_files")
    variables: Variables = import_module(f"{__package__}.{module}").read_variables(source, options)
    return stated_variables(variables, options) if module != "text" else variables


def stack_size(variables: Variables, name: str, labels: int | None = None) -> int | None:
    """How many examples a variable holds, going by the labels in its file or by `labels`."""
    shapes = (shape for other, shape in variables.shapes.items() if is_label_name(other))
    counts = [labels] if labels else [max(shape, default=1) for shape in shapes]
    fitting = (n for n in counts if example_axis(variables.shapes[name], n) is not None)
    return None if variables.by_packet else next(fitting, None)


class _Block(NamedTuple):
    """Packets of one shape."""

    rows: Rows
    parts: Sequence[Array]  # the samples, and perhaps their imaginary parts or phases


class Matrix:
    """A file's CSI and its description: as stated, or else by signature, or else by evidence."""

    def __init__(
        self, variables: Variables, options: ReadOptions, labels: int | None = None
    ) -> None:
        """`labels` is the length of an array of labels that lies in another file."""
        self.variables, self._names = variables, variables.samples(options.variable)
        self.shape = variables.shapes[self._names.main]
        if not math.prod(self.shape):
            raise InputError(f"holds an empty array of shape {self.shape}")
        signature = programs.of_variable(self._names.main, self.shape) or variables.signature
        self._options = replace(signature, **{k: v for k, v in vars(options).items() if v})
        self._values = "real-imag" if self._names.imaginary else self._options.values
        self._parts = [variables.load(name) for name in self._names if name is not None]
        self.axes = self._options.axes or self._find_axes(labels)
        sizes = dict(zip(self.axes, self.shape, strict=False))
        is_complex = np.iscomplexobj(self._parts[0][0] if self.shape else 0)
        if len(self.axes) != len(self.shape) or ("c" in sizes and (sizes["c"] != 2 or is_complex)):
            raise InputError(f"holds an array of shape {self.shape}, not axes {self.axes}")
        self.packets, self.examples = sizes["t"], sizes.get("e", 0)

    def _find_axes(self, labels: int | None) -> str:
        variables, values = self.variables, self._parts[0]
        examples = stack_size(variables, self._names.main, labels)
        packets = {labels or 0} | {
            size
            for size in self.shape
            if variables.with_role("time", size) or any(map(is_label_name, variables.vectors(size)))
        }
        return find_axes(
            self.shape,
            (self._options.values in _PAIRS and self.shape[-1] == 2)
            or numbers.has_pairs(values.usual() if isinstance(values, Ragged) else values),
            packets - {examples or 0},
            variables.by_packet,
            example_axis(self.shape, examples) if examples else None,
        )

    def decode(self, builder: CaptureBuilder, example: int | None = None) -> list[Rows]:
        """Adds the streams. Returns the rows of the file that each one's packets came from."""
        axes, beside = self.axes.replace("e", ""), self.variables
        if example is None:
            count, blocks = self.packets, self._blocks()
            builder.skipped.update(beside.skipped)
            builder.skipped["damaged rows"] += count - sum(len(block.rows) for block in blocks)
        else:
            blocks = [self._example(example, axes)]
            count = len(blocks[0].rows)
            beside = Variables({}) if count == self.examples else beside  # or times for all
        keys = {
            role: [beside.vector(name) for name in names[: 2 if role == "receiver" else 1]]
            for role in _KEY_ROLES
            if (names := beside.with_role(role, count))
        }
        links = np.zeros(count, np.intp)
        for column in (column for columns in keys.values() for column in columns):
            links = numbered(links * count + numbered(column)) if links.any() else numbered(column)
        times = find_times(beside, links, self._options.rate_hz, builder.problems)
        levels = [name for name in beside.with_role("rssi", count) if name not in beside.texts]
        rssi = rssi_column(beside.vector(levels[0])) if levels else None
        sources: list[Rows] = []
        for block in blocks:
            csi, shape = self._as_csi(block.parts, axes), block.parts[0].shape[1:]
            order = np.argsort(links[block.rows], kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(links[block.rows][order])) + 1)
            if len(sources) + len(groups) * len(csi) > MAX_STREAMS:
                raise InputError(f"is past the limit of {MAX_STREAMS:,} streams")
            for group in groups:
                link = _link(keys, int(block.rows[group[0]])) | {"example": example}
                if len(blocks) > 1 and len(shape) > 1:
                    link["layout"] = "x".join(map(str, shape))
                timed, time_ns = times.of(block.rows[group])
                builder.skipped["without a time"] += (len(group) - len(timed)) * len(csi)
                rows = block.rows[group[timed]]
                for antenna, values in enumerate(csi):
                    receiver = f"{link.get('receiver', '')}/{antenna}".lstrip("/")
                    kept = builder.add(
                        values if len(rows) == len(values) else values[group[timed]],
                        time_ns,
                        None if rssi is None else rssi[rows],
                        **link | ({"receiver": receiver} if len(csi) > 1 else {}),
                    )
                    sources += [rows[kept]] if len(rows[kept]) else []
        return sources

    def _example(self, number: int, axes: str) -> _Block:
        stacks = [
            part if isinstance(part, Ragged) else np.moveaxis(part, self.axes.index("e"), 0)
            for part in self._parts
        ]
        parts = [stack[number] for stack in stacks]
        if any(part.shape != parts[0].shape or part.ndim != len(axes) for part in parts):
            raise InputError(f"example {number + 1} has another shape, {parts[0].shape}")
        if self._values is None and not isinstance(stacks[0], Ragged):
            self._values = self._find_values(stacks[0][:: self.examples // 16 + 1], f"r{axes}")
        return _Block(np.arange(parts[0].shape[axes.index("t")]), parts)

    def _blocks(self) -> list[_Block]:
        """A list of a length that few rows have, and no radio gives, lost values on its way."""
        if len(arrays := [p for p in self._parts if isinstance(p, np.ndarray)]) == len(self._parts):
            return [_Block(np.arange(self.packets), arrays)]
        if not self.axes.startswith("t"):
            raise InputError(f"holds packets of several shapes, so its axes cannot be {self.axes}")
        by_shape = defaultdict[Shape, list[int]](list)
        for row, (main, *others) in enumerate(zip(*self._parts, strict=True)):
            if main.size and main.ndim == len(self.axes) - 1:
                by_shape[main.shape] += [row] * all(main.shape == each.shape for each in others)
        fewest = min(max(2, self.packets / 20), max(map(len, by_shape.values()), default=1))
        return [
            _Block(np.array(rows), [np.array([part[row] for row in rows]) for part in self._parts])
            for shape, rows in sorted(by_shape.items(), key=lambda item: -len(item[1]))
            if rows and (len(rows) >= fewest or shape[1:] or shape[0] in numbers.ESP32_LENGTHS)
        ]

    def _find_values(self, values: Array, axes: str) -> str:
        if "c" in axes or values.dtype.kind == "c":
            return "real-imag"
        return numbers.find_values(_arranged(values, axes), self.variables.first_column or 1)

    def _as_csi(self, parts: Sequence[Array], axes: str) -> Array:
        """(antennas, packets, subcarriers), complex or amplitudes."""
        self._values = kind = self._values or self._find_values(parts[0], axes)
        values, *others = (_arranged(part, axes) for part in parts)
        if values.dtype.kind != "c":
            if "c" in axes or (kind in _PAIRS and not self._names.imaginary):
                values, *others = _unpaired(values, kind)
                kind = kind if kind in _PAIRS else "real-imag"
            with np.errstate(all="ignore"):
                values = _joined(values, others[0] if others else None, kind)
        antennas, (_, packets, width) = self._options.antennas or 1, values.shape
        if width % antennas:
            raise InputError(f"has {width} subcarriers, which {antennas} antennas cannot share")
        if len(values) * antennas > MAX_RECEIVERS or width // antennas > MAX_SUBCARRIERS:
            raise InputError(
                f"reads as {len(values) * antennas} x {width // antennas} subcarriers; the limit "
                f"is {MAX_SUBCARRIERS}, of {MAX_RECEIVERS} antennas. Check --axes"
            )
        values = values.reshape(-1, packets, antennas, width // antennas).swapaxes(1, 2)
        return values.reshape(-1, packets, width // antennas)


def _arranged(values: Array, axes: str) -> Array:
    """To (antennas, packets, subcarriers), with an axis of parts folded into the last."""
    values = values.transpose(sorted(range(len(axes)), key=lambda axis: "rtsc".index(axes[axis])))
    antennas = axes.count("r")
    return values.reshape(math.prod(values.shape[:antennas]), values.shape[antennas], -1)


def _unpaired(values: Array, kind: str) -> tuple[Array, Array]:
    if values.shape[-1] % 2:
        raise InputError(f"has {values.shape[-1]} values a packet, which are no pairs")
    if kind != "imag-real":
        return values[..., ::2], values[..., 1::2]
    if 0 <= values.min() <= values.max() < 256:
        values = values.astype(np.uint8).view(np.int8)  # bytes that lost their sign
    return values[..., 1::2], values[..., ::2]


def _joined(first: Array, second: Array | None, kind: str) -> Array:
    """Real and imaginary parts, or amplitudes and perhaps their phases."""
    if kind == "db":
        numbers.refuse_phases(first)
        first = np.exp(first.astype(np.float32) * np.float32(math.log(10) / 20))
    if second is None:
        return first
    if kind not in ("real-imag", "imag-real"):
        # Angles in another unit, or with a trend taken out, are no phases to multiply by.
        if second.dtype.kind != "f" or (np.abs(second) > 6.3).any():
            return first
        levels, angles = np.where(first < 0, np.nan, first), second.astype(np.float32)
        first, second = levels * np.cos(angles), levels * np.sin(angles)
    values = np.empty(first.shape, np.complex64)
    values.real, values.imag = first, second.real
    return values


def _link(keys: dict[str, list[Array]], row: int) -> dict[str, Any]:
    """The fields of a stream that its first row gives."""
    link: dict[str, Any] = {}
    for role, columns in keys.items():
        text = "/".join(spelt(column[row]) for column in columns)
        if role == "receiver":
            link[role] = text
        elif role == "transmitter":
            link[role] = mac_address(text) or text or None
        elif re.fullmatch(r"\d{1,3}|0x[0-9a-f]{1,2}", text, re.ASCII | re.IGNORECASE):
            link[role] = int(text, 16 if "x" in text.lower() else 10)
        else:
            link["layout"] = f"{role} {text}"
    return link
