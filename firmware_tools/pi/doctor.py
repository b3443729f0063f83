"""Checks in the order in which things must work for CSI to arrive."""

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from csi_edge.firmware_tools.links import MIN_RATE_HZ, LinkMeter, LinkStatistics
from csi_edge.firmware_tools.pi.parameters import FRAME_TYPES
from csi_edge.firmware_tools.pi.radio import FIRMWARE_MARK, Radio, RadioError
from csi_edge.firmware_tools.sources import PacketSource, SerialSource
from csi_edge.firmware_tools.sources.boards import BITS_PER_BYTE, DEFAULT_BAUD, Board
from csi_edge.formats.capture import channel_name

_SUPPORTED_BOARD = re.compile(r"Pi (3 Model [AB] Plus|[45] Model B|500|Compute Module [45])")
_SET_UP = "run `sudo csi-setup --channel CHANNEL` with the transmitter's channel, such as 36/80"
_SEND_FRAMES = (
    "run `csi-traffic --to PI:9` on a Wi-Fi device, so that the router answers with block-acks"
)
_SEND_READABLE_FRAMES = (
    f"{_SEND_FRAMES}; or send to a device with one antenna, and switch the router's 802.11ax "
    "(Wi-Fi 6) off; and give csi-setup no --frame-type"
)
_FAST_BEACONS_HZ = 20  # twice a router's usual pace, so someone has set that on purpose
_CHECK_SENDER = "power the board that runs csi_send, and give both boards the same channel"
_BAUD_RATES = 115_200, 460_800, DEFAULT_BAUD, 1_500_000, 2_000_000, 3_000_000
_FULL_LOAD, _HIGH_LOAD = 0.9, 0.8  # of a serial line, which idles a little between rows
_IMPOSSIBLE_LOAD = 1.05  # with room for the error of a short measurement
_MAX_TORN_SHARE = 0.01


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


class _Doubt(RadioError):
    """Worth telling, but the later checks may still pass."""


