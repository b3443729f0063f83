"""The CSV logs of ESP32-CSI-Tool and esp-csi, with the noise of the serial line between rows."""

import binascii
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge._packets import Esp32Rows, parse_integers
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.esp32.layouts import find_layout, tones
from csi_edge.formats.limits import MAX_SUBCARRIERS
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import HEAD_BYTES, Source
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
_ALIASES = {
    "cwb": "bandwidth",
    "channel_primary": "channel",
    "channel_secondary": "secondary_channel",
    "csi_data": "data",
}
# The list lengths that chips produce. Firmware may print fewer values than `len` announces, so
# only a count that matches neither means that the serial line lost some.
_KNOWN_COUNTS = {104, 106, 114, 128, 228, 234, 256, 376, 380, 384, 468, 490, 612}
_MARK = re.compile(r'CSI_DATA"? ?([,;\t|])', re.IGNORECASE)
_PREFIX = re.compile(r"^[^,;\t|]*(?=CSI_DATA)")  # a terminal's time stamp or colour code
_MAC = re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}")
_LONGEST_HEADER = 2000
_CLOCK_PERIOD_US = 1 << 32
_ABSENT = -1  # the index of an empty cell that every row is given


class _Columns(NamedTuple):
    header: str
    data: int
    rssi: int
    time: int
    describing: tuple[int, ...]  # the cells that `_kind` takes


class _Kind(NamedTuple):
    header: str
    transmitter: str
    width: int
    layout: str | None
    chanspec: int | None


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    parser, size = _Parser(), 0
    for text in source.paragraphs(int(min(chunk_bytes, HEAD_BYTES))):
        parser.feed(text)
        if (size := size + len(text)) >= chunk_bytes:
            size = 0
            yield Capture(source.name, "", *parser.take())
    problems = ("is cut short; the rows before that are kept",) if source.cut else ()
    yield Capture(source.name, "", *parser.take(), problems=problems)


class _Parser:
    def __init__(self) -> None:
        self._header: _Columns | None = None
        self._separator = ","
        self._by_position = {len(h.split()) - 1: _find_columns(h.split()) for h in _KNOWN_HEADERS}
        self._rows = Esp32Rows()
        self._numbers: dict[_Kind, int] = {}  # of the streams in `_rows`
        self._skipped: Counter[str] = Counter()

    def feed(self, text: str) -> None:
        """`_add` sees the first row of each kind, and all that is not written plainly."""
        self._rows.feed(text, self._add)

    def _add(self, line: str) -> None:
        if line.count("CSI_DATA") > 1:  # a row that loses its end runs into the next one
            first, *others = re.split("(?=CSI_DATA)", line)
            for row in (first + others[0], *others[1:]):
                self._add(row)
            return
        if (mark := _MARK.search(line)) and mark.start():
            line = _PREFIX.sub("", line)
            mark = _MARK.search(line)
        try:
            self._add_row(line, mark)
        except (ValueError, IndexError, OverflowError):
            self._add_other(line, damaged=bool(mark or re.search(r"\d ?\]", line)))

    def take(self) -> tuple[tuple[Stream, ...], dict[str, int]]:
        kinds = list(self._numbers)
        streams = tuple(_stream(kinds[taken[0]], *taken[1:]) for taken in self._rows.take())
        skipped = dict(self._skipped)
        self._numbers.clear()
        self._skipped.clear()
        return streams, skipped

    def _add_other(self, line: str, damaged: bool) -> None:
        cells = re.split(f"[{SEPARATORS}]", line[:_LONGEST_HEADER])
        if header := _find_columns([column_name(cell.strip('" \n')) for cell in cells]):
            self._header, self._separator = header, max(SEPARATORS, key=line.count)
            self._rows.forget()
        elif line.strip(' ,;\t|"\n'):
            self._skipped["damaged rows" if damaged else "log lines"] += 1

    def _add_row(self, line: str, mark: re.Match[str] | None) -> None:
        separator = mark[1] if mark else self._separator
        before, bracket, rest = line.partition("[")
        listed, closed, after = rest.partition("]")
        list_at = (before if bracket else line.rstrip(f"{separator} \n")).count(separator)
        cells = f"{before}{after}{separator}".replace('"', "").split(separator)
        columns = self._header
        if columns is None or columns.data != list_at:
            if mark is None:
                raise ValueError("no row")
            type_at = line.count(separator, 0, mark.start())
            columns, cells = self._by_position.get(list_at - type_at), cells[type_at:]
            if columns is None:
                raise ValueError("unknown columns")

        samples = parse_integers(listed) if closed else _from_base64(cells[columns.data])
        rssi = float(cells[columns.rssi])
        if not samples or not -256 < rssi < 256:
            raise ValueError("no samples, or an impossible RSSI")
        kind = _kind(columns.header, len(samples) // 2, tuple(cells[i] for i in columns.describing))
        timed = columns.time != _ABSENT
        time_us = int(float(cells[columns.time])) % _CLOCK_PERIOD_US if timed else None
        number = self._numbers.setdefault(kind, len(self._numbers))
        self._rows.add(number, samples, rssi, time_us)
        if mark and not mark.start():
            self._rows.learn(line, number, separator, *columns[1:])


def _stream(
    kind: _Kind,
    csi: NDArray[np.complex64],
    times_us: NDArray[np.int64] | None,
    rssi: NDArray[np.float32],
) -> Stream:
    return Stream(
        csi=csi,
        tones=tones(kind.layout, kind.width),
        time_ns=None if times_us is None or len(times_us) < len(csi) else times_us * 1000,
        rssi=rssi_column(rssi),
        transmitter=kind.transmitter,
        chip="esp32",
        header=kind.header,
        chanspec=kind.chanspec,
        layout=kind.layout,
    )


def _find_columns(names: list[str]) -> _Columns | None:
    index = {_ALIASES.get(name, name): at for at, name in enumerate(names)}
    if not {"mac", "rssi", "data"} <= index.keys():
        return None
    describing = ("mac", "len", "channel", "bandwidth", "secondary_channel")
    return _Columns(
        "ESP32-CSI-Tool" if "role" in index else "esp-csi",
        index["data"],
        index["rssi"],
        index.get("local_timestamp", _ABSENT),
        tuple(index.get(name, _ABSENT) for name in describing),
    )


@lru_cache(maxsize=1024)
def _kind(header: str, count: int, cells: tuple[str, ...]) -> _Kind:
    mac = cells[0].strip().lower()
    length, channel, bandwidth, secondary = (
        int(float(cell)) if cell else None for cell in cells[1:]
    )
    if count % 2 or count > 2 * MAX_SUBCARRIERS or (count not in _KNOWN_COUNTS and count != length):
        raise ValueError("values were lost")
    if not _MAC.fullmatch(mac) or not 0 <= (channel or 0) < 200:
        raise ValueError("an impossible address or channel")
    layout = None if secondary is None else find_layout(count // 2, bandwidth == 1, secondary)
    return _Kind(
        header, mac, count // 2, layout, _chanspec(channel, secondary) if channel else None
    )


def _chanspec(channel: int, secondary: int | None) -> int:
    band = 0xC000 if channel > 14 else 0
    if secondary == 1:
        return band | 0x1800 | channel + 2
    if secondary == 2 and channel > 2:
        return band | 0x1900 | channel - 2
    return band | 0x1000 | channel


def _from_base64(text: str) -> bytes:
    values = np.frombuffer(binascii.a2b_base64(text.strip(), strict_mode=True), np.int8)
    return values.astype(np.int16).tobytes()
