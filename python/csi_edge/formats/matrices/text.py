"""A table of packets: one a row, in columns or as a list in one cell, or one row a subcarrier."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, takewhile
from typing import NoReturn, TypeVar

import numpy as np

from csi_edge._packets import parse_table
from csi_edge.errors import InputError, brief
from csi_edge.formats.advice import DoubtError, Reading
from csi_edge.formats.limits import MAX_LINE_CHARACTERS, MAX_TABLE_COLUMNS, check_values
from csi_edge.formats.matrices import columns, rules
from csi_edge.formats.matrices.programs import Header, Known
from csi_edge.formats.matrices.variables import Array, Ragged, Variables, divided, role_of
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.questions import Question
from csi_edge.formats.source import HEAD_BYTES, Source
from csi_edge.formats.tables import (
    TableRow,
    column_name,
    find_decimal_mark,
    find_separator,
    refuse_thousands,
    rows_of,
)

T = TypeVar("T")

_SAMPLE, _NUMBER, _TEXT, _LIST = 1, 2, 4, 8  # what to keep of a column; see csrc/formats/table.h
_PARAGRAPH_CHARACTERS = 1 << 18
_HEAD_ROWS = 16, 400  # most tables start at once, but a board prints its boot log first
_FEWEST_HEAD_LINES = 6
_SAMPLE_CELLS = 64
_MOST_FOOTERS = 4
_FEWEST_LIKELY_VALUES = 12  # a robot's log of time and joints has fewer
_FEWEST_NAMED_SAMPLES = 4
_LEADING_COLUMNS = 3  # without a header, these may be a count, a time and an RSSI
_FOOTER = re.compile(r"\W*(total|sum|mean|average)s?\b|```", re.IGNORECASE)
_ODD_SPACE = re.compile("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]")
_ACCOUNTANTS_MINUS = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-")
_NUMPY_SCALAR = re.compile(r"np\.(?:u?int|float|complex)\d+\(")  # as NumPy 2 prints one in a list
_MOST_TITLES, _MOST_QUOTED_ROWS = 4, 24
_SEVERAL_NUMBERS, _WORD = re.compile(r"(\D*+\d++){6}"), re.compile(r"[^\W\d_]{3}")
_NAMING = ("transmitter", "receiver", "label")  # 01 is not 1 in these


@dataclass(frozen=True)
class _Head:
    separator: str
    header: tuple[str, ...]  # as wide as `kinds`; empty where there is none
    kinds: str  # what most rows hold in each column
    body: list[TableRow]  # the first rows of data
    fewest_cells: int


def is_table(text: str, likely_csi: bool = False) -> bool:
    """Whether the start of a file holds rows of numbers, or even enough for CSI."""
    if not (head := _find_head(_whole_lines(text))):
        return False
    is_long = "subcarrier" in map(role_of, head.header[:_FEWEST_LIKELY_VALUES])
    return not likely_csi or is_long or max(map(_count, head.body)) >= _FEWEST_LIKELY_VALUES


def only_quotes_rows(text: str) -> bool:
    """Whether it is a report or a note: a few rows of numbers among lines of words."""
    if text.count("\n") > 4 * _MOST_QUOTED_ROWS:
        return False
    lines = text.splitlines()
    others = [line for line in lines if not _SEVERAL_NUMBERS.match(line)]
    rows, words = len(lines) - len(others), len(list(filter(_WORD.search, others)))
    return words > _MOST_TITLES and 0 < rows <= min(3 * words, _MOST_QUOTED_ROWS)


def may_hold_labels(text: str) -> bool:
    head = _find_head(_whole_lines(text))
    return head is not None and "label" in map(role_of, _names(head, {}))


def read_variables(source: Source, options: ReadOptions) -> Variables:
    paragraphs = map(_plain, source.paragraphs(_PARAGRAPH_CHARACTERS))
    start = next(paragraphs, "")
    while start.count("\n", 0, 1 << 24) < _FEWEST_HEAD_LINES and (more := next(paragraphs, "")):
        start += more
    is_wide = start.count("\n", 0, HEAD_BYTES) < _FEWEST_HEAD_LINES
    if not (head := _find_head(start if is_wide else _whole_lines(start[:HEAD_BYTES]))):
        raise InputError("holds no rows of numbers")
    if len(head.kinds) > MAX_TABLE_COLUMNS:
        raise InputError(f"is past the limit of {MAX_TABLE_COLUMNS:,} columns")
    if only_quotes_rows(start):
        raise InputError("holds no CSI: it is a text that quotes a few rows of numbers")
    why: dict[str, str] = {}
    header = Header(source.name, _names(head, why), options)
    names, signature = rules.PROGRAM_OF_TABLE.ask(header, why) or Known(header.names)
    names = columns.stated(names, options if options.columns else signature)
    body = start.split("\n", head.body[0].line - 1)[-1]
    variables = _read(_without_totals(chain([body], paragraphs)), head, names)
    variables.signature, variables.why = signature, why | variables.why
    return variables


def _plain(text: str) -> str:
    if "np." in text:
        text = _NUMPY_SCALAR.sub("(", text)
    return text if text.isascii() else _ODD_SPACE.sub(" ", text.replace("\N{MINUS SIGN}", "-"))


def _whole_lines(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    may_be_cut = len(text) > HEAD_BYTES // 4 and text.count("\n") > 1
    return _plain(text[: text.rfind("\n") + 1] if may_be_cut else text)


def _count(row: TableRow) -> float:
    """How many numbers a row of data holds; 0 for a row of words."""
    kinds = row.kinds
    if "l" in kinds and (len(kinds) > 1 or row.cells[0].startswith("[")):
        listed = row.cells[kinds.index("l")]
        # Less one, so that the list's own separator wins where it divides the whole row.
        return max(listed.count(","), len(listed.split()) - 1) + kinds.count("n") - 0.5
    numbers = kinds.count("n") + kinds.count("g") / 2
    return numbers if numbers >= 2 and numbers >= kinds.count("t") else 0


def _fitness(rows: list[TableRow]) -> float:
    counts = sorted(_count(row) - row.kinds.count("t") / 1000 for row in rows[-5:])
    return counts[len(counts) // 2] if len(rows) > 8 else max(counts, default=0)


@lru_cache(maxsize=2)  # recognising, sniffing and reading a file all start here
def _find_head(text: str) -> _Head | None:
    for most in _HEAD_ROWS:
        if separator := find_separator(text, _fitness, most):
            rows = rows_of(text, separator, most)
            wide = sum(_count(row) >= _FEWEST_LIKELY_VALUES for row in rows)
            if len(rows) < most or 2 * wide > most:
                break
    data = [row for row in rows if _count(row) and not row.quote_is_open] if separator else []
    if not separator or not data:
        return None
    width = _commonest(len(row.kinds.rstrip()) for row in data)
    # A boot log or a title may hold a few numbers too.
    usual = sorted(map(_count, data))[len(data) // 2]
    data = [row for row in data if 2 * _count(row) > usual and 2 * len(row.kinds.rstrip()) > width]
    if len(data) > 1 and _numbers_columns(data[0]) and not _numbers_columns(data[1]):
        del data[0]
    if not data:
        return None
    cells = _commonest(len(row.kinds) for row in data)
    body = [row for row in data if len(row.kinds) == cells]
    header = _find_header([row for row in rows if row.line < data[0].line], body, width)
    width = max(width, len(header))
    patterns = {row.kinds.ljust(width)[:width] for row in body}
    kinds = (
        "".join(map(_column_kind, zip(*patterns, strict=True)))
        if len(patterns) > 1
        else patterns.pop()
    )
    return _Head(separator, header, kinds, data, min(cells, width))


def _commonest(sizes: Iterable[int]) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size))


def _column_kind(kinds: tuple[str, ...]) -> str:
    return next(kind for kind in "lngt " if kind in kinds)


def _numbers_columns(row: TableRow) -> bool:
    """Columns may be headed 0, 1, 2 and so on, or by tone numbers with a few left out."""
    first = zip(row.cells[:_SAMPLE_CELLS], row.kinds, strict=False)
    numbers = [cell for cell, kind in first if kind == "n"]
    if len(numbers) < 2 or not all(re.fullmatch(r"-?\d{1,6}(\.0+)?", cell) for cell in numbers):
        return False
    return bool(np.mean(np.diff(list(map(float, numbers))) == 1) >= 0.75)


def _find_header(above: list[TableRow], body: list[TableRow], width: int) -> tuple[str, ...]:
    """Of the rows above the data that are as wide, the most varied: others hold units or groups."""
    headers = []
    for row in reversed(above):
        cells = row.cells[row.cells[0] == "#" : len(row.kinds.rstrip())]
        names = tuple(map(column_name, cells))
        missing = width - len(names)
        if sum(map(bool, names)) < 2 or "l" in row.kinds:
            continue
        if missing > 1 and any(map(role_of, names)) and re.search("csi|data|amp", names[-1]):
            headers.append((*names[:-1], *(f"{names[-1]}_{n}" for n in range(missing + 1))))
        elif missing == 1 and body[0].kinds[width - 1 : width] != "t" and width > 2:
            headers.append(("", *names))  # R leaves out its index's name
        elif missing == 1 and width > 2:
            headers.append((*names, ""))
        elif missing == 0 or (missing < 0 and 2 * width > len(names)):
            headers.append(names)
    return max(headers, key=lambda names: len(set(names)), default=())


def _names(head: _Head, why: dict[str, str]) -> list[str]:
    if head.header:
        return list(head.header)
    first, last = len(head.kinds) - len(head.kinds.lstrip()), len(head.kinds) - 1
    names = [f"{column}" if column >= first else "skip" for column in range(last + 1)]
    for column, kind in enumerate(head.kinds):
        if kind == "t":
            cells = [row.cells[column] for row in head.body if column < len(row.cells)]
            text = columns.UnnamedText(list(filter(None, cells)), column in (first, last))
            names[column] = _role(rules.UNNAMED_TEXT, text, column, why) or "skip"
        elif "l" in head.kinds:
            names[column] = f"column {column + 1}"
    return names


def _role(question: Question[T, str], evidence: T, column: int, why: dict[str, str]) -> str | None:
    if role := question.ask(evidence, why):
        why[f"column {column + 1}"] = why.pop(question.topic)
    return role


def _without_totals(paragraphs: Iterator[str]) -> Iterator[tuple[str, bool]]:
    """Each paragraph, and whether it is the last. That one loses a few rows of totals."""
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


def _read(paragraphs: Iterator[tuple[str, bool]], head: _Head, names: list[str]) -> Variables:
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
    if not head.header:
        beside_a_list = [at for name, at in singles.items() if name.startswith("column ")]
        subcarrier = matrix(unnamed[-2:-1] or unnamed)[:, 0].real if unnamed else None
        # Negative tone numbers would pass for an RSSI.
        before_tones = takewhile(
            lambda at: not columns.count_tone_numbers(matrix(unnamed[unnamed.index(at) :])), leading
        )
        found = _by_trend(
            {at: others[at] for at in (*beside_a_list, *before_tones)}, subcarrier, why
        )
        arrays = found | arrays
        del unnamed[: len(why)]
    if unnamed:
        rules.UNNAMED_SAMPLES.ask(columns.UnnamedSamples(matrix(unnamed), unnamed[0] + 1))
    arrays |= {name or "columns": matrix(each) for name, each in series.items()}
    if is_long:
        arrays = _by_packet(arrays, list(series))
    by_packet = list(series) != [""] or any(map(role_of, arrays))
    first = min(chain(*series.values()), default=0) + 1
    return Variables({**arrays}, by_packet, skipped, first, why=why)


def _series_and_singles(
    head: _Head, names: list[str]
) -> tuple[dict[str, list[int]], dict[str, int], bool]:
    """The columns by name, and whether the table has a row for each subcarrier."""
    kinds, has_list = head.kinds, "l" in head.kinds
    usable = [n if kinds[at] in "ng " and n != "skip" else "" for at, n in enumerate(names)]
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
    """`free` holds the numbers of the columns of numbers that have no role."""
    cause = f"is a table of {brief(names, 12)}, with no numbered series of columns"
    if len(free) < _FEWEST_NAMED_SAMPLES:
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
) -> dict[str, Array | Ragged]:
    """Those that have a role, under it. In front of samples, the first without one is a sample."""
    named: dict[str, Array | Ragged] = {}
    for at, column in unnamed.items():
        role = None
        if isinstance(column, np.ndarray) and column.dtype == float and np.isfinite(column).any():
            numbers = columns.UnnamedNumbers(column[np.isfinite(column)], subcarrier)
            role = _role(rules.UNNAMED_NUMBERS, numbers, at, why)
        if role:  # a time keeps its column's number, for the option that gives its unit
            named.setdefault(f"time in column {at + 1}" if role == "time" else role, column)
        elif subcarrier is not None:
            break
    return named


def _by_packet(arrays: dict[str, Array | Ragged], series: list[str]) -> dict[str, Array | Ragged]:
    """Of one row for each subcarrier. A packet starts where their numbers start again."""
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
    paragraphs: Iterator[tuple[str, bool]], head: _Head, uses: bytearray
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


def _refuse_odd_numbers(head: _Head, uses: bytearray, decimal_mark: str) -> None:
    """They would count as missing values, or turn a column of samples into one of text."""
    other_mark = "." if decimal_mark == "," else ","
    is_numeric = [
        use & (_SAMPLE | _NUMBER) or name[-1:].isdigit() or role_of(name) in ("time", "rssi")
        for use, name in zip(uses, head.header or "0" * len(uses), strict=True)
    ]
    for row in head.body:
        has_marks = "l" not in row.kinds and other_mark in "".join(row.cells)
        for found in re.finditer("[^l]" if has_marks else "[gt]", row.kinds[: len(uses)]):
            if is_numeric[found.start()]:
                refuse_thousands(cell := row.cells[found.start()], decimal_mark, grouped_too=True)
                if _ACCOUNTANTS_MINUS.fullmatch(cell):
                    raise InputError(f"holds {cell!r}; save negative numbers with a leading minus")
