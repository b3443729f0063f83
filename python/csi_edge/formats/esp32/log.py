"""The CSV rows of ESP32-CSI-Tool and esp-csi, with the noise of the serial line between rows."""

import binascii
import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge._packets import Esp32Rows, parse_integers, row_traits
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.esp32.layouts import RowTrait, centred_layout, find_layout, tones
from csi_edge.formats.limits import MAX_SUBCARRIERS
from csi_edge.formats.source import HEAD_BYTES, with_plain_line_ends
from csi_edge.formats.subcarriers import encode_chanspec
from csi_edge.formats.tables import SEPARATORS, column_name
from csi_edge.formats.values import rssi_column

_RADIO = (
    "rssi rate sig_mode mcs bandwidth smoothing not_sounding aggregation stbc fec_coding sgi "
    "noise_floor ampdu_cnt channel secondary_channel local_timestamp ant sig_len rx_state"
)
_KNOWN_HEADERS = (
    f"type role mac {_RADIO} real_time_set real_timestamp len data",
    f"type seq mac {_RADIO} len first_word data",
    "type seq mac rssi rate noise_floor fft_gain agc_gain channel local_timestamp sig_len rx_state "
    "len first_word data",
    f"type seq timestamp target_seq target mac {_RADIO} len first_word data",
    f"type seq timestamp target_seq target mac {_RADIO} agc_gain fft_gain len first_word data",
)
FIRMWARE_NAMES = frozenset(" ".join(_KNOWN_HEADERS).split()) | {"id", "csi_data"}
_ALIASES = {
    "cwb": "bandwidth",
    "channel_primary": "channel",
    "channel_secondary": "secondary_channel",
    "csi_data": "data",
}
# The list lengths that chips produce. Firmware may print fewer values than `len` announces, so
# only a count that matches neither means that the serial line lost some.
_KNOWN_COUNTS = {104, 106, 114, 128, 228, 234, 256, 376, 380, 384, 468, 490, 512, 612}
_MARK = re.compile(r'CSI_DATA"? ?([,;\t|])', re.IGNORECASE)
_PREFIX = re.compile(
    r"[^,;|]*(?=CSI_DATA,)|[^,;\t|]*(?=CSI_DATA)"
)  # a terminal's time stamp or colour code
_MAC = re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}")
_BARE_LIST = re.compile(r'((?<=")-?\d+(?:[ ,]+-?\d+){11,} ?(?=")|-?\b\d+(?: +-?\d+){11,})')
_TOOL = "ESP32-CSI-Tool"
_PHASES = "rows of phases in whole radians (build the firmware with CSI_RAW)"
_LONGEST_HEADER = 2000
_ROWS_SAMPLED, _MOST_FORMS, _FEWEST_VALUES = 24, 256, 12
_LONGEST_ROW = 1 << 16
_CLOCK_PERIOD_US = 1 << 32
_ABSENT = -1  # the index of an empty cell that every row is given

_Form = tuple[str, int, str]  # the firmware, the count of a row's values, and its `len`
# From a cell of each row and the board's own times, the rows' times.
_Timer = Callable[[Sequence[str], NDArray[np.int64] | None], NDArray[np.int64]]


class _Values(IntEnum):
    PAIRS = auto()  # imaginary part, real part
    BYTES = auto()  # such pairs, which early ESP32-CSI-Tool prints without their sign
    REAL_FIRST = auto()
    TWELVE_BIT_PAIRS = auto()  # two bytes for each part, the low one first
    AMPLITUDES = auto()
    PHASES = auto()


ENCODINGS = {
    "imag-real": _Values.PAIRS,
    "real-imag": _Values.REAL_FIRST,
    "amplitude": _Values.AMPLITUDES,
}


class _RowColumns(NamedTuple):
    header: str
    names: tuple[str, ...]
    centred: bool  # the form of the C5 and C6
    data: int
    rssi: int
    time: int
    describing: tuple[int, ...]  # the cells that `_kind` takes


class _RowKind(NamedTuple):
    header: str
    transmitter: str
    values: _Values
    width: int
    layout: str | None
    chanspec: int | None


class Row(NamedTuple):
    names: tuple[str, ...]  # empty for a cell that no header names
    cells: Sequence[str]


