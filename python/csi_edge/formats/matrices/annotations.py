"""The labels that a table or array carries: for all of it, for runs of rows, or for examples."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.advice import DoubtError, Reading, with_advice
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_TABLE_BYTES
from csi_edge.formats.matrices import text
from csi_edge.formats.matrices.axes import USUAL_WIDTHS
from csi_edge.formats.matrices.describe import find_samples, stack_size
from csi_edge.formats.matrices.read import Matrix, open_variables
from csi_edge.formats.matrices.variables import (
    LABEL_WORDS,
    Array,
    Variables,
    is_label_name,
    numbered,
    plain_name,
    role_of,
    spelt,
)
from csi_edge.formats.options import ReadOptions, StackPlace
from csi_edge.formats.signatures import ARRAY_FORMATS, recognise
from csi_edge.formats.source import Source, head_text, open_source
from csi_edge.formats.tables import GROUP_NAMES, LABEL_NAMES, NO_VALUE, decoded_text, read_table
from csi_edge.formats.values import CaptureBuilder

_TEXT_FORMATS = ("csv", "esp32")
LABELLED_FORMATS = (*ARRAY_FORMATS, *_TEXT_FORMATS, "json")

_PAIRING_WORDS = {"x", "data", "input", "inputs", "csi", "features", "amp", "amplitude"}
_PAIRING_WORDS |= {"amplitudes", *LABEL_WORDS, *LABEL_NAMES}
_GROUP_COLUMN = re.compile(f"({GROUP_NAMES})(_?(id|no|nr|num|number|index|idx|name))?")
_HINT_AT_LABELS = re.compile(
    rf"(true_|current_)?({'|'.join(LABEL_NAMES)}|y|target|state|status|category|event|pose|posture|"
    "presence|present|occupancy|occupied|ground_truth|gt)(_(id|name|code|type))?"
)
_CLASS_NAMES = ("classes", "class_names", "label_names", "activities")
_MOST_ROWS_IF_WIDE = 300  # in the head of a table that has a row for each subcarrier
_WIDEST_ROW = 3 * 3 * 30 * 2  # of one packet, unless it is a radio's own width
_SHORTEST_RUN = 8  # rows, on average, for a column to label stretches of time


class Annotation(NamedTuple):
    label: str  # empty for an example of a stack without labels
    fields: dict[str, str]
    example: StackPlace | None = None
    span: tuple[int, int] | None = None  # of a run of rows; the stop is not part of it
    in_packets: bool = True  # else in the stream's nanoseconds


def pairing_key(name: str) -> tuple[str, ...]:
    """A name without the words for data and labels, so that X_train pairs with y_train."""
    words = re.findall(r"[^\W_]+", name.lower())
    return tuple(word for word in words if word not in _PAIRING_WORDS)


def read_annotations(
    path: Path, options: ReadOptions, label_file: Path | None, dividing: Collection[str]
) -> list[Annotation]:
    """A file's labels. A run of rows also ends where a column in `dividing` changes."""
    labels = read_label_file(label_file) if label_file else None
    is_promised = labels is not None or "label=" in (options.columns or "")

    def read(source: Source, options: ReadOptions) -> list[Annotation]:
        try:
            variables = open_variables(source, options)
        except InputError:
            if is_promised:
                raise
            return []  # decoding it will name the damage
        return _annotations(variables, options, labels, dividing)

    with open_source(path) as source:
        format = recognise(head := source.peek())
        if format not in LABELLED_FORMATS:
            return []
        is_unlabelled_text = format in _TEXT_FORMATS and not (
            is_promised or "label" in map(role_of, text.column_names(head_text(head)))
        )
        if is_unlabelled_text:
            return []
        if format == "esp32":  # only its rows and times matter here
            options = replace(options, values="imag-real", axes=None, variable=None)
        return with_advice(source, options, read)


def possible_labels(path: Path) -> list[str]:
    """The columns or variables whose names, such as state or class_id, hint at labels."""
    with suppress(InputError), open_source(path) as source:
        if recognise(head := source.peek()) in _TEXT_FORMATS:
            names = text.column_names(head_text(head))
        else:
            names = list(open_variables(source, ReadOptions()).shapes)
        return [name for name in names if _HINT_AT_LABELS.fullmatch(plain_name(name))]
    return []


def _annotations(
    variables: Variables, options: ReadOptions, labels: Array | None, dividing: Collection[str]
) -> list[Annotation]:
    own = [name for name in variables.shapes if _holds_labels(variables, name)]
    if labels is None:
        if pickled := next(filter(is_label_name, variables.pickled), None):
            raise InputError(f"its labels {pickled} are pickled objects; save them as .astype(str)")
        if "label=" in (options.columns or "") and "label" not in own:
            raise InputError(f"has no column of labels for --columns {options.columns}")
        if not own and "e" not in (options.axes or ""):
            return []
    # X_train and X_test may lie in one file.
    keys = set(map(pairing_key, own)) - {()}
    stacks = [
        n for n in variables.matrices() if pairing_key(n) in keys and stack_size(variables, n)
    ]
    if options.variable or not len(set(map(pairing_key, stacks))) == len(stacks) > 1:
        stacks = []
    found = []
    for name in stacks or [find_samples(variables, options.variable).main]:
        values = _labels_of(variables, name, own) if labels is None else labels
        chosen = replace(options, variable=name) if stacks else options
        found += _of_array(variables, name, values, chosen, dividing)
    return found