@dataclass
class Doctor:
    radio: Radio
    open_source: Callable[[], PacketSource]
    listen_s: float = 3.0
    chanspec: int | None = None  # the one expected
    uses_udp: bool = False  # a UDP socket is subject to the reverse-path filter
    chip: str | None = None  # for packets that do not tell
    links: list[LinkStatistics] = field(default_factory=list)

    def examine(self, checks: Sequence[str]) -> Iterator[Finding]:
        """Ends with the first failure, since it would only cause the others."""
        for check in checks:
            try:
                yield Finding(check, "ok", getattr(self, f"_{check}")())
            except _Doubt as doubt:
                yield Finding(check, "warning", str(doubt), doubt.fix)
            except RadioError as error:
                yield Finding(check, "failed", str(error), error.fix)
                return

    def _board(self) -> str:
        model = self.radio.model
        if not self.radio.is_on_a_pi:
            raise RadioError(
                "this is not a Raspberry Pi",
                "run csi-doctor on the Pi; here, check a relay with --listen HOST:PORT, or an "
                "ESP32 with --serial PORT",
            )
        if not _SUPPORTED_BOARD.search(model):
            raise RadioError(
                f"the {model} is not known to have a BCM43455c0 radio", "use a Pi 3B+, 4, 5 or 500"
            )
        return model

    def _kernel(self) -> str:
        self.radio.check_kernel()
        return f"{self.radio.kernel}, which works with the stock driver"

    def _firmware(self) -> str:
        running = self.radio.running_firmware()
        if running is None or FIRMWARE_MARK not in running:
            self.radio.check_firmware_installed()
        if running and FIRMWARE_MARK not in running:
            raise RadioError(f"Nexmon is installed, but the chip still runs {running}", _SET_UP)
        if not self.radio.has_interface(self.radio.interface):
            raise RadioError(
                f"the driver has made no {self.radio.interface}",
                "see `dmesg | grep brcmf`; the firmware must be built for version 7_45_189",
            )
        return running or "Nexmon is installed; the kernel's log does not tell what runs"

    def _nexutil(self) -> str:
        self.radio.nexutil("-m")
        return "reaches the driver"

    def _rfkill(self) -> str:
        system = self.radio.system
        country = re.search(r"country (\w\w)", system.run("iw", "reg", "get").output)
        unset = country is not None and country[1] == "00"
        set_country = "run `sudo raspi-config nonint do_wifi_country CODE`"
        for switch in system.path(f"/sys/class/net/{self.radio.interface}").glob(
            "phy80211/rfkill*"
        ):
            if (switch / "hard").read_text().strip() == "1":
                raise RadioError("the radio is switched off in hardware", "check config.txt")
            if (switch / "soft").read_text().strip() == "1":
                if unset:
                    raise RadioError("the radio is blocked, as no country is set", set_country)
                raise RadioError("the radio is blocked", "run `sudo rfkill unblock wifi`")
        if unset:
            raise _Doubt("no Wi-Fi country is set, so some channels are closed", set_country)
        return f"not blocked, country {country[1] if country else 'unknown'}"

    def _channel(self) -> str:
        tuning = self.radio.tuning()
        channel = channel_name(tuning.chanspec)
        if not tuning.collecting:
            raise RadioError("collection is off, as after every reboot", _SET_UP)
        if self.chanspec not in (None, tuning.chanspec):
            raise RadioError(f"the radio is on {channel}, not on the channel given", _SET_UP)
        return f"collecting on {channel}"

    def _rp_filter(self) -> str:
        scopes = "all", self.radio.interface
        values = [self.radio.system.read(f"/proc/sys/net/ipv4/conf/{s}/rp_filter") for s in scopes]
        if all(value in ("", "0") for value in values):
            return "off"
        if not self.uses_udp:
            return "on, which drops CSI for UDP sockets but not for --interface"
        settings = " ".join(f"net.ipv4.conf.{scope}.rp_filter=0" for scope in scopes)
        raise RadioError(
            "the reverse-path filter drops the firmware's datagrams before a UDP socket sees them",
            f"capture with --interface instead, or run `sudo sysctl {settings}`",
        )

    def _serial(self) -> str:
        boards = self._boards
        for board in boards:
            _check_rows(board)
        for board in boards:
            torn, rows = board.output.torn_rows, board.output.rows
            if torn > max(1, _MAX_TORN_SHARE * rows):
                raise _Doubt(
                    f"{board.name.path}: {torn} of {torn + rows} rows are torn",
                    "use a short cable without a hub, and close other programs that read the port",
                )
        return ", ".join(
            f"{b.name.path} is {b.output.receiver}: {b.output.rows} rows" for b in boards
        )

    def _baud(self) -> str:
        links, found, doubt = self._heard[0].links(), [], None
        for board in self._boards:
            _check_rows(board)
            path, baud = board.name
            own = [link for link in links if link.receiver == board.output.receiver]
            bits = BITS_PER_BYTE * board.output.bytes / board.output.rows  # of a row
            # By the board's clock, and with every transmitter's rows, since all share the line.
            rate_hz = (board.output.rows - 1) / (max(link.span_s for link in own) or math.inf)
            load = bits * rate_hz / baud
            # csi_recv prints each byte to the chip's UART too, and so waits for it on any port.
            if load > _IMPOSSIBLE_LOAD and not board.has_baud_rate:
                found.append(f"{path}: {rate_hz:.0f} rows a second, so no UART at {baud} paces it")
                continue
            found.append(f"{path}: {rate_hz:.0f} rows a second fill {load:.0%} of {baud} baud")
            if load >= _HIGH_LOAD:
                fix = _lighten_line(board, bits, rate_hz)
                if load >= _FULL_LOAD:
                    limit = f"{baud} baud cannot carry over {baud / bits:.0f} such rows a second"
                    raise RadioError(f"{found[-1]}; {limit}, so the board drops packets", fix)
                doubt = _Doubt(found[-1], fix)
        if doubt:
            raise doubt
        return "; ".join(found)

    def _traffic(self) -> str:
        meter, source = self._heard
        other = source.dropped.total() + meter.not_csi
        main = list(meter.busiest().values())
        is_serial = isinstance(source, SerialSource)
        send_frames = _CHECK_SENDER if is_serial else _SEND_FRAMES
        for board in self._boards if is_serial else ():
            _check_rows(board)
        if not main and other:
            raise RadioError(
                f"{other} packets arrived, and none is CSI",
                "only the firmware makes CSI, from Wi-Fi frames: send nothing to port 5500, but "
                + _SEND_FRAMES,
            )
        if not main:
            raise RadioError(
                f"nothing arrived in {self.listen_s:g} s",
                f"{_SEND_FRAMES}; check channel, --transmitter and --frame-type of csi-setup; "
                "802.11b rates give no CSI",
            )
        beacons = [link for link in main if link.frame_type == FRAME_TYPES["beacon"]]
        for link in main:
            if link in beacons and link.rate_hz < _FAST_BEACONS_HZ:
                raise RadioError(
                    f"the most frequent frames are beacons, too few to follow a motion: {link}",
                    _SEND_READABLE_FRAMES,
                )
            if link.rate_hz < MIN_RATE_HZ:
                raise RadioError(f"too few frames: {link}", send_frames)
        if beacons:
            raise _Doubt(
                f"the most frequent frames are beacons, which fill only 20 MHz: {beacons[0]}",
                _SEND_READABLE_FRAMES,
            )
        for link in main:
            if link.jitter_s * link.rate_hz > 1:
                raise _Doubt(
                    f"frames come in bursts: {link}, gaps of up to {link.longest_gap_s:.2f} s",
                    "choose a quieter channel"
                    if is_serial
                    else f"{_SEND_FRAMES}, and switch off power saving at both of its ends",
                )
            if link.is_weak:
                raise _Doubt(f"the signal is weak: {link}", "move it towards the transmitter")
        return ", ".join(map(str, main))

    @property
    def _boards(self) -> list[Board]:
        _, source = self._heard
        assert isinstance(source, SerialSource)
        return source.boards

    @cached_property
    def _heard(self) -> tuple[LinkMeter, PacketSource]:
        meter = LinkMeter(self.chip)
        with self.open_source() as source:
            source.batch_s = 0.02
            deadline = time.monotonic() + self.listen_s
            while time.monotonic() < deadline and (batch := source.read()) is not None:
                meter.add(batch)
        self.links = meter.links()
        return meter, source


