"""The CSV logs of ESP32-CSI-Tool and esp-csi, with the noise of the serial line between rows."""

import binascii
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csi_edge._packets import parse_integers
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.esp32_layouts import find_layout, tones
from csi_edge.formats.limits import MAX_SUBCARRIERS
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source
from csi_edge.formats.tables import column_name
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
# The list lengths that chips produce. Firmware may print fewer values than `len` announces, so a
# count that matches neither means that the serial line lost some.
_KNOWN_COUNTS = {104, 106, 114, 128, 228, 234, 256, 376, 380, 384, 468, 490, 612}
_MARK = re.compile(r'CSI_DATA"? ?([,;\t|])', re.IGNORECASE)
_MAC = re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}")
_CLOCK_PERIOD_US = 1 << 32
_NEAR_WRAP_US = 1 << 28


class _Columns(NamedTuple):
    """Indices into a row's cells."""

    header: str
    mac: int
    rssi: int
    data: int
    local_timestamp: int | None
    len: int | None
    channel: int | None
    bandwidth: int | None
    secondary_channel: int | None

    @classmethod
    def named(cls, names: list[str]) -> "_Columns | None":
        index = {_ALIASES.get(name, name): at for at, name in enumerate(names)}
        if not {"mac", "rssi", "data"} <= index.keys():
            return None
        header = "ESP32-CSI-Tool" if "role" in index else "esp-csi"
        optional = (index.get(name) for name in cls._fields[4:])
        return cls(header, index["mac"], index["rssi"], index["data"], *optional)


class _Kind(NamedTuple):
    header: str
    transmitter: str
    width: int
    layout: str | None
    chanspec: int | None


_BY_CELL_COUNT = {len(text.split()): _Columns.named(text.split()) for text in _KNOWN_HEADERS}


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    parser, size = _Parser(), 0
    for line in source.lines():
        parser.add(line)
        if (size := size + len(line)) >= chunk_bytes:
            size = 0
            yield Capture(source.name, "", *parser.take())
    problems = ("is cut short; the rows before that are kept",) if source.cut else ()
    yield Capture(source.name, "", *parser.take(), problems=problems)


