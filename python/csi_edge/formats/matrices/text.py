"""A table of packets: one a row, in columns or as a list in one cell, or one row a subcarrier."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import NoReturn, TypeVar

import numpy as np

from csi_edge._packets import parse_table
from csi_edge.errors import InputError, brief
from csi_edge.formats.advice import DoubtError, Reading
from csi_edge.formats.limits import MAX_LINE_CHARACTERS, MAX_TABLE_COLUMNS, check_values
from csi_edge.formats.matrices import columns, rules
from csi_edge.formats.matrices.mixtures import starts_a_row
from csi_edge.formats.matrices.programs import Header, Known
from csi_edge.formats.matrices.text_head import (
    FEWEST_LIKELY_VALUES,
    Head,
    divider_of_first_sample,
    find_head,
    plain,
    refuse_a_report,
    whole_lines,
)
from csi_edge.formats.matrices.variables import Array, Ragged, Variables, divided, role_of
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.questions import Question
from csi_edge.formats.source import HEAD_BYTES, Source
from csi_edge.formats.tables import (
    find_decimal_mark,
    refuse_thousands,
)

T = TypeVar("T")

_SAMPLE, _NUMBER, _TEXT, _LIST = 1, 2, 4, 8  # what to keep of a column; see csrc/formats/table.h
_PARAGRAPH_CHARACTERS = 1 << 18
_FEWEST_HEAD_LINES = 6
_MOST_FOOTERS = 4
_LEADING_COLUMNS = 3  # without a header, these may be a count, a time and an RSSI
# The samples in a row's `kinds`: from the first long run of cells without text to the last.
_SAMPLES = re.compile(f"[^t]{{{FEWEST_LIKELY_VALUES}}}(.*[^t]{{{FEWEST_LIKELY_VALUES}}}|[^t]*)")
_ROW_OF_A_BOARD = re.compile(r'CSI_DATA,[^\n]*\][" \r]*\n')
_FOOTER = re.compile(r"\W*(total|sum|mean|average)s?\b|```", re.IGNORECASE)
_ACCOUNTANTS_MINUS = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-")
_NAMING = ("transmitter", "receiver", "label")  # these stay text, since 01 and 1 may be two names


def column_names(text: str) -> list[str]:
    """The names of a table's columns, from the start of its text."""
    if _ROW_OF_A_BOARD.match(text):  # a firmware's bare row has no names and no labels
        return []
    head = find_head(whole_lines(text))
    return _names(head, {}) if head else []


def read_variables(source: Source, options: ReadOptions) -> Variables:
    paragraphs: Iterator[str] = map(plain, source.paragraphs(_PARAGRAPH_CHARACTERS))
    start = next(paragraphs, "")
    while start.count("\n", 0, 1 << 24) < _FEWEST_HEAD_LINES and (more := next(paragraphs, "")):
        start += more
    head = _head_of(start)
    refuse_a_report(start)
    if divide := divider_of_first_sample(head):
        head, paragraphs = _head_of(start := divide(start)), map(divide, paragraphs)
    why: dict[str, str] = {}
    header = Header(source.name, _names(head, why), options)
    names, signature = rules.PROGRAM_OF_TABLE.ask(header, why) or Known(header.names)
    names = columns.stated(names, options if options.columns else signature)
    body = start.split("\n", head.body[0].line - 1)[-1]
    variables = _read(_without_totals(chain([body], paragraphs)), head, names)
    variables.signature, variables.why = signature, why | variables.why
    return variables


def _head_of(start: str) -> Head:
    is_wide = start.count("\n", 0, HEAD_BYTES) < _FEWEST_HEAD_LINES
    if not (head := find_head(start if is_wide else whole_lines(start[:HEAD_BYTES]))):
        raise InputError("holds no rows of numbers")
    if len(head.kinds) > MAX_TABLE_COLUMNS:
        raise InputError(f"is past the limit of {MAX_TABLE_COLUMNS:,} columns")
    return head


def _names(head: Head, why: dict[str, str]) -> list[str]:
    if head.header:
        return list(head.header)
    first, last = len(head.kinds) - len(head.kinds.lstrip()), len(head.kinds) - 1
    names = [f"{column}" if column >= first else "skip" for column in range(last + 1)]
    samples = _SAMPLES.search(head.kinds)
    for column, kind in enumerate(head.kinds):
        if kind == "t":
            cells = [row.cells[column] for row in head.body if column < len(row.cells)]
            text = columns.UnnamedText(list(filter(None, cells)), column in (first, last))
            names[column] = _role(rules.UNNAMED_TEXT, text, column, why) or "skip"
        elif "l" in head.kinds or (samples and not samples.start() <= column < samples.end()):
            names[column] = f"column {column + 1}"
    return names


