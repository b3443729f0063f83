"""What a table's or array's variables mean: as the options state, or else as `rules` finds.

A description holds for a whole file. Nothing is decided row by row.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError, brief
from csi_edge.formats.advice import Reading, as_typed
from csi_edge.formats.matrices import clocks, mixtures, numbers, rules
from csi_edge.formats.matrices.axes import MOST_ANTENNAS, USUAL_WIDTHS, LongAxes, example_axis
from csi_edge.formats.matrices.clocks import Clock
from csi_edge.formats.matrices.columns import column_numbers
from csi_edge.formats.matrices.programs import NamedArray
from csi_edge.formats.matrices.samples import Candidates, CsiNames, refuse_unpaired_phases
from csi_edge.formats.matrices.variables import (
    Array,
    Ragged,
    Shape,
    Variables,
    is_label_name,
    numbered,
    plain_name,
    role_of,
)
from csi_edge.formats.options import PAIRS, ReadOptions
from csi_edge.formats.times import YEAR_2000
from csi_edge.formats.values import LARGEST_VALUE

_LINK_ROLES = ("receiver", "transmitter", "frame_type", "core", "spatial_stream")
_EXAMPLES_SAMPLED = 16
_DATES_SAMPLED, _ROWS_COMPARED = 512, 256


@dataclass(frozen=True)
class Description:
    samples: CsiNames
    axes: str
    packets: int
    examples: int  # 0 unless it is a stack
    values: str  # one of `options.VALUES`
    values_are_guessed: bool
    phase_unit: float  # in radians
    antennas: int  # that follow each other along the subcarriers' axis
    links: dict[str, list[str]]  # by role, the columns whose values divide the rows into streams
    clock: Clock | None
    rate_hz: float | None  # where there is no clock
    rssi: str | None
    problems: tuple[str, ...]
    why: dict[str, str]


def describe(variables: Variables, options: ReadOptions, labels: int | None = None) -> Description:
    """`labels` is the length of an array of labels that lies in another file."""
    why = dict(variables.why)
    names = find_samples(variables, options.variable, why)
    if not math.prod(shape := variables.shapes[names.main]):
        raise InputError(f"holds an empty array of shape {shape}")
    implied = rules.PROGRAM_OF_ARRAY.ask(NamedArray(names.main, shape), why) or variables.signature
    stated = replace(implied, **{name: each for name, each in vars(options).items() if each})
    array = _usual(variables.load(names.main))
    _check_columns(variables, names, stated)
    axes = stated.axes or _find_axes(variables, names.main, array, stated, labels, why)
    sizes, is_complex = _sizes(shape, axes, array), array.dtype.kind == "c"
    said = _stated_values(stated.values, axes, is_complex or bool(names.imaginary))
    values = _find_values(said, array, axes, variables, why)
    if values not in PAIRS and names.phase is None and not options.variable:
        phases = dict(stated.column_roles()).get("phase", "")
        refuse_unpaired_phases(variables, names.main, sizes["t"], phases)
    # If a stack has as many packets as examples, arrays of that length describe the examples.
    beside = Variables({}) if sizes["t"] == sizes.get("e") else variables
    links = _find_links(beside, sizes["t"])
    streams = link_numbers(beside, links, sizes["t"])
    if axes == "ts" and not options.columns:
        _check_one_stream(beside, names, values, streams)
    clock = find_clock(beside, streams, why)
    levels = (name for name in beside.with_role("rssi", sizes["t"]) if name not in beside.texts)
    return Description(
        names,
        axes,
        sizes["t"],
        sizes.get("e", 0),
        values,
        said is None,
        1.0 if is_complex else _phase_unit(variables, names, axes, values, stated, why),
        stated.antennas or 1,
        links,
        clock,
        stated.rate_hz,
        next(levels, None),
        () if clock or stated.rate_hz else _unused_times(beside, sizes["t"], options),
        why,
    )


def find_samples(
    variables: Variables, wanted: str | None, why: dict[str, str] | None = None
) -> CsiNames:
    names = rules.SAMPLES.settle(Candidates(variables, wanted), why)
    if why and names.main:
        why["samples"] = f"{' and '.join(filter(None, names))}: {why['samples']}"
    return names


def stated_variables(variables: Variables, options: ReadOptions) -> Variables:
    """Applies `--columns` to arrays: a name is a variable, and a number a matrix's column."""
    if not (roles := options.column_roles()):
        return variables
    taken = {role_of(role) for role, _ in roles} - {None} | {"skip"}
    dropped = {which for _, which in roles}
    if any(role in ("csi", "real") for role, _ in roles):
        dropped.update(variables.matrices())
    arrays = {
        n: a for n, a in variables.arrays.items() if n not in dropped and role_of(n) not in taken
    }
    for role, which in roles:
        if which in variables.arrays:
            arrays[role] = variables.arrays[which]
        elif role != "label" or which.isdigit():
            matrix = variables.load(find_samples(variables, options.variable).main)
            if not isinstance(matrix, np.ndarray) or matrix.ndim < 2 or not which[0].isdigit():
                raise InputError(f"has no variable {which!r}, only {brief([*variables.arrays])}")
            arrays[role] = matrix[..., column_numbers(which, [""] * matrix.shape[-1], role)]
    arrays.pop("skip", None)
    return Variables(arrays, variables.by_packet, variables.skipped)


