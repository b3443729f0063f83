"""Reading the state of a Pi's radio. Nothing here changes it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from csi_edge.firmware_tools.pi.system import Outcome, System

DEAD_CHANSPEC = 0x6863  # "ch" of the word "chanspec": the question came back unanswered
FIRMWARE_MARK = "nexmon.org/csi"
FIRMWARE_FILES = (
    "/lib/firmware/cypress/cyfmac43455-sdio.bin",
    "/lib/firmware/brcm/brcmfmac43455-sdio.bin",
)
LAST_PATCHED_KERNEL = (5, 10)  # up to here Nexmon brings its own driver
_VENDOR_MODULES = ("brcmfmac_cyw", "brcmfmac_wcc")
_COMPLAINT = re.compile(r"\berr(or)?\b|\bfailed\b|not permitted", re.IGNORECASE)


class RadioError(Exception):
    """What is wrong, and what to do about it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.fix = fix


class Tuning(NamedTuple):
    chanspec: int
    monitoring: bool
    collecting: bool


@dataclass(frozen=True)
class Radio:
    system: System
    interface: str = "wlan0"

    @property
    def kernel(self) -> str:
        return self.system.read("/proc/sys/kernel/osrelease")

    @property
    def kernel_version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.kernel)[:2]))

    @property
    def uses_patched_driver(self) -> bool:
        return () < self.kernel_version <= LAST_PATCHED_KERNEL

    @property
    def module(self) -> str:
        """The one to reload: the vendor's where the kernel has one, which holds brcmfmac."""
        loaded = (m for m in _VENDOR_MODULES if self.system.path(f"/sys/module/{m}").exists())
        return next(loaded, "brcmfmac")

    def has_interface(self, name: str) -> bool:
        return self.system.path(f"/sys/class/net/{name}").exists()

    def running_firmware(self) -> str | None:
        """None where the kernel's log is closed to us or has moved on."""
        versions = re.findall(r"brcmf.*wl0:.* version (.*)", self.system.run("dmesg").output)
        return versions[-1].split(" FWID")[0].strip() if versions else None

    def check_firmware_installed(self) -> None:
        if not any(FIRMWARE_MARK in self.system.read(path) for path in FIRMWARE_FILES):
            raise RadioError(
                "the Nexmon CSI firmware is not installed",
                "build it for version 7_45_189 and run `make -f Makefile.rpi install-firmware`, "
                "as docs/raspberry-pi.md shows",
            )

    def nexutil(self, *arguments: str) -> str:
        """nexutil may exit with 0 when it has failed, so its words decide."""
        outcome = self.system.run("nexutil", f"-I{self.interface}", *arguments)
        if not outcome.ok or _COMPLAINT.search(outcome.output):
            first_line = next(iter(outcome.output.splitlines()), "nexutil failed")
            raise RadioError(first_line, self._nexutil_fix(outcome))
        return outcome.output

    def _nexutil_fix(self, outcome: Outcome) -> str:
        if "did not answer" in outcome.output:
            return "reboot; if it hangs again, try kernel 6.12 or older"
        if re.search(r"not permitted|errno=1\b", outcome.output):
            return "use sudo, or run `sudo setcap cap_net_admin+ep /usr/bin/nexutil`"
        if self.uses_patched_driver and "not installed" not in outcome.output:
            return "the stock driver is loaded: run `make install-firmware` in nexmon_csi again"
        option = "" if self.uses_patched_driver else " USE_VENDOR_CMD=1"
        build = f"in nexmon/utilities/nexutil, run `make clean; sudo -E make install{option}`"
        if re.search(r"netlink|\b9[35]\b", outcome.output):
            return f"this nexutil was built for another driver; {build}"
        return build if "not installed" in outcome.output else "reboot, then run `sudo csi-setup`"

    def tuning(self) -> Tuning:
        chanspec = self._number("-k", r"chanspec: 0x([0-9a-f]{4})")
        if chanspec == DEAD_CHANSPEC:
            raise RadioError(
                f"the chip is down or has crashed (chanspec {chanspec:#06x})",
                "run `sudo csi-setup --channel CHANNEL`, which reloads the driver",
            )
        monitor = self._number("-m", r"monitor: (\d+)")
        # A hex dump, whose first byte is the low one.
        collect = self._number("-g501", r"^(?:0x0+: )?([0-9a-f]+)\b", "-i")
        return Tuning(chanspec, monitor != 0, collect == 1)

    def _number(self, option: str, pattern: str, *more: str) -> int:
        output = self.nexutil(option, *more)
        if not (match := re.search(pattern, output, re.MULTILINE)):
            raise RadioError(
                f"`nexutil {option}` printed {output[:80]!r}", "build a current nexutil"
            )
        return int(match[1], 16)