def _role(question: Question[T, str], evidence: T, column: int, why: dict[str, str]) -> str | None:
    if role := question.ask(evidence, why):
        why[f"column {column + 1}"] = why.pop(question.topic)
    return role


def _without_totals(paragraphs: Iterator[str]) -> Iterator[tuple[str, bool]]:
    """Drops the rows of totals at the end. Yields each paragraph, and whether it is last."""
    text = next(paragraphs)
    for following in paragraphs:
        yield text, False
        text = following
    rest = text
    for _ in range(_MOST_FOOTERS + 1):
        before, _, line = rest.rstrip(',;\t| "\n').rpartition("\n")
        if not _FOOTER.match(line):
            text = rest
            break
        rest = f"{before}\n"
    yield text, True


def _read(paragraphs: Iterator[tuple[str, bool]], head: Head, names: list[str]) -> Variables:
    series, singles, is_long = _series_and_singles(head, names)
    unnamed = [] if head.header else series.get("", [])
    leading = unnamed[: _LEADING_COLUMNS if len(unnamed) > 6 else len(unnamed) > 2]
    uses = _uses(head.kinds, series, singles)
    for at in leading:
        uses[at] |= _NUMBER  # a time needs more digits than a sample has
    samples, others, skipped = _parse(paragraphs, head, uses)
    places = np.cumsum(np.frombuffer(uses, np.uint8) & _SAMPLE) - 1

    def matrix(of: list[int]) -> Array:
        in_order = (np.diff(places[of]) == 1).all()
        return samples[:, slice(places[of[0]], places[of[-1]] + 1) if in_order else places[of]]

    arrays, why = {name: others[at] for name, at in singles.items()}, dict[str, str]()
    roles: dict[str, int] = {}
    if not head.header:
        apart = {at: others[at] for name, at in singles.items() if name.startswith("column ")}
        roles, count = _by_trend(apart, None, why), len(why)
        subcarrier = matrix(unnamed[-2:-1] or unnamed)[:, 0].real if unnamed else None
        before = takewhile(
            lambda at: not starts_a_row(matrix(unnamed[unnamed.index(at) :])), leading
        )
        roles = _by_trend({at: others[at] for at in before}, subcarrier, why) | roles
        del unnamed[: len(why) - count]
    # A time keeps its column's number, for the option that gives its unit.
    found = {n.replace("time", f"time in column {at + 1}"): others[at] for n, at in roles.items()}
    arrays = found | arrays
    arrays |= {name or "columns": matrix(each) for name, each in series.items()}
    if is_long:
        arrays = _by_packet(arrays, list(series))
    by_packet = list(series) != [""] or any(map(role_of, arrays))
    first = min(chain(*series.values()), default=0) + 1
    stated = "".join(f"{role}={at + 1}," for role, at in roles.items() if role != "index")
    return Variables({**arrays}, by_packet, skipped, first, found_roles=stated, why=why)


def _series_and_singles(
    head: Head, names: list[str]
) -> tuple[dict[str, list[int]], dict[str, int], bool]:
    """The columns by name, and whether the table has a row for each subcarrier."""
    kinds, has_list = head.kinds, "l" in head.kinds
    usable = [
        n if kinds[at] in "ng " and not re.match("skip$|rssi|column ", n) else ""
        for at, n in enumerate(names)
    ]
    series = {} if has_list and not head.header else columns.families(usable)
    in_series = set(chain(*series.values()))
    singles = {n: at for at, n in enumerate(names) if at not in in_series and n not in ("", "skip")}
    if series or "l" in map(kinds.__getitem__, singles.values()):
        return series, singles, False
    free = {name: [at] for name, at in singles.items() if kinds[at] == "n" and not role_of(name)}
    if not free or "subcarrier" not in map(role_of, singles):
        _refuse_without_series(singles, [at + 1 for (at,) in free.values()])
    return free, {name: at for name, at in singles.items() if name not in free}, True


def _refuse_without_series(names: Iterable[str], free: list[int]) -> NoReturn:
    """Refuses a table without samples. `free` numbers its numeric columns without a role."""
    cause = f"is a table of {brief(names, 12)}, with no numbered series of columns"
    if len(free) < FEWEST_LIKELY_VALUES:
        raise InputError(f"holds no CSI: it {cause}")
    raise DoubtError(cause, Reading("if those are the CSI", columns=f"csi={free[0]}-{free[-1]}"))


def _uses(kinds: str, series: dict[str, list[int]], singles: dict[str, int]) -> bytearray:
    uses = bytearray(len(kinds))
    for at in chain(*series.values()):
        uses[at] = _SAMPLE
    for name, at in singles.items():
        is_text = kinds[at] in "tg" or role_of(name) in _NAMING
        uses[at] = _LIST if kinds[at] == "l" else _TEXT if is_text else _NUMBER
    return uses


