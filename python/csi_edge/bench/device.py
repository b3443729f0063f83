"""The machine under test, and what about its state would spoil a timing."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")
HOT_CELSIUS = 80  # a Pi starts to lower its clock here

# Bits 0-3 of `vcgencmd get_throttled` hold now; bits 16-19 say the same of any time since boot.
_THROTTLE_BITS = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")
_SINCE_BOOT_SHIFT = 16
_STEADY_GOVERNORS = (None, "performance")
_ARM_CORES = {
    "0xc07": "Cortex-A7",
    "0xd03": "Cortex-A53",
    "0xd08": "Cortex-A72",
    "0xd0b": "Cortex-A76",
}


@dataclass(frozen=True)
class Device:
    """None means that this machine does not tell."""

    cpu: str
    machine: str
    cores: int | None
    board: str | None
    governor: str | None
    clock_mhz: float | None
    clock_limit_mhz: float | None  # lowered by the user, or by the kernel's thermal control
    full_clock_mhz: float | None
    temperature_c: float | None
    throttled_now: tuple[str, ...] | None
    throttled_since_boot: tuple[str, ...] | None

    @property
    def is_pi(self) -> bool:
        return _is_pi(self.board)


def read_device() -> Device:
    board = _text("sys/firmware/devicetree/base/model")
    clock = "sys/devices/system/cpu/cpu0/cpufreq"
    now, since_boot = _throttling() if _is_pi(board) else (None, None)
    return Device(
        cpu=_cpu_name(),
        machine=platform.machine(),
        cores=os.cpu_count(),
        board=board,
        governor=_text(f"{clock}/scaling_governor"),
        clock_mhz=_thousandths(f"{clock}/scaling_cur_freq"),
        clock_limit_mhz=_thousandths(f"{clock}/scaling_max_freq"),
        full_clock_mhz=_thousandths(f"{clock}/cpuinfo_max_freq"),
        temperature_c=_thousandths("sys/class/thermal/thermal_zone0/temp"),
        throttled_now=now,
        throttled_since_boot=since_boot,
    )


def spoilers(before: Device, after: Device) -> list[str]:
    """What slowed a Pi down between two readings of its state, each with its remedy."""
    if not after.is_pi:
        return []
    found = []
    began = set(after.throttled_since_boot or ()) - set(before.throttled_since_boot or ())
    if active := began.union(before.throttled_now or (), after.throttled_now or ()):
        remedy = "use a stronger power supply" if "under-voltage" in active else "cool the board"
        found.append(f"the firmware reports {', '.join(sorted(active))}; {remedy}")
    if (hottest := max(before.temperature_c or 0, after.temperature_c or 0)) >= HOT_CELSIUS:
        found.append(f"the CPU reached {hottest:.0f} C, where it slows down; cool the board")
    if (limit := after.clock_limit_mhz) and (full := after.full_clock_mhz) and limit < full:
        found.append(f"the clock is limited to {limit:.0f} of {full:.0f} MHz by scaling_max_freq")
    if after.governor not in _STEADY_GOVERNORS:
        found.append(
            f"the {after.governor} governor does not hold the full clock; run: echo performance | "
            "sudo tee /sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"
        )
    return found


def _is_pi(board: str | None) -> bool:
    return board is not None and board.startswith("Raspberry Pi")


def _throttling() -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """The firmware's sysfs file is deprecated, and reading it logs a kernel warning."""
    try:
        reply = subprocess.check_output(
            ["vcgencmd", "get_throttled"], text=True, timeout=5, stderr=subprocess.DEVNULL
        )
        bits = int(reply.partition("=")[2], 16)
    except (OSError, ValueError, subprocess.SubprocessError):
        # Outside the video group, the kernel's voltage monitor is all that can be read.
        for monitor in ROOT.glob("sys/class/hwmon/*"):
            if _text(monitor / "name") == "rpi_volt" and _text(monitor / "in0_lcrit_alarm") == "1":
                return _THROTTLE_BITS[:1], None
        return None, None
    return _flags(bits), _flags(bits >> _SINCE_BOOT_SHIFT)


def _flags(bits: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(_THROTTLE_BITS) if bits >> bit & 1)


def _cpu_name() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", _text("proc/cpuinfo") or "", re.MULTILINE))
    name = _ARM_CORES.get(fields.get("CPU part", "")) or fields.get("model name")
    return name or platform.processor() or platform.machine()


def _text(path: str | Path) -> str | None:
    try:
        return (ROOT / path).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return None


def _thousandths(path: str) -> float | None:
    text = _text(path) or ""
    return int(text) / 1000 if text.removeprefix("-").isdecimal() else None
