"""Nested data as variables: JSON lines, a JSON list, MATLAB's cells and structs, HDF5 groups."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np

from csi_edge._packets import parse_table
from csi_edge.errors import InputError
from csi_edge.formats.bounded import bounded
from csi_edge.formats.limits import (
    MAX_JSON_BYTES,
    MAX_VALUES,
    MAX_VARIABLES,
    check_values,
)
from csi_edge.formats.matrices.describe import find_samples
from csi_edge.formats.matrices.variables import (
    Array,
    Ragged,
    Variables,
    divided,
    role_of,
    spelt,
    stacked,
)
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source, head_text

_FEWEST_VALUES = 12  # in a record's list, for it to be a packet
_PARAGRAPH_CHARACTERS = 1 << 18
_LIST_OF_NUMBERS = re.compile(r'":(?<!\\":) ?("?)(\[[-+\d.,eE ]{23,}+\])\1', re.ASCII)
_RECORDS_TRIED = 200
_FREE_LINES = 200_000  # without samples; past these, each must take 8 bytes of the stored file
DEEPEST = 4


def holds_packets(text: str) -> bool:
    """Whether the start of a file is JSON records, of which one has a list that could be CSI."""
    text, decoder = _with_lists_parsed(text)
    for start in islice(re.finditer(r"(?m)(?:^|\[|\},)[ \t]{0,16}(\{)", text), _RECORDS_TRIED):
        with suppress(ValueError, RecursionError):  # a log may start in the middle of a line
            if any(map(_is_packet, _packets_of(decoder.raw_decode(text, start.start(1))[0]))):
                return True
    return False


def read_variables(source: Source, options: ReadOptions) -> Variables:
    skipped: Counter[str] = Counter()
    if not re.match(r"\s*(\[|\{[ \r]*\n)", head_text(source.peek())):
        return _from_records(_json_lines(source, skipped), skipped)
    content = source.whole(MAX_JSON_BYTES)

    def parse() -> Variables:
        document = json.loads(content)
        return _from_records(document if isinstance(document, list) else [document], skipped)

    try:
        return bounded(parse, source.stored_bytes)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"is not valid JSON ({error})") from error


def _json_lines(source: Source, skipped: Counter[str]) -> Iterator[object]:
    for paragraph in source.paragraphs(_PARAGRAPH_CHARACTERS):
        if skipped.total() > _FREE_LINES + source.stored_bytes // 8:
            raise InputError(f"has over {_FREE_LINES:,} lines without samples, and little else")
        text, decoder = _with_lists_parsed(paragraph)
        for line in filter(str.strip, text.split("\n")):
            try:
                yield decoder.decode(line)
            except (ValueError, RecursionError):
                skipped["damaged rows" if "{" in line or "}" in line else "log lines"] += 1


def _with_lists_parsed(text: str) -> tuple[str, json.JSONDecoder]:
    """Parses the lists of numbers in C++, since they are nearly all of the text.

    Each becomes a placeholder object with its number, which the decoder turns into its array.
    """
    parts = _LIST_OF_NUMBERS.split(text) if "\\u0000" not in text else [text]
    lists = parts[2::3]
    parsed = parse_table("\n".join(lists), "\t", ".", b"\x08", 1, False, True)
    if not lists or not parsed or parsed[0] != len(lists):
        return text, json.JSONDecoder()
    ((values, lengths),) = parsed[4]
    arrays = list(divided(values, lengths))
    marked = (f'{part}":{{"\\u0000":{number}}}' for number, part in enumerate(parts[:-1:3]))
    decoder = json.JSONDecoder(
        object_hook=lambda item: arrays[item["\0"]] if "\0" in item else item
    )
    return "".join([*marked, parts[-1]]), decoder


def from_tree(tree: object, wanted: str | None) -> Variables:
    """Flattens dicts, lists, text and arrays to variables. A struct's field is named data.csi."""
    leaves = dict(_leaves(tree, ""))
    lists = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Variables)}
    # Where each take is a struct, the wanted one's own times and labels come first.
    take = (wanted or "").partition(".")[0]
    names = sorted(leaves, key=lambda name: not name.startswith(f"{take}."))
    arrays = {name: leaves[name] for name in names if name not in lists}
    # A list of records takes part in the choice with its largest field.
    largest = {
        max(each.shapes, key=lambda name: math.prod(each.shapes[name])): each
        for each in lists.values()
    }
    inside = [each for name, each in lists.items() if f"{wanted}.".startswith(f"{name}.")]
    if inside or not lists:
        return inside[0] if inside else Variables(arrays)
    rivals = Variables(arrays | {name: each.arrays[name] for name, each in largest.items()})
    return largest.get(find_samples(rivals, wanted).main) or Variables(arrays)


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}.{key}".lstrip("."))
    elif isinstance(value, str):
        yield name, np.array(value, object)
    elif isinstance(value, list):
        # A trace that the Intel 5300 tool reads ends in empty cells.
        items = [item for item in value if item is not None and getattr(item, "size", 1) != 0]
        if len(items) == 1 and not isinstance(items[0], dict):
            yield from _leaves(items[0], name)
        elif (joined := _joined(items, name)) is not None:
            yield name, joined
    elif value is not None:
        yield name, value