def _by_trend(
    unnamed: dict[int, Array | Ragged], subcarrier: Array | None, why: dict[str, str]
) -> dict[str, int]:
    """Finds roles for unnamed columns. Before the samples, it stops at the first without one."""
    named: dict[str, int] = {}
    for at, column in unnamed.items():
        role = None
        if isinstance(column, np.ndarray) and column.dtype == float and np.isfinite(column).any():
            numbers = columns.UnnamedNumbers(column[np.isfinite(column)], subcarrier)
            role = _role(rules.UNNAMED_NUMBERS, numbers, at, why)
        if role:
            named.setdefault(role, at)
        elif subcarrier is not None:
            break
    return named


def _by_packet(arrays: dict[str, Array | Ragged], series: list[str]) -> dict[str, Array | Ragged]:
    """Joins a row for each subcarrier to packets, which start where the tone numbers restart."""
    rows = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    tones = rows.pop(next(name for name in rows if role_of(name) == "subcarrier"))
    starts = np.arange(len(tones))
    if tones.dtype.kind == "f":
        # In FFT order they fall in the middle of a packet, which starts at 0.
        is_start = tones == 0 if tones[0] == 0 else np.r_[True, np.diff(tones) <= 0]
        starts = np.flatnonzero(is_start)
    if 2 * len(starts) > len(tones):
        raise InputError("has a row for each subcarrier; sort its rows by time and then subcarrier")
    lengths = np.diff(np.r_[starts, len(tones)])
    return {
        name: divided(column.reshape(-1), lengths) if name in series else column[starts]
        for name, column in rows.items()
    }


def _parse(
    paragraphs: Iterator[tuple[str, bool]], head: Head, uses: bytearray
) -> tuple[Array, dict[int, Array | Ragged], Counter[str]]:
    """The samples, the other columns by number, and the counts of the rows that are left out."""
    mark = find_decimal_mark(head.body, head.separator)
    _refuse_odd_numbers(head, uses, mark)
    shape = head.separator, mark, bytes(uses), head.fewest_cells
    samples, numbers, texts, lists, skipped = [], [], list[str](), [], Counter[str]()
    is_complex, unread, rows, size = False, "", 0, 0
    for text, is_last in paragraphs:
        is_last = is_last or len(unread) > MAX_LINE_CHARACTERS
        while not (parsed := parse_table(unread + text, *shape, is_complex, is_last)):
            is_complex = True
        count, new_samples, new_numbers, new_texts, new_lists, damaged, wordy, unread = parsed
        kind = np.complex64 if is_complex else np.float32
        samples.append(new_samples.view(kind))
        numbers.append(new_numbers)
        texts += new_texts
        lists.append([(values.view(kind), lengths) for values, lengths in new_lists])
        skipped.update({"damaged rows": damaged, "log lines": wordy})
        rows += count
        size += len(samples[-1]) + len(new_numbers) + len(new_texts)
        size += sum(len(values) for values, _ in lists[-1])
        check_values((size,))
    if not rows:
        raise InputError("holds no whole row of numbers")
    kept: dict[int, Iterable[Array | Ragged]] = {
        _NUMBER: np.concatenate(numbers).reshape(rows, -1).T,
        _TEXT: np.array(texts, object).reshape(rows, -1).T,
        _LIST: (
            divided(*map(np.concatenate, zip(*parts, strict=True)))
            for parts in zip(*lists, strict=True)
        ),
    }
    others: dict[int, Array | Ragged] = {}
    for use, found in kept.items():
        others.update(zip(np.flatnonzero(np.array(uses) & use).tolist(), found, strict=True))
    return np.concatenate(samples).reshape(rows, -1), others, skipped


def _refuse_odd_numbers(head: Head, uses: bytearray, decimal_mark: str) -> None:
    """Refuses 1,234 and (5), which would otherwise be read as missing values or as text."""
    other_mark = "." if decimal_mark == "," else ","
    # Without a header, any column may be one of samples, unless those are in a list.
    names = head.header or ["" if "l" in head.kinds else "0"] * len(uses)
    is_numeric = [
        use & (_SAMPLE | _NUMBER) or name[-1:].isdigit() or role_of(name) in ("time", "rssi")
        for use, name in zip(uses, names, strict=True)
    ]
    for row in head.body:
        has_marks = "l" not in row.kinds and other_mark in "".join(row.cells)
        for found in re.finditer("[^l]" if has_marks else "[gt]", row.kinds[: len(uses)]):
            if is_numeric[found.start()]:
                refuse_thousands(cell := row.cells[found.start()], decimal_mark, grouped_too=True)
                if _ACCOUNTANTS_MINUS.fullmatch(cell):
                    raise InputError(f"holds {cell!r}; save negative numbers with a leading minus")