def _of_array(
    variables: Variables,
    name: str,
    labels: Array | None,
    options: ReadOptions,
    dividing: Collection[str],
) -> list[Annotation]:
    shape = variables.shapes[name]
    count = dict(zip(options.axes or "", shape, strict=False)).get("e")
    if labels is None:
        return _examples(variables, None, count or 0, options.variable)
    if not options.axes and len(labels) > 1:
        count = stack_size(variables, name, len(labels))
    if len(labels) not in (1, *([count] if count else shape)):
        raise InputError(f"holds an array of shape {shape}, but {len(labels)} labels")
    if count:
        return _examples(variables, labels, count, options.variable)
    if len(set(labels)) == 1:
        columns = _columns(variables, len(labels)).items()
        fields = {name: spelt(each[0]) for name, each in columns if (each == each[0]).all()}
        return [Annotation(labels[0], fields)] if labels[0] else []
    is_wide = shape[1:] > (_WIDEST_ROW,) and shape[1] not in (*USUAL_WIDTHS, len(labels))
    if is_wide and not (options.axes or options.antennas):
        raise DoubtError(
            f"its labelled rows of {shape[1]} values may be whole examples, which must be saved "
            "as an array of (examples, packets, subcarriers)",
            Reading("if they are packets", axes="ts"),
        )
    return _runs(Matrix(variables, options, len(labels)), labels, dividing)


def _labels_of(variables: Variables, samples: str, own: list[str]) -> Array | None:
    """The labels that are named like the samples, as y_train is, or else those that fit them."""
    sizes, named = (
        (1, *variables.shapes[samples]),
        [n for n in own if role_of(n) or "label" in plain_name(n)],
    )
    names = (
        [name for name in own if pairing_key(name) == pairing_key(samples)]
        or [name for name in named if max(variables.shapes[name], default=1) in sizes]
        or [name for name in own if not pairing_key(name)]
    )
    preferred = [name for each in LABEL_NAMES for name in names if plain_name(name) == each]
    names = preferred[:1] or list(filter(role_of, names)) or names
    if len(names) > 1:
        readings = (Reading(columns=f"label={name}") for name in names)
        raise DoubtError(f"has the labels {names[0]} and {names[1]}", *readings)
    return _as_labels(variables, names[0]) if names else None


def _holds_labels(variables: Variables, name: str) -> bool:
    """Whether a variable holds labels. One named y or target may hold positions instead."""
    if role_of(name) == "label" or not is_label_name(name):
        return role_of(name) == "label"
    is_coordinate = variables.shapes.get("x") == variables.shapes[name]
    if is_coordinate or variables.first_column or not math.prod(variables.shapes[name]):
        return False
    with suppress(InputError):
        labels = set(_as_labels(variables, name))
        return name in variables.texts or not any("." in label for label in labels)
    return False


def _as_labels(variables: Variables, name: str) -> Array:
    """Labels as text, from names, numbers or one-hot rows. Class names replace numbers."""
    values = variables.load(name)
    if not isinstance(values, np.ndarray):
        raise InputError(f"its labels {name} differ in shape")
    if (values := np.atleast_1d(values.squeeze())).ndim > 1:
        rows = values if len(values) >= values.shape[1] else values.T
        if rows.ndim > 2 or name in variables.texts or (np.count_nonzero(rows, axis=1) != 1).any():
            raise InputError(
                f"its labels {name} have the shape {values.shape}, and are not one-hot"
            )
        values = rows.argmax(axis=1)
    spellings = {value: spelt(value) for value in set(values.tolist()) if value == value}
    spellings = {value: name for value, name in spellings.items() if not NO_VALUE.fullmatch(name)}
    for listed in (each for each in variables.texts if plain_name(each) in _CLASS_NAMES):
        classes = {str(at): spelt(each) for at, each in enumerate(variables.vector(listed))}
        if classes.keys() >= set(spellings.values()):
            spellings = {value: classes[number] for value, number in spellings.items()}
    return np.array([spellings.get(value, "") for value in values.tolist()], object)