class _Parser:
    def __init__(self) -> None:
        self._header: _Columns | None = None
        self._rows: dict[_Kind, list[tuple[bytes, int | None, int]]] = defaultdict(list)
        self._skipped: Counter[str] = Counter()
        self._last_us = self._wrapped_us = 0

    def add(self, line: str) -> None:
        if not (mark := _MARK.search(line)):
            return self._add_other(line)
        # A row that loses its end runs into the next one.
        while (again := line.find("CSI_DATA", mark.end())) >= 0:
            self._add_row(line[:again], mark)
            line = line[again:]
            if not (mark := _MARK.match(line)):
                return self._add_other(line)
        return self._add_row(line, mark)

    def take(self) -> tuple[tuple[Stream, ...], dict[str, int]]:
        taken = tuple(_stream(*item) for item in self._rows.items()), dict(self._skipped)
        self._rows.clear()
        self._skipped.clear()
        return taken

    def _add_other(self, line: str) -> None:
        if not self._read_header(line) and line.strip(' ,;\t|"\n'):
            self._skipped["damaged rows" if re.search(r"\d ?\]", line) else "log lines"] += 1

    def _read_header(self, line: str) -> bool:
        if len(line) > 2000:
            return False
        header = _Columns.named(
            [column_name(cell.strip('" \n')) for cell in re.split("[,;\t|]", line)]
        )
        self._header = header or self._header
        return header is not None

    def _add_row(self, line: str, mark: re.Match[str]) -> None:
        try:
            columns, cells, samples = self._split(line, mark)
            self._keep(columns, cells, samples)
        except (ValueError, IndexError):
            if not self._read_header(line):
                self._skipped["damaged rows"] += 1

    def _split(self, line: str, mark: re.Match[str]) -> tuple[_Columns, list[str], bytes]:
        """The samples are int16 pairs, imaginary part first."""
        before, bracket, rest = line.partition("[")
        listed, closed, after = rest.partition("]")
        cells = (before + after).replace('"', "").split(mark[1])
        list_at = (
            before.count(mark[1])
            if bracket
            else len(line.rstrip(f"{mark[1]} \n").split(mark[1])) - 1
        )
        columns = self._header
        if columns is None or columns.data != list_at:
            type_at = line.count(mark[1], 0, mark.start())
            columns, cells = _BY_CELL_COUNT.get(list_at - type_at + 1), cells[type_at:]
        if columns is None:
            raise ValueError("unknown columns")
        samples = parse_integers(listed) if closed else _from_base64(cells[columns.data])
        if not samples:
            raise ValueError("no samples")
        return columns, cells, samples

    def _keep(self, columns: _Columns, cells: list[str], samples: bytes) -> None:
        def integer(index: int | None) -> int | None:
            return None if index is None else int(cells[index])

        count, rssi = len(samples) // 2, int(cells[columns.rssi])
        if count % 2 or (count not in _KNOWN_COUNTS and count != integer(columns.len)):
            raise ValueError("values were lost")
        if count > 2 * MAX_SUBCARRIERS or abs(rssi) > 255:
            raise ValueError("impossible")
        tuning = (
            integer(columns.channel),
            integer(columns.bandwidth),
            integer(columns.secondary_channel),
        )
        kind = _kind(columns.header, cells[columns.mac], count // 2, *tuning)
        time_us = self._unwrapped(integer(columns.local_timestamp))
        self._rows[kind].append((samples, time_us, rssi))

    def _unwrapped(self, printed_us: int | None) -> int | None:
        if printed_us is None:
            return None
        clock_us = printed_us % _CLOCK_PERIOD_US  # some firmware prints it signed
        if (
            abs(step := clock_us - self._last_us) > _CLOCK_PERIOD_US - _NEAR_WRAP_US
            and self._last_us
        ):
            self._wrapped_us += _CLOCK_PERIOD_US if step < 0 else -_CLOCK_PERIOD_US
        self._last_us = clock_us
        return clock_us + self._wrapped_us


def _from_base64(text: str) -> bytes:
    values = np.frombuffer(binascii.a2b_base64(text.strip(), strict_mode=True), np.int8)
    return values.astype(np.int16).tobytes()


@lru_cache(maxsize=1024)
def _kind(
    header: str,
    mac: str,
    width: int,
    channel: int | None,
    bandwidth: int | None,
    secondary: int | None,
) -> _Kind:
    if not _MAC.fullmatch(mac := mac.strip().lower()) or not 0 <= (channel or 0) < 200:
        raise ValueError("impossible")
    layout = None if secondary is None else find_layout(width, bandwidth == 1, secondary)
    return _Kind(header, mac, width, layout, _chanspec(channel, secondary) if channel else None)


def _chanspec(channel: int, secondary: int | None) -> int:
    band = 0xC000 if channel > 14 else 0
    if secondary == 1:
        return band | 0x1800 | channel + 2
    return (
        band | 0x1900 | channel - 2 if secondary == 2 and channel > 2 else band | 0x1000 | channel
    )


def _stream(kind: _Kind, rows: list[tuple[bytes, int | None, int]]) -> Stream:
    samples, times_us, rssi = zip(*rows, strict=True)
    pairs = np.frombuffer(b"".join(samples), np.int16).reshape(len(rows), kind.width, 2)
    csi = np.empty(pairs.shape[:2], np.complex64)
    csi.imag, csi.real = pairs[..., 0], pairs[..., 1]
    return Stream(
        csi,
        tones(kind.layout, kind.width),
        time_ns=None if None in times_us else np.array(times_us, np.int64) * 1000,
        rssi=rssi_column(np.array(rssi)),
        transmitter=kind.transmitter,
        chip="esp32",
        header=kind.header,
        chanspec=kind.chanspec,
        layout=kind.layout,
    )
