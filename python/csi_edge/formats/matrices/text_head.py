"""The start of a table of packets: its separator, its header, and what its columns hold."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.matrices.axes import USUAL_WIDTHS
from csi_edge.formats.matrices.variables import role_of
from csi_edge.formats.source import HEAD_BYTES, with_plain_line_ends
from csi_edge.formats.tables import SEPARATORS, TableRow, column_name, find_separator, rows_of
from csi_edge.formats.times import parse_time

FEWEST_LIKELY_VALUES = 12  # a robot's log of time and joints has fewer

_HEAD_ROWS = 16, 400  # most tables start at once, but a board prints its boot log first
_SAMPLE_CELLS = 64
_MOST_TITLES, _MOST_QUOTED_ROWS = 4, 24
_PAGE = 4096  # characters
_ROW = re.compile(rf"(\D*+\d++){{{FEWEST_LIKELY_VALUES}}}")
_WORD = re.compile(r"[^\W\d_]{3}")
_WITHOUT_NUMBERS = str.maketrans("", "", f"0123456789.-: {SEPARATORS}")
_BOOT_MESSAGE = re.compile(r"[IWE] \(\d+\) ")
# What an ESP32 prints at each start: its ROM's lines, its log and its header.
_BOARDS_LINE = re.compile(rf"^(ets |mode:)|[: ]0x[0-9a-f]|{_BOOT_MESSAGE.pattern}|local_timestamp")
_TEXT_BEFORE_SAMPLES = re.compile(rf"t(n{{{FEWEST_LIKELY_VALUES},}})")
_LAST_NUMBER = re.compile(r"((?:[ :=\[,;|]|->){1,4})-?\d+(?:\.\d+)?$")
_ODD_SPACE = re.compile("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]")
_NUMPY_SCALAR = re.compile(r"np\.(?:u?int|float|complex)\d+\(")  # as NumPy 2 prints one in a list


@dataclass(frozen=True)
class Head:
    separator: str
    header: tuple[str, ...]  # as wide as `kinds`; empty where there is none
    kinds: str  # what most rows hold in each column
    body: list[TableRow]  # the first rows of data
    fewest_cells: int


def is_table(text: str, likely_csi: bool = False) -> bool:
    """Whether the start of a file holds rows of numbers, or even enough for CSI."""
    if not (head := find_head(whole_lines(text))):
        return False
    is_long = "subcarrier" in map(role_of, head.header[:FEWEST_LIKELY_VALUES])
    return not likely_csi or is_long or max(map(_count, head.body)) >= FEWEST_LIKELY_VALUES


def only_quotes_rows(text: str) -> bool:
    """Whether the start of a file shows a report: a few rows of numbers among prose."""
    is_long = len(text) > HEAD_BYTES // 2
    if is_long and len(text[:_PAGE].translate(_WITHOUT_NUMBERS)) < _PAGE // 8:
        return False
    kinds = "".join(map(_kind_of_line, text[:HEAD_BYTES].splitlines()))
    rows, words = kinds.count("r"), kinds.count("w")
    if not (rows and words) or len(_BOOT_MESSAGE.findall(text, 0, HEAD_BYTES)) > words:
        return False
    if is_long:  # a sketch may print some lines of words for each packet
        return rows <= _MOST_QUOTED_ROWS and words > 10 * rows
    is_prose = words > _MOST_TITLES or kinds[0] == kinds[-1] == "w"
    return is_prose and (rows <= min(3 * words, _MOST_QUOTED_ROWS) or 2 * rows < words)


def _kind_of_line(line: str) -> str:
    """r for a row of numbers, w for words, and nothing for any other."""
    if _ROW.match(line):
        return "r"
    return "w" if _WORD.search(line) and not _BOARDS_LINE.search(line) else ""


def divider_of_first_sample(head: Head) -> Callable[[str], str] | None:
    """A function that parts the first sample from other text in its cell, if the rows need that:
    CSI:3,4 or 12:30:01.5 -> 3,4 or -60,3;4."""
    found = _TEXT_BEFORE_SAMPLES.search(head.kinds)
    if head.header or not found or len(found[1]) in USUAL_WIDTHS:
        return None
    cells = [row.cells[found.start()] for row in head.body if row.kinds.startswith(head.kinds)]
    marks = {match and match[1] for match in map(_LAST_NUMBER.search, cells)}
    if len(marks) != 1 or not (mark := marks.pop()) or parse_time(cells[0]):
        return None
    if mark in SEPARATORS:
        return lambda text: text.replace(mark, head.separator)
    marked = re.compile(r"(?<!\d)" * (mark == ":") + rf"{re.escape(mark)}(?=-?\d)|\](?=\W*$)", re.M)
    return partial(marked.sub, head.separator)


def refuse_a_report(text: str) -> None:
    if only_quotes_rows(text):
        raise InputError(
            "holds no CSI: it is a text that quotes a few rows of numbers; to read those, delete "
            "its other lines"
        )


def plain(text: str) -> str:
    if "(" in text and "np." in text:  # the search for one character is far quicker
        text = _NUMPY_SCALAR.sub("(", text)
    return text if text.isascii() else _ODD_SPACE.sub(" ", text.replace("\N{MINUS SIGN}", "-"))


def whole_lines(text: str) -> str:
    text = with_plain_line_ends(text)
    may_be_cut = len(text) > HEAD_BYTES // 4 and text.count("\n") > 1
    return plain(text[: text.rfind("\n") + 1] if may_be_cut else text)


def _count(row: TableRow) -> float:
    """How many numbers a row of data holds; 0 for a row of words."""
    kinds = row.kinds
    if "l" in kinds and (len(kinds) > 1 or row.cells[0].startswith("[")):
        listed = row.cells[kinds.index("l")]
        # A list counts a little less, so its own separator wins if that divides the whole row.
        return (listed.count(",") or len(listed.split()) - 1) + kinds.count("n") - 0.5
    numbers = kinds.count("n") + kinds.count("g") / 2
    return numbers if numbers >= 2 and numbers >= kinds.count("t") else 0


def _fitness(rows: list[TableRow]) -> float:
    counts = sorted(_count(row) - row.kinds.count("t") / 1000 for row in rows[-5:])
    return counts[len(counts) // 2] if len(rows) > 8 else max(counts, default=0)


@lru_cache(maxsize=2)  # recognising, sniffing and reading a file all start here
def find_head(text: str) -> Head | None:
    rows, separator = _first_rows(text)
    if not (data := [row for row in rows if _count(row) and not row.quote_is_open]):
        return None
    width = _commonest(len(row.kinds.rstrip()) for row in data)
    if not (data := _without_titles(data, width)):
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
    return Head(separator, header, kinds, data, min(cells, width))


def _first_rows(text: str) -> tuple[list[TableRow], str]:
    rows, separator = [], None
    for most in _HEAD_ROWS:
        if separator := find_separator(text, _fitness, most):
            rows = rows_of(text, separator, most)
            wide = sum(_count(row) >= FEWEST_LIKELY_VALUES for row in rows)
            if len(rows) < most or 2 * wide > most:
                break
    return (rows, separator) if separator else ([], "")


def _without_titles(data: list[TableRow], width: int) -> list[TableRow]:
    """A boot log, a title or a header may hold a few numbers too."""
    usual = sorted(map(_count, data))[len(data) // 2]
    data = [row for row in data if 2 * _count(row) > usual and 2 * len(row.kinds.rstrip()) > width]
    is_headed = len(data) > 1 and _numbers_columns(data[0]) and not _numbers_columns(data[1])
    return data[is_headed:]


def _commonest(sizes: Iterable[int]) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size))


def _column_kind(kinds: tuple[str, ...]) -> str:
    return next(kind for kind in "lngt " if kind in kinds)


def _numbers_columns(row: TableRow) -> bool:
    """Whether a row of numbers is a header, such as 0, 1, 2 or most of the tone numbers."""
    first = zip(row.cells[:_SAMPLE_CELLS], row.kinds, strict=False)
    numbers = [cell for cell, kind in first if kind == "n"]
    if len(numbers) < 2 or not all(re.fullmatch(r"-?\d{1,6}(\.0+)?", cell) for cell in numbers):
        return False
    return bool(np.mean(np.diff(list(map(float, numbers))) == 1) >= 0.75)


def _find_header(above: list[TableRow], body: list[TableRow], width: int) -> tuple[str, ...]:
    """The most varied row above the data that is about as wide. Others hold units or groups."""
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