class RowDecoder:
    """Give it one board's output with `feed`, in pieces of any size, and collect with `take`."""

    def __init__(self, receiver: str = "", source: str = "live", values: str | None = None) -> None:
        """`values` is one of ENCODINGS, where the user states it."""
        self._receiver, self._source = receiver, source
        self._text = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self.refusal: str | None = ""  # what was wrong with the last row, while none was sound
        self._header: _RowColumns | None = None
        self._separator = ","
        self._rows = Esp32Rows()
        self._numbers: dict[_RowKind, int] = {}  # of the streams in `_rows`
        self._skipped: Counter[str] = Counter()
        self._stated = ENCODINGS.get(values or "")
        # What the rows of each firmware and length look like. See `_encoding`.
        self._votes: dict[_Form, Counter[_Values]] = defaultdict(Counter)
        self._settled: set[_Form] = set()
        self._sampled: list[Row] | None = None
        self._noted = _ABSENT
        self._noted_times: _Timer | None = None

    def settle(self, start: str) -> list[Row]:
        """Decide from the start of a file how all its rows are encoded. Returns some of them."""
        lines = with_plain_line_ends(start).split("\n")
        lines = lines[: -1 if len(start) > HEAD_BYTES // 4 else None]
        step = len(lines) // _ROWS_SAMPLED + 1
        probe = RowDecoder()
        probe._stated, probe._sampled = self._stated, []
        for number, line in enumerate(lines):
            if not number % step or (not line.startswith("CSI_DATA") and "rssi" in line.lower()):
                probe._add(line)
        self._votes, self._settled = probe._votes, set(probe._votes)
        return probe._sampled

    def take_times_from(self, cell: int, parse: _Timer) -> None:
        """Takes the packets' times from this cell of each row, and not from the board."""
        self._noted, self._noted_times = cell, parse

    @property
    def reboots(self) -> int:
        """How often the board's clock has started again. The streams' times carry on."""
        return self._rows.reboots

    def feed(self, received: bytes) -> None:
        text = self._unfinished + self._text.decode(received).replace("\r", "\n")
        lines, newline, self._unfinished = text.rpartition("\n")
        self.feed_lines(lines + newline)
        if len(self._unfinished) > _LONGEST_ROW:  # noise, as at a wrong baud rate
            self.end()

    def end(self) -> None:
        """The port has closed, so an unfinished line will not go on."""
        self.feed_lines(self._unfinished)
        self._unfinished = ""

    def feed_lines(self, text: str) -> None:
        """Decodes plain rows in C++, which hands each new kind of line back to `_add`."""
        self._rows.feed(text, self._add)

    def take(self) -> Capture:
        """Everything since the last call. Torn rows are `skipped["damaged rows"]`."""
        kinds, streams = list(self._numbers), []
        for number, pairs, times_us, rssi, notes in self._rows.take():
            time_ns = None if times_us is None or len(times_us) < len(pairs) else times_us * 1000
            if self._noted_times:
                cells = notes.decode(errors="replace").split("\n")[:-1]
                time_ns = self._noted_times(cells, time_ns)
            streams.append(_stream(self._receiver, kinds[number], pairs, time_ns, rssi))
        skipped = dict(self._skipped)
        self._numbers.clear()
        self._skipped.clear()
        return Capture(self._source, "esp32", tuple(streams), skipped)

    def _add(self, line: str) -> None:
        if line.count("CSI_DATA") > 1:  # a row that loses its end runs into the next one
            first, *others = re.split("(?=CSI_DATA)", line)
            for row in (first + others[0], *others[1:]):
                self._add(row)
            return
        prefix = ""
        if (mark := _MARK.search(line)) and mark.start() and (found := _PREFIX.match(line)):
            prefix, line = found[0].strip("[]->: \t"), line[found.end() :]
            mark = _MARK.search(line)
        try:
            self._add_row(line, mark, prefix)
        except (ValueError, IndexError, OverflowError) as error:
            if mark and self.refusal is not None:
                self.refusal = f"in the last of them: {error!s:.200}"
            self._add_other(line, damaged=bool(mark or re.search(r"\d ?\]", line)))

    def _add_other(self, line: str, damaged: bool) -> None:
        cells = re.split(f"[{SEPARATORS}]", line[:_LONGEST_HEADER])
        if header := _find_columns([column_name(cell.strip('" \n')) for cell in cells]):
            self._header, self._separator = header, max(SEPARATORS, key=line.count)
            self._rows.forget()
        elif line.strip(' ,;\t|"\n'):
            self._skipped["damaged rows" if damaged else "log lines"] += 1

    def _add_row(self, line: str, mark: re.Match[str] | None, prefix: str) -> None:
        separator = mark[1] if mark else self._separator
        if "[" not in line:
            line = _BARE_LIST.sub(r"[\1]", line, 1)
        before, bracket, rest = line.partition("[")
        listed, closed, after = rest.partition("]")
        list_at = (before if bracket else line.rstrip(f"{separator} \n")).count(separator)
        cells = every = f"{before}{after}{separator}".replace('"', "").split(separator)
        columns, type_at = self._header, 0
        if columns is None or columns.data != list_at:
            if mark is None:
                raise ValueError("no row")
            type_at = line.count(separator, 0, mark.start())
            columns, cells = _columns_by_list_place().get(list_at - type_at), cells[type_at:]
            if columns is None:
                raise ValueError(
                    "the columns are of no known firmware; add a header row with mac, rssi and data"
                )

        samples = parse_integers(listed) if closed else _from_base64(cells[columns.data])
        rssi = float(cells[columns.rssi])
        if not samples:
            raise ValueError("the list is cut, or holds something other than whole numbers")
        if not -256 < rssi < 256:
            raise ValueError(f"the RSSI is {rssi:g}")
        described = tuple(cells[index] for index in columns.describing)
        count, traits = len(samples) // 2, row_traits(samples)
        values = self._encoding((columns.header, count, described[1]), traits)
        kind = _kind(columns, count, traits, described, values)
        if kind.values is _Values.PHASES:
            self._skipped[_PHASES] += 1
            return
        timed = columns.time != _ABSENT
        time_us = int(float(cells[columns.time])) % _CLOCK_PERIOD_US if timed else None
        number = self._numbers.setdefault(kind, len(self._numbers))
        every = [*every[:-1], prefix]
        note = None if self._noted == _ABSENT else "".join(every[self._noted :][:1]).strip()
        self._rows.add(number, samples, rssi, time_us, note)
        self.refusal = None
        if self._sampled is not None:
            names = (*[""] * type_at, *columns.names, *[""] * len(every))
            self._sampled.append(Row(names[: len(every)], every))
        elif mark and not mark.start():
            self._rows.learn(line, number, separator, *columns[3:], self._noted)

    def _encoding(self, form: _Form, traits: int) -> _Values:
        """Whether a firmware prints I/Q pairs or amplitudes, by a vote of its rows.

        One row cannot tell, since its pairs may all be positive. Amplitudes are never negative, so
        a tenth of the rows are enough to decide for pairs.
        """
        header, count, length = form
        if self._stated:
            is_bytes = self._stated is _Values.PAIRS and header == _TOOL
            return _Values.BYTES if is_bytes else self._stated
        looks = _looks(header, count, int(float(length)) if length else None, traits)
        if form not in self._votes and len(self._votes) >= _MOST_FORMS:  # as on a noisy line
            return looks
        votes = self._votes[form]
        votes[looks] += form not in self._settled
        if 10 * votes[_Values.BYTES] >= votes.total():
            return _Values.BYTES
        return votes.most_common(1)[0][0]


def _stream(
    receiver: str,
    kind: _RowKind,
    pairs: NDArray[np.complex64],
    time_ns: NDArray[np.int64] | None,
    rssi: NDArray[np.float32],
) -> Stream:
    csi = _decoded(pairs, kind.values)
    return Stream(
        csi=csi,
        tones=tones(kind.layout, csi.shape[1]),
        time_ns=time_ns,
        rssi=rssi_column(rssi),
        receiver=receiver,
        transmitter=kind.transmitter,
        chip="esp32",
        header=kind.header,
        chanspec=kind.chanspec,
        has_phase=kind.values is not _Values.AMPLITUDES,
        layout=kind.layout,
    )


def _decoded(pairs: NDArray[np.complex64], values: _Values) -> NDArray[np.complex64]:
    """`pairs` has every second printed value as a real part, and the one before as imaginary."""
    if values is _Values.PAIRS:
        return pairs
    if values is _Values.REAL_FIRST:
        return np.asarray(1j * pairs.conj(), np.complex64)
    if values is _Values.BYTES and pairs.view(np.float32).max() < 128:
        return pairs
    printed = np.stack([pairs.imag, pairs.real], axis=-1).reshape(len(pairs), -1).astype(np.int16)
    if values is _Values.AMPLITUDES:
        return printed.astype(np.complex64)
    parts: NDArray[np.signedinteger[Any]] = printed.astype(np.int8)
    if values is _Values.TWELVE_BIT_PAIRS:
        parts = parts.view("<i2")[:, :-1] << 4 >> 4  # the last word is spare
    return np.asarray(parts[:, 1::2] + 1j * parts[:, ::2], np.complex64)


def _find_columns(names: list[str]) -> _RowColumns | None:
    index = {_ALIASES.get(name, name): at for at, name in enumerate(names)}
    if not {"mac", "rssi", "data"} <= index.keys():
        return None
    describing = ("mac", "len", "channel", "bandwidth", "secondary_channel")
    return _RowColumns(
        _TOOL if "role" in index else "esp-csi",
        tuple(names),
        "fft_gain" in index and "secondary_channel" not in index,
        index["data"],
        index["rssi"],
        index.get("local_timestamp", _ABSENT),
        tuple(index.get(name, _ABSENT) for name in describing),
    )


@cache
def _columns_by_list_place() -> dict[int, _RowColumns | None]:
    return {len(names) - 1: _find_columns(names) for names in map(str.split, _KNOWN_HEADERS)}


@lru_cache(maxsize=1024)
def _kind(
    columns: _RowColumns, count: int, traits: int, cells: tuple[str, ...], values: _Values
) -> _RowKind:
    mac = cells[0].strip().lower()
    length, channel, bandwidth, secondary = (
        int(float(cell)) if cell else None for cell in cells[1:]
    )
    if not _MAC.fullmatch(mac) or not 0 <= (channel or 0) < 200:
        raise ValueError("an impossible address or channel")
    printed = 2 * count if values in (_Values.AMPLITUDES, _Values.PHASES) else count
    if count % 2 or count < _FEWEST_VALUES:
        raise ValueError(f"a list of {count} values is too short, or is odd and so no I/Q pairs")
    if printed > 2 * MAX_SUBCARRIERS or printed not in (*_KNOWN_COUNTS, length):
        raise ValueError(f"the list has {count} values, but `len` is {length}")
    width = count // 4 if values is _Values.TWELVE_BIT_PAIRS else printed // 2
    layout = None if secondary is None else find_layout(width, bandwidth == 1, secondary)
    layout = layout or centred_layout(width, traits, columns.centred)
    chanspec = None
    if channel and secondary in (1, 2):
        chanspec = encode_chanspec(channel, 40, place=secondary - 1)
    elif channel:
        chanspec = encode_chanspec(channel, 40 if "40" in (layout or "") else 20)
    return _RowKind(columns.header, mac, values, width, layout, chanspec)


def _looks(header: str, count: int, length: int | None, traits: int) -> _Values:
    """The encoding that a single row suggests."""
    if header != _TOOL:
        return _Values.TWELVE_BIT_PAIRS if traits & RowTrait.TWELVE_BIT_WORDS else _Values.PAIRS
    signed = traits & RowTrait.NEGATIVE
    # These counts suggest one amplitude or phase for each tone. But 128 values under a `len` of 256
    # may also be the legacy field's I/Q pairs, which have both signs and are larger than pi.
    if count == 64 or 2 * count == length:
        if signed and not traits & RowTrait.PAST_RADIANS:
            return _Values.PHASES
        if traits & RowTrait.PAST_RADIANS and not (signed or traits & RowTrait.PAST_AMPLITUDES):
            return _Values.AMPLITUDES
    return _Values.BYTES


def _from_base64(text: str) -> bytes:
    values = np.frombuffer(binascii.a2b_base64(text.strip(), strict_mode=True), np.int8)
    return values.astype(np.int16).tobytes()