def _lighten_line(board: Board, row_bits: float, rate_hz: float) -> str:
    """A lower packet rate comes first, since it works on every board."""
    path, baud = board.name
    enough = next((b for b in _BAUD_RATES if b >= 1.5 * row_bits * rate_hz), _BAUD_RATES[-1])
    is_bridge_in_doubt = board.has_baud_rate and enough > DEFAULT_BAUD
    return (
        f"set CONFIG_SEND_FREQUENCY in csi_send to at most {int(_HIGH_LOAD * baud / row_bits)}, or "
        f"build csi_recv with CONFIG_ESP_CONSOLE_UART_BAUDRATE={enough} and give "
        f"--serial {path}:{enough}" + " (too fast for some CP210x bridges)" * is_bridge_in_doubt
    )


def _check_rows(board: Board) -> None:
    output, (path, baud) = board.output, board.name
    if output.rows:
        return
    if not output.bytes:
        raise RadioError(
            f"{path}: the board prints nothing",
            f"{_CHECK_SENDER}; check that this one has csi_recv",
        )
    if output.noise_bytes > output.bytes / 10:
        other = 115_200 if baud == DEFAULT_BAUD else DEFAULT_BAUD
        raise RadioError(
            f"{path}: prints noise, so its baud rate is not {baud}",
            f"give the rate in the firmware's sdkconfig, such as --serial {path}:{other}",
        )
    if output.torn_rows:
        raise RadioError(
            f"{path}: none of its {output.torn_rows} rows can be read",
            "if the firmware prints its own columns, reset the board so that we see their header",
        )
    raise RadioError(
        f"{path}: prints text, but no CSI_DATA rows", f"flash csi_recv to it; {_CHECK_SENDER}"
    )
