"""Reading the state of a Pi's radio. Nothing here changes it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from csi_edge.firmware_tools.pi.system import System

DEAD_CHANSPEC = 0x6863  # "ch" of the word "chanspec": the question came back unanswered
FIRMWARE_MARK = "nexmon.org/csi"
FIRMWARE_FILES = (
    "/lib/firmware/cypress/cyfmac43455-sdio.bin",
    "/lib/firmware/brcm/brcmfmac43455-sdio.bin",
)
LAST_PATCHED_KERNEL = (5, 10)  # up to here Nexmon needs a driver of its own, which we do not load
NEXUTIL_TIMEOUT_S = 5.0  # it answers at once, or never
RELOAD = "run `sudo csi-setup --channel CHANNEL`, which reloads the driver"
_BUILD_NEXUTIL = (
    "run `source setup_env.sh` in nexmon, and then `make clean; sudo -E make install "
    "USE_VENDOR_CMD=1` in utilities/nexutil"
)
_INTERFACE_UP = 1
_VENDOR_MODULES = ("brcmfmac_cyw", "brcmfmac_wcc")
_COMPLAINT = re.compile(r"\berr(or)?\b|\bfailed\b|not permitted", re.IGNORECASE)


def nexmon_make(target: str) -> str:
    """Advice on how to run Nexmon CSI's makefile, which stops in a shell that has not sourced
    Nexmon's settings."""
    return (
        "run `source setup_env.sh` in nexmon, and then "
        f"`make -f Makefile.rpi {target}` in nexmon_csi"
    )


class RadioError(Exception):
    """What is wrong, and what to do about it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.fix = fix


class Tuning(NamedTuple):
    chanspec: int
    monitoring: bool
    collecting: bool  # False outside monitor mode, where the chip is not asked


@dataclass(frozen=True)
class Radio:
    system: System
    interface: str = "wlan0"

    @property
    def model(self) -> str:
        return self.system.read("/proc/device-tree/model")

    @property
    def is_on_a_pi(self) -> bool:
        return "Raspberry Pi" in self.model

    @property
    def kernel(self) -> str:
        return self.system.read("/proc/sys/kernel/osrelease")

    def check_kernel(self) -> None:
        if () < tuple(map(int, re.findall(r"\d+", self.kernel)[:2])) <= LAST_PATCHED_KERNEL:
            raise RadioError(
                f"kernel {self.kernel} needs Nexmon's own driver, which csi-setup cannot load",
                "install Raspberry Pi OS Bookworm or later; or set the Pi up by Nexmon CSI's "
                "README, and pipe its tcpdump into --stdin",
            )

    @property
    def module(self) -> str:
        """The kernel module to reload. Newer kernels have a vendor module that depends on brcmfmac,
        and must be unloaded in its place."""
        loaded = (m for m in _VENDOR_MODULES if self.system.path(f"/sys/module/{m}").exists())
        return next(loaded, "brcmfmac")

    def has_interface(self, name: str) -> bool:
        return self.system.path(f"/sys/class/net/{name}").exists()

    def running_firmware(self) -> str | None:
        """None where the kernel's log is closed to us or has moved on."""
        versions = re.findall(r"brcmf.*wl0:.* version (.*)", self.system.run("dmesg").output)
        return versions[-1].split(" FWID")[0].strip() if versions else None

    @property
    def is_firmware_installed(self) -> bool:
        return any(FIRMWARE_MARK in self.system.read(path) for path in FIRMWARE_FILES)

    def check_firmware_installed(self) -> None:
        if not self.is_firmware_installed:
            # The Pi 5's default kernel has 16 KiB pages, on which Nexmon's compiler does not run.
            pages = "boot with kernel=kernel8.img in config.txt, " * ("2712" in self.kernel)
            raise RadioError(
                "the Nexmon CSI firmware is not installed",
                f"{pages}build it for version 7_45_189, as docs/raspberry-pi.md shows, and "
                + nexmon_make("install-firmware"),
            )

    def check_nexutil(self) -> None:
        """Raises unless nexutil is installed and may manage interfaces. Without that right it would
        hang, and not fail."""
        if not (path := self.system.find("nexutil")):
            raise RadioError("nexutil is not installed", _BUILD_NEXUTIL)
        if self.system.is_privileged or "cap_net_admin" in self.system.run("getcap", path).output:
            return
        raise RadioError(
            "nexutil is not permitted to reach the driver",
            f"use sudo, or run `sudo setcap cap_net_admin+ep {path}`",
        )

    def nexutil(self, *arguments: str) -> str:
        """Runs nexutil, and returns its output. Failure is told from that output, since nexutil
        exits with 0 even when it has failed."""
        self.check_nexutil()
        command = "nexutil", f"-I{self.interface}", *arguments
        outcome = self.system.run(*command, timeout_s=NEXUTIL_TIMEOUT_S)
        if outcome.timed_out:  # its vendor-command build waits for ever on any refusal
            raise RadioError(
                f"`nexutil {arguments[0]}` got no answer: the chip is down or has crashed",
                f"{RELOAD}; if that hangs too, reboot, and try kernel 6.12",
            )
        if outcome.ok and not _COMPLAINT.search(outcome.output):
            return outcome.output
        problem = outcome.output.partition("\n")[0] or "nexutil failed"
        if re.search(r"netlink|__nex_driver_io", problem):
            raise RadioError(problem, f"it was built for another driver; {_BUILD_NEXUTIL}")
        raise RadioError(problem, "reboot, then run `sudo csi-setup`")

    def tuning(self) -> Tuning:
        """Asks only what the chip will answer in its state, since a refusal hangs nexutil."""
        flags = self.system.read(f"/sys/class/net/{self.interface}/flags")
        if flags and not int(flags, 16) & _INTERFACE_UP:
            raise RadioError(f"{self.interface} is down", RELOAD)
        chanspec = self._number(r"chanspec: 0x([0-9a-f]{4})", "-k")
        if chanspec == DEAD_CHANSPEC:
            raise RadioError(f"the chip is down or has crashed (chanspec {chanspec:#06x})", RELOAD)
        monitoring = self._number(r"monitor: (\d+)", "-m") != 0
        # A hex dump, whose first byte is the low one.
        collecting = monitoring and self._number(r"^0x0+: ([0-9a-f]{2}) ", "-g501", "-l4") == 1
        return Tuning(chanspec, monitoring, collecting)

    def _number(self, pattern: str, *arguments: str) -> int:
        output = self.nexutil(*arguments)
        if not (match := re.search(pattern, output, re.MULTILINE)):
            raise RadioError(f"`nexutil {arguments[0]}` printed {output[:80]!r}", _BUILD_NEXUTIL)
        return int(match[1], 16)