def stack_size(variables: Variables, name: str, labels: int | None = None) -> int | None:
    """How many examples a variable holds, going by the labels in its file or by `labels`."""
    shapes = (shape for other, shape in variables.shapes.items() if is_label_name(other))
    counts = [labels] if labels else [max(shape, default=1) for shape in shapes]
    fitting = (n for n in counts if example_axis(variables.shapes[name], n) is not None)
    return None if variables.by_packet else next(fitting, None)


def _check_columns(variables: Variables, names: CsiNames, stated: ReadOptions) -> None:
    """Refuses a matrix without column names if some of its columns seem to be no samples."""
    array, roles = variables.load(names.main), dict(stated.column_roles())
    is_unnamed = names.main == "columns" if variables.first_column else not any(names[1:])
    is_open = is_unnamed and stated.axes in (None, "ts") and not roles.keys() & {"csi", "real"}
    if is_open and isinstance(array, np.ndarray) and array.ndim == 2:
        first = variables.first_column or 1
        rules.UNNAMED_MATRIX.ask(mixtures.UnnamedColumns(array, first, variables.found_roles))


def _check_one_stream(variables: Variables, names: CsiNames, values: str, streams: Array) -> None:
    others = [n for n in variables.vectors(len(streams)) if not role_of(n) and not is_label_name(n)]
    parts = [variables.load(name) for name in names[:2] if name is not None]
    rows = np.flatnonzero(streams == streams[0])[:_ROWS_COMPARED]
    if not others or len(rows) < 2 or any(isinstance(part, Ragged) for part in parts):
        return
    samples = np.stack([np.asarray(part)[rows] for part in parts], -1)
    samples = np.where(np.abs(samples) < LARGEST_VALUE, samples, 0)
    if values in PAIRS and len(parts) == 1 and samples.dtype.kind != "c":
        samples = samples[:, : samples.shape[1] // 2 * 2].reshape(len(rows), -1, 2)
    amplitudes = np.linalg.norm(samples.astype(complex), axis=-1)
    columns = {name: variables.vector(name)[rows] for name in others}
    rules.ONE_STREAM.ask(mixtures.RowsAndColumns(amplitudes, columns))


def _find_axes(
    variables: Variables,
    name: str,
    array: Array,
    stated: ReadOptions,
    labels: int | None,
    why: dict[str, str],
) -> str:
    shape, examples = variables.shapes[name], stack_size(variables, name, labels)
    packets = {labels} | {
        size
        for size in shape
        if variables.with_role("time", size) or any(map(is_label_name, variables.vectors(size)))
    }
    axes = LongAxes(
        shape,
        shape[-1:] == (2,) and array.dtype.kind != "c",
        {size for size in packets if size and size != examples},
        variables.by_packet,
        example_axis(shape, examples) if examples else None,
    )
    if axes.has_pairs and stated.values not in PAIRS:
        first, second = np.moveaxis(numbers.sampled(array), -1, 0)
        rules.LAST_AXIS_OF_TWO.ask(numbers.LastAxis(first, second, axes), why)
    found = rules.AXES.settle(axes, why)
    why["axes"] = f"{found}: {why['axes']}"
    return found


def axes_of_set(shapes: Sequence[Shape]) -> str | None:
    """The axes of files that differ along one axis alone, which is then time. None if that is
    unsure, or if each file's own shape says the same."""
    if len(set(map(len, shapes))) != 1:
        return None
    varying = [set(sizes) for sizes in zip(*shapes, strict=True) if len(set(sizes)) > 1]
    # A few captures of another bandwidth differ too.
    if len(varying) != 1 or varying[0] <= USUAL_WIDTHS or min(varying[0]) <= MOST_ANTENNAS:
        return None
    shape, axes = max(shapes), None
    with suppress(InputError):
        axes = rules.AXES.settle(LongAxes(shape, shape[-1] == 2, {max(varying[0])}))
        if all(rules.AXES.settle(LongAxes(each, shape[-1] == 2)) == axes for each in shapes):
            return None
    is_sure = axes and (len(varying[0]) > 2 or shape[axes.index("s")] in USUAL_WIDTHS)
    return axes if is_sure else None


def axes_of_width(shape: Shape, width: int) -> str | None:
    """The axes of an array, given that its set's other files have this many subcarriers."""
    axes = LongAxes(shape, shape[-1] == 2)
    return {axes.rows: axes.transposed, axes.columns: axes.usual}.get(width)


def arranged(values: Array, axes: str) -> Array:
    """Reshapes to (antennas, packets, subcarriers), with real and imaginary parts interleaved."""
    values = values.transpose(sorted(range(len(axes)), key=lambda axis: "rtsc".index(axes[axis])))
    antennas = axes.count("r")
    return values.reshape(math.prod(values.shape[:antennas]), values.shape[antennas], -1)


def _usual(array: Array | Ragged) -> Array:
    return array.usual() if isinstance(array, Ragged) else array


def _some_packets(array: Array, axes: str) -> Array:
    """Reshapes as `arranged` does. A few of a stack's examples stand in for antennas."""
    if "e" not in axes:
        return arranged(array, axes)
    stack = np.moveaxis(array, axes.index("e"), 0)
    return arranged(stack[:: len(stack) // _EXAMPLES_SAMPLED + 1], f"r{axes.replace('e', '')}")


def _stated_values(values: str | None, axes: str, is_complex: bool) -> str | None:
    return "real-imag" if is_complex or ("c" in axes and values not in PAIRS) else values


def _sizes(shape: Shape, axes: str, array: Array) -> dict[str, int]:
    sizes = dict(zip(axes, shape, strict=False))
    if len(axes) != len(shape) or ("c" in sizes and (sizes["c"] != 2 or array.dtype.kind == "c")):
        raise InputError(f"holds an array of shape {shape}, not axes {axes}")
    return sizes


def _find_values(
    said: str | None, array: Array, axes: str, variables: Variables, why: dict[str, str]
) -> str:
    if said is not None and said != "db":
        return said
    first = variables.first_column or 1
    sample = numbers.Numbers(_some_packets(array, axes), first, axes, variables.found_roles)
    if said is None:
        return rules.VALUES.settle(sample, why)
    numbers.refuse_phases(sample)  # CSIKit heads its phases as it does its decibels
    return said


def _find_links(variables: Variables, rows: int) -> dict[str, list[str]]:
    """The columns that tell streams apart. A receiver may take two, a node and an antenna."""
    found = {role: variables.with_role(role, rows) for role in _LINK_ROLES}
    return {role: names[: 1 + (role == "receiver")] for role, names in found.items() if names}


def _phase_unit(
    variables: Variables,
    names: CsiNames,
    axes: str,
    values: str,
    stated: ReadOptions,
    why: dict[str, str],
) -> float:
    if values == "amplitude-degrees":
        return numbers.DEGREE
    if values == "amplitude-phase":
        angles = _some_packets(_usual(variables.load(names.main)), axes)[..., 1::2]
    elif names.phase is not None and values not in PAIRS:
        angles = _some_packets(_usual(variables.load(names.phase)), axes)
    else:
        return 1.0
    name = names.phase or ""
    columns = dict(stated.column_roles()).get("phase", name)
    sample = numbers.sampled(angles.swapaxes(0, 1)) if angles.size else np.zeros(1)
    return rules.PHASE_UNIT.settle(numbers.Phases(name, columns, sample), why)


def link_numbers(variables: Variables, links: dict[str, list[str]], rows: int) -> NDArray[np.intp]:
    """For each row, a number that the rows of its stream share."""
    found = np.zeros(rows, np.intp)
    for column in (variables.vector(name) for names in links.values() for name in names):
        found = numbered(found * rows + numbered(column)) if found.any() else numbered(column)
    return found


def find_clock(variables: Variables, links: NDArray[np.intp], why: dict[str, str]) -> Clock | None:
    """The best of the time columns that rise in the busiest stream.

    A fine clock beats a coarse one. Among equals Unix time wins, since other receivers and robots'
    logs share it. In an ESP32's log a coarse Unix time wins too, as in `esp32.reader`.
    """
    names, found = variables.with_role("time", len(links)), []
    busiest = links == np.bincount(links).argmax()
    for name in sorted(names, key=variables.texts.__contains__):
        reason, rows = {"time": "it holds dates"}, slice(_DATES_SAMPLED)
        days = [other for other in names if plain_name(other) == "date" and other != name]
        clock = Clock((*days[:1], name), None)
        if name not in variables.texts:
            ticks = clocks.Ticks(name, variables.vector(name)[busiest])
            if not (unit_ns := rules.TIME_UNIT.ask(ticks, reason)):
                continue
            clock, rows = Clock((name,), unit_ns), slice(None)
        times = clock.times(variables, rows)
        if clocks.rises(times := times[busiest[rows]] if busiest[rows].any() else times):
            is_fine = "local_timestamp" in names or not clocks.is_coarse(times)
            rank = is_fine, times.max() > YEAR_2000, name == "local_timestamp"
            found.append((rank, clock, f"{name}: {reason['time']}"))
    if not found:
        return None
    _, clock, why["time"] = max(found, key=lambda each: each[0])
    return clock


def _unused_times(variables: Variables, rows: int, options: ReadOptions) -> tuple[str, ...]:
    if not (names := variables.with_role("time", rows)):
        return ()
    for name in (name for name in names if name not in variables.texts):
        if clocks.rises(Clock((name,), 1).times(variables)):
            which = dict(options.column_roles()).get(name, name.removeprefix("time in column "))
            columns = f"time_ms={which}"
            option = as_typed(Reading(columns=columns).applied(options), options)
            return (
                f"its times are not used: for {name!r} the unit is unclear; give {option} "
                "(or time_s, time_us, time_ns), or --packet-rate",
            )
    cause = f"{names[0]!r} does not rise, or its unit is unclear"
    return (f"its times are not used: {cause}; give --packet-rate",)