def _joined(items: list[Any], name: str) -> Variables | Array | Ragged | None:
    """Joins a list of records, arrays or strings. None if its items are of several kinds."""
    kinds = set(map(type, items))
    if kinds == {dict} and any(_is_packet(_fields(item)) for item in items):
        return _from_records(items, Counter(), f"{name}.")
    if kinds == {np.ndarray}:
        return stacked([item.squeeze() if item.ndim == 2 else item for item in items])
    return np.array(items, object) if kinds == {str} else None


def _from_records(records: Iterable[object], skipped: Counter[str], prefix: str = "") -> Variables:
    """Records without samples are other messages. A field that a record lacks is NaN or empty."""
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    count, size = 0, 0
    for fields in chain.from_iterable(map(_packets_of, records)):
        if not _is_packet(fields):
            skipped["log lines"] += 1
            continue
        for name, value in fields.items():
            columns[name][count] = value
            size += value.size if type(value) is np.ndarray else 8
        count += 1
        if size > MAX_VALUES:
            check_values((size,))
        if len(columns) > MAX_VARIABLES:
            raise InputError(f"is past the limit of {MAX_VARIABLES:,} fields")
    if not count:
        raise InputError("holds no record with a list of samples")
    check_values((count, len(columns)))
    arrays = {prefix + name: _column(name, values, count) for name, values in columns.items()}
    # A record with a whole matrix is an example, not a packet.
    by_packet = all(sum(n >= _FEWEST_VALUES for n in a.shape[1:]) < 2 for a in arrays.values())
    return Variables({**arrays}, by_packet, skipped)


def _packets_of(record: object) -> list[dict[str, Any]]:
    """The fields of each packet in a record, which may list the packets of several nodes."""
    if not isinstance(record, dict):
        return [{}]
    if _is_packet(fields := _fields(record)):
        return [fields]
    inner = (item for value in record.values() if isinstance(value, list) for item in value)
    return [fields | _fields(item) for item in inner if isinstance(item, dict)] or [fields]


def _fields(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Numbers, text and arrays of numbers, with those of inner records under dotted names."""
    fields: dict[str, Any] = {}
    for key, value in record.items():
        kind = type(value)
        if kind is dict and prefix.count(".") < DEEPEST:
            fields |= _fields(value, f"{prefix}{key}.")
        elif kind is list or kind is np.ndarray or (kind is str and key.lower().endswith("hex")):
            if (array := _as_array(value)) is not None:
                fields[prefix + key] = array.item() if array.size == 1 else array
        elif kind is str or kind is float or (kind is int and abs(value) < 2**63):
            fields[prefix + key] = value
    return fields


def _as_array(value: Any) -> Array | None:
    try:
        if isinstance(value, str):
            return np.frombuffer(bytes.fromhex(value), np.int8)
        if isinstance(value, list):
            is_complex = bool(value) and isinstance(value[0], str) and "j" in value[0]
            return np.array(_with_gaps(value), complex if is_complex else float)
    except (ValueError, TypeError, OverflowError):
        return None
    array: Array = value.reshape(-1) if value.size == max(value.shape, default=1) else value
    return array


def _with_gaps(items: list[Any]) -> list[Any]:
    """A word such as n/a among numbers is a missing value, as it is in a table."""
    kinds = list(map(type, items))
    if 0 < kinds.count(str) < kinds.count(float) + kinds.count(int):
        return [math.nan if isinstance(item, str) else item for item in items]
    return items


def _is_packet(fields: dict[str, object]) -> bool:
    return any(type(v) is np.ndarray and v.size >= _FEWEST_VALUES for v in fields.values())


def _column(name: str, values: dict[int, Any], count: int) -> Array | Ragged:
    items = [values.get(number) for number in range(count)]
    if any(isinstance(item, np.ndarray) for item in items):
        return stacked([i if isinstance(i, np.ndarray) else np.empty(0) for i in items])
    if all(isinstance(item, int) for item in items):
        return np.array(items, np.int64)
    if role_of(name) in ("time", "rssi") or not any(isinstance(item, str) for item in items):
        with suppress(ValueError):  # those two may be numbers in quotes, or else dates
            return np.array(items, float)
    return np.array(["" if item is None else spelt(item) for item in items], object)