def read_label_file(path: Path) -> Array:
    """Reads an array, a table with a label column, or one label or one-hot row a line."""
    with open_source(path) as source:
        if recognise(source.peek()) in ARRAY_FORMATS:
            variables = open_variables(source, ReadOptions())
            names = list(filter(is_label_name, variables.shapes)) or list(variables.shapes)
            if len(names) != 1:
                raise InputError("must hold one array of labels: numbers or text, not objects")
            return _as_labels(variables, names[0])
        with suppress(InputError):  # it may have no header
            table = read_table(path, lambda names: "label" in map(role_of, names))
            column = list(map(role_of, table.header)).index("label")
            return np.array([spelt(row.cells[column]) for row in table.rows], object)
        lines = decoded_text(source.whole(MAX_TABLE_BYTES)).split("\n")
        rows = [re.split(r'[" ]*[,;\t|][" ]*', line.strip(' ",;\t')) for line in lines]
        rows = [row for row in rows if any(row)]
        del rows[: bool(rows) and any(map(is_label_name, rows[0]))]
        if all(row[1:] and row[0] == str(at) for at, row in enumerate(rows)):
            rows = [row[1:] for row in rows]  # as pandas numbers them
        try:
            values = np.array([" ".join(row).split() for row in rows], float)
        except ValueError:
            if any(row[1:] for row in rows):
                raise InputError(
                    "has several columns, and none is named label; keep one label a line, or write "
                    "it as a manifest, with a header such as file,label or time,label"
                ) from None
            values = np.array(rows, object)
        return _as_labels(Variables({"y": values}), "y")


def _columns(variables: Variables, length: int) -> dict[str, Array]:
    """The columns that have no role, and so may be group fields."""
    names = (n for n in variables.vectors(length) if not role_of(n) and not is_label_name(n))
    return {plain_name(n): variables.vector(n) for n in names if plain_name(n) not in _CLASS_NAMES}


def _examples(
    variables: Variables, labels: Array | None, count: int, variable: str | None
) -> list[Annotation]:
    columns = _columns(variables, count)
    return [
        Annotation(
            "" if labels is None else labels[number % len(labels)],
            {name: spelt(column[number]) for name, column in columns.items()},
            StackPlace(number, count, variable),
        )
        for number in range(count)
        if labels is None or labels[number % len(labels)]
    ]


def _runs(matrix: Matrix, labels: Array, dividing: Collection[str]) -> list[Annotation]:
    if len(labels) != (count := matrix.description.packets):
        raise InputError(f"holds {count} packets, but there are {len(labels)} labels")
    changes = np.diff(numbered(labels)) != 0
    if (changes.sum() + 1) * _SHORTEST_RUN > count and changes.sum() >= _SHORTEST_RUN:
        raise InputError(
            f"its label changes {changes.sum():,} times in {count:,} rows, so the rows are "
            "shuffled or are no packets in time; if it is no label, give --columns skip=COLUMN"
        )
    columns = _columns(matrix.variables, count)
    steps = {name: np.diff(numbered(column)) for name, column in columns.items()}
    for name, step in steps.items():
        changes |= (step != 0) & bool(name in dividing or _GROUP_COLUMN.fullmatch(name))
    fields = {name: columns[name] for name, step in steps.items() if not step[~changes].any()}
    if not (sources := matrix.decode(builder := CaptureBuilder(""))):
        raise InputError("holds no CSI")
    stream, rows = max(zip(builder.streams, sources, strict=True), key=lambda pair: len(pair[1]))
    is_alone = all(np.array_equal(each, rows) for each in sources)
    edges = np.r_[0, np.flatnonzero(changes) + 1, count]
    places: list[int] = np.asarray(np.searchsorted(rows, edges)).tolist()
    found = []
    for row, first, stop in zip(edges.tolist(), places, places[1:], strict=False):
        if labels[row] and stop > first:
            run = Annotation(
                labels[row], {n: spelt(c[row]) for n, c in fields.items()}, span=(first, stop)
            )
            if not is_alone and stream.time_ns is not None:  # another stream may be the one in use
                span = int(stream.time_ns[first]), int(stream.time_ns[stop - 1]) + 1
                run = run._replace(span=span, in_packets=False)
            found.append(run)
    return found


def matrix_shape(path: Path, options: ReadOptions) -> tuple[int, ...] | None:
    """The shape of a file's samples, or None if its rows or times already show the axes."""
    with suppress(InputError), open_source(path) as source:
        head = source.peek()
        format = recognise(head)
        if format in ARRAY_FORMATS or (format == "csv" and head.count(b"\n") < _MOST_ROWS_IF_WIDE):
            variables = open_variables(source, options)
            shape = variables.shapes[find_samples(variables, options.variable).main]
            is_timed = any(variables.with_role("time", size) for size in shape)
            return None if variables.by_packet or is_timed else shape
    return None


def read_example(path: Path, options: ReadOptions, place: StackPlace) -> Capture:
    """Reads one example of a stack. The stack stays in memory until `forget_stack`."""
    options, builder = replace(options, variable=place.variable), CaptureBuilder(str(path))
    matrix = _stack(path, path.stat().st_mtime_ns, options, place.total)
    matrix.decode(builder, place.number)
    return replace(builder.build(), why=matrix.description.why)


@lru_cache(maxsize=1)
def _stack(path: Path, changed: int, options: ReadOptions, count: int) -> Matrix:
    with open_source(path) as source:
        return with_advice(source, options, lambda s, o: Matrix(open_variables(s, o), o, count))


forget_stack = _stack.cache_clear
