"""From a file's variables to its streams: the reader of every table and array."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_RECEIVERS, MAX_STREAMS, MAX_SUBCARRIERS
from csi_edge.formats.matrices import description
from csi_edge.formats.matrices.clocks import find_times
from csi_edge.formats.matrices.columns import stated_variables
from csi_edge.formats.matrices.variables import (
    Array,
    Ragged,
    Variables,
    groups_of,
    is_label_name,
    numbered,
    plain_name,
    spelt,
)
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.signatures import recognise
from csi_edge.formats.source import Source
from csi_edge.formats.subcarriers import grouped_tones
from csi_edge.formats.values import CaptureBuilder, mac_address, rssi_column

Rows = NDArray[np.intp]

_MODULES = {"csv": "text", "esp32": "text", "json": "records"}
_KEY_ROLES = ("receiver", "transmitter", "frame_type", "core", "spatial_stream")
_PAIRS = ("real-imag", "imag-real", "amplitude-phase")


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    matrix = Matrix(source.name, open_variables(source, options), options)
    if not matrix.examples:
        yield matrix.decode()[0]
        return
    examples = map(matrix.example, range(matrix.examples))
    if chunk_bytes < math.inf:
        yield from examples
        return
    whole = CaptureBuilder(source.name)
    for capture in examples:
        whole.streams += capture.streams
        whole.skipped.update(capture.skipped)
        whole.repaired.update(capture.repaired)
    yield whole.build()


def open_variables(source: Source, options: ReadOptions) -> Variables:
    module = _MODULES.get(recognise(source.peek()) or "", "array_files")
    variables: Variables = import_module(f"{__package__}.{module}").read_variables(source, options)
    return stated_variables(variables, options) if module != "text" else variables


def stack_size(variables: Variables, name: str, labels: int | None = None) -> int | None:
    """How many examples a variable holds, going by the labels in its file or by `labels`."""
    shapes = (shape for other, shape in variables.shapes.items() if is_label_name(other))
    counts = [labels] if labels else [max(shape, default=1) for shape in shapes]
    fitting = (n for n in counts if description.example_axis(variables.shapes[name], n) is not None)
    return None if variables.by_packet else next(fitting, None)


@dataclass
class _Block:
    """Packets of one shape."""

    rows: Rows
    values: Array
    imaginary: Array | None
    phase: Array | None


class Matrix:
    """A file's CSI and its description: as stated, or else by signature, or else by evidence."""

    def __init__(
        self, source: str, variables: Variables, options: ReadOptions, labels: int | None = None
    ) -> None:
        """`labels` is the length of an array of labels that lies in another file."""
        self._source, self.variables = source, variables
        self._names = variables.samples(options.variable)
        self.shape = variables.shapes[self._names.main]
        if not math.prod(self.shape):
            raise InputError(f"holds an empty array of shape {self.shape}")
        stated = {f.name: v for f in fields(options) if (v := getattr(options, f.name)) is not None}
        self._options = replace(variables.signature, **stated)
        self._arrays = [None if name is None else variables.load(name) for name in self._names]
        self.axes = self._options.axes or self._find_axes(labels)
        if len(self.axes) != len(self.shape) or (
            "c" in self.axes and self.shape[self.axes.index("c")] != 2
        ):
            raise InputError(f"holds an array of shape {self.shape}, not axes {self.axes}")
        self.examples = self.shape[self.axes.index("e")] if "e" in self.axes else 0
        self._values = self._options.values

    def _find_axes(self, labels: int | None) -> str:
        variables, values = self.variables, self._arrays[0]
        examples = stack_size(variables, self._names.main, labels)
        packets = {labels or 0} | {
            size
            for size in self.shape
            if variables.with_role("time", size) or any(map(is_label_name, variables.vectors(size)))
        }
        if isinstance(values, Ragged):
            values = values.blocks[0][1]
        assert isinstance(values, np.ndarray)
        return description.find_axes(
            self.shape,
            (self._options.values in _PAIRS and self.shape[-1] == 2)
            or description.has_pairs(values),
            packets - {examples or 0},
            variables.by_packet,
            description.example_axis(self.shape, examples) if examples else None,
        )

    def decode(self) -> tuple[Capture, list[Rows]]:
        """And the rows of the file that each stream's packets came from."""
        count = self.shape[self.axes.index("t")]
        builder = CaptureBuilder(self._source, skipped=self.variables.skipped.copy())
        builder.problems += self.variables.problems
        return self._decode(builder, self._blocks(count, builder), self.axes, self.variables, count)

    def example(self, number: int) -> Capture:
        def of(array: object) -> Any:
            if isinstance(array, np.ndarray):
                return np.moveaxis(array, self.axes.index("e"), 0)[number]
            return array.item(number) if isinstance(array, Ragged) else None

        values, imaginary, phase = map(of, self._arrays)
        axes = self.axes.replace("e", "")
        if values.ndim != len(axes) or any(
            p is not None and p.shape != values.shape for p in (imaginary, phase)
        ):
            raise InputError(f"example {number + 1} has another shape, {values.shape}")
        count = values.shape[axes.index("t")]
        if self._values is None and isinstance(whole := self._arrays[0], np.ndarray):
            some = np.moveaxis(whole, self.axes.index("e"), 0)[:: self.examples // 16 + 1]
            self._values = self._find_values(some, f"r{axes}")
        block = _Block(np.arange(count), values, imaginary, phase)
        builder = CaptureBuilder(self._source)
        beside = Variables.of({}) if count == self.examples else self.variables  # shared times
        return self._decode(builder, [block], axes, beside, count, example=number)[0]

    def _blocks(self, count: int, builder: CaptureBuilder) -> list[_Block]:
        """A list of a length that few rows have, and no radio gives, lost values on its way."""
        main, *others = (
            [(np.arange(count), a)] if isinstance(a, np.ndarray) else a.blocks if a else None
            for a in self._arrays
        )
        assert main
        if len(main) > 1 and not self.axes.startswith("t"):
            raise InputError(f"holds packets of several shapes, so its axes cannot be {self.axes}")
        blocks = []
        for number, (rows, values) in enumerate(main):
            is_common = len(rows) >= max(2, count / 20) or values.ndim > 2
            parts = [
                next(
                    (v for r, v in other or () if v.shape == values.shape and (r == rows).all()),
                    None,
                )
                for other in others
            ]
            is_whole = (
                values.size
                and values.ndim == len(self.axes)
                and (parts[0] is not None or not others[0])
            )
            if is_whole and (
                not number or is_common or values.shape[1] in description.ESP32_LENGTHS
            ):
                blocks.append(_Block(rows, values, *parts))
            else:
                builder.skipped["damaged rows"] += len(rows)
        return blocks

    def _decode(
        self,
        builder: CaptureBuilder,
        blocks: list[_Block],
        axes: str,
        beside: Variables,
        count: int,
        **shared: Any,
    ) -> tuple[Capture, list[Rows]]:
        keys = {
            role: [beside.vector(name) for name in names[: 2 if role == "receiver" else 1]]
            for role in _KEY_ROLES
            if (names := beside.with_role(role, count))
        }
        links = np.zeros(count, np.intp)
        for column in (column for columns in keys.values() for column in columns):
            links = numbered(links * count + numbered(column)) if links.any() else numbered(column)
        times = find_times(beside, links, self._options.rate_hz, builder.problems)
        rssi = _rssi(beside, count)
        sources: list[Rows] = []
        for block in blocks:
            csi = self._as_csi(block, axes)
            groups = groups_of(links[block.rows])
            if len(sources) + len(groups) * len(csi) > MAX_STREAMS:
                raise InputError(f"is past the limit of {MAX_STREAMS:,} streams")
            for group in groups:
                rows, time_ns = times.of(block.rows[group])
                if len(rows) < len(group):
                    builder.skipped["without a time"] += (len(group) - len(rows)) * len(csi)
                    group = np.searchsorted(block.rows, rows)
                link = _link(keys, int(rows[0])) if len(rows) else {}
                for index, values in enumerate(csi if len(rows) else ()):
                    antenna = _antenna(index, len(csi), block, link, beside, len(blocks) > 1)
                    kept = builder.add(
                        values if len(group) == len(values) else values[group],
                        time_ns,
                        None if rssi is None else rssi[rows],
                        **link | antenna | shared,
                    )
                    sources += [rows[kept]] if len(rows[kept]) else []
        return builder.build(), sources

    def _find_values(self, values: Array, axes: str) -> str:
        if "c" in axes or values.dtype.kind == "c" or self._names.imaginary:
            return "real-imag"
        if "db" in plain_name(self._names.main).split("_"):
            return "db"
        arranged = _arranged(values, axes)
        counts = (n for n in self.variables.vectors(1) if plain_name(n).endswith("subcarriers"))
        if any(spelt(self.variables.vector(n)[0]) == spelt(arranged.shape[2] / 2) for n in counts):
            return "imag-real" if values.dtype == np.int8 else "real-imag"
        return description.find_values(arranged, self.variables.first_column or 1)

    def _as_csi(self, block: _Block, axes: str) -> Array:
        """(antennas, packets, subcarriers), complex or amplitudes."""
        self._values = kind = self._values or self._find_values(block.values, axes)
        values = _arranged(block.values, axes)
        with np.errstate(all="ignore"):
            if block.imaginary is not None:
                values = _joined(values, _arranged(block.imaginary, axes))
            elif values.dtype.kind == "c":
                if "c" in axes:
                    raise InputError(f"holds complex values, so its axes cannot be {axes}")
            elif "c" in axes or kind in _PAIRS:
                if values.shape[-1] % 2:
                    raise InputError(f"has {values.shape[-1]} values a packet, which are no pairs")
                if kind == "imag-real" and 0 <= values.min() <= values.max() < 256:
                    values = values.astype(np.uint8).view(np.int8)  # bytes that lost their sign
                first, second = values[..., ::2], values[..., 1::2]
                if kind == "amplitude-phase":
                    values = first * np.exp(1j * second.astype(np.float32))
                else:
                    values = (
                        _joined(second, first) if kind == "imag-real" else _joined(first, second)
                    )
            else:
                values = self._from_amplitudes(values, block.phase, axes)
        antennas, (_, packets, width) = self._options.antennas or 1, values.shape
        if width % antennas:
            raise InputError(f"has {width} subcarriers, which {antennas} antennas cannot share")
        if len(values) * antennas > MAX_RECEIVERS:
            raise InputError(
                f"has {len(values) * antennas} receivers, of at most {MAX_RECEIVERS}; check --axes"
            )
        if width // antennas > MAX_SUBCARRIERS:
            raise InputError(
                f"reads as {packets} packets of {width} subcarriers; the limit is "
                f"{MAX_SUBCARRIERS}. Check --axes"
            )
        values = values.reshape(-1, packets, antennas, width // antennas).swapaxes(1, 2)
        return values.reshape(-1, packets, width // antennas)

    def _from_amplitudes(self, values: Array, phase: Array | None, axes: str) -> Array:
        if self._values == "db":
            description.refuse_phases(values)
            values = np.exp(values.astype(np.float32) * np.float32(math.log(10) / 20))
        # Angles in another unit, or with a trend taken out, are no phases to multiply by.
        if phase is not None and phase.dtype.kind == "f" and not (np.abs(phase) > 6.3).any():
            angles = _arranged(phase, axes).astype(np.float32)
            values = np.where(values < 0, np.nan, values)
            return _joined(values * np.cos(angles), values * np.sin(angles))
        return values


def _arranged(values: Array, axes: str) -> Array:
    """To (antennas, packets, subcarriers), with an axis of parts folded into the last."""
    values = values.transpose(sorted(range(len(axes)), key=lambda axis: "rtsc".index(axes[axis])))
    antennas = axes.count("r")
    return values.reshape(math.prod(values.shape[:antennas]), values.shape[antennas], -1)


def _joined(real: Array, imaginary: Array) -> Array:
    values = np.empty(real.shape, np.complex64)
    values.real, values.imag = real.real, imaginary.real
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


def _antenna(
    index: int,
    antennas: int,
    block: _Block,
    link: dict[str, Any],
    beside: Variables,
    is_mixed: bool,
) -> dict[str, Any]:
    """The fields that tell one of a packet's antennas from the others."""
    shape = block.values.shape[1:]
    if len(shape) == 3 and shape[2] == 30 and (intel := _intel_fields(beside)):
        is_wide = int(intel["rate"][block.rows[0]]) & 0x800
        layout = f"ht{40 if is_wide else 20}" + f" x{shape[0]}" * (shape[0] > 1)
        pair = {"spatial_stream": index // shape[1], "core": index % shape[1]}
        return pair | {
            "chip": "iwl5300",
            "tones": grouped_tones(40 if is_wide else 20),
            "layout": layout,
        }
    fields = {"layout": "x".join(map(str, shape))} if is_mixed and len(shape) > 1 else {}
    if antennas > 1:
        fields["receiver"] = "/".join(filter(None, (link.get("receiver"), str(index))))
    return fields


def _intel_fields(variables: Variables) -> dict[str, Array]:
    """Of the structs of the Linux 802.11n CSI Tool, whose csi is streams x antennas x 30."""
    needed = {"rate", "agc", "rssi_a", "rssi_b", "rssi_c"}
    names = [
        n for n in variables.shapes if plain_name(n) in needed and len(variables.shapes[n]) == 1
    ]
    if len(names) != len(needed) or variables.texts.intersection(names) or not variables.by_packet:
        return {}
    return {plain_name(n): np.nan_to_num(variables.vector(n).astype(float)) for n in names}


def _rssi(variables: Variables, count: int) -> NDArray[np.float32] | None:
    if intel := _intel_fields(variables):
        levels = np.array([intel[f"rssi_{antenna}"] for antenna in "abc"])
        with np.errstate(all="ignore"):
            power = np.sum(10 ** (levels / 10), axis=0, where=levels > 0)
            return rssi_column(10 * np.log10(power) - 44 - intel["agc"])
    names = [name for name in variables.with_role("rssi", count) if name not in variables.texts]
    return rssi_column(variables.vector(names[0])) if names else None
