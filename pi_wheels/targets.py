"""The systems that we build for, and the CPUs that we emulate."""

from typing import NamedTuple


class PiArchitecture(NamedTuple):
    machine: str  # as in wheel tags
    debian: str
    triplet: str
    qemu: str
    flags: str = ""


class Target(NamedTuple):
    architecture: PiArchitecture
    suite: str  # the Debian release under Raspberry Pi OS
    python: str

    @property
    def abi(self) -> str:
        return "cp" + self.python.replace(".", "")

    @property
    def name(self) -> str:
        return f"{self.architecture.machine}-{self.abi}"


class Cpu(NamedTuple):
    architecture: PiArchitecture
    part: int  # as in /proc/cpuinfo
    features: str
    isa: str  # the engine path that it should get


AARCH64 = PiArchitecture("aarch64", "arm64", "aarch64-linux-gnu", "qemu-aarch64")
ARMV7 = PiArchitecture(
    "armv7l", "armhf", "arm-linux-gnueabihf", "qemu-arm", "-march=armv7-a+fp -Wno-psabi"
)

TARGETS = {
    target.name: target
    for target in (
        Target(AARCH64, "bookworm", "3.11"),
        Target(AARCH64, "trixie", "3.13"),
        Target(ARMV7, "bookworm", "3.11"),
        Target(ARMV7, "trixie", "3.13"),
    )
}

_ARMV8 = "fp asimd evtstrm crc32 cpuid"
_ARMV8_2 = f"{_ARMV8} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
CPUS = {
    "a53": Cpu(AARCH64, 0xD03, _ARMV8, "neon"),  # Pi 3 and Zero 2
    "a72": Cpu(AARCH64, 0xD08, _ARMV8, "neon"),  # Pi 4
    "a76": Cpu(AARCH64, 0xD0B, _ARMV8_2, "neon_dot"),  # Pi 5
    "a7": Cpu(ARMV7, 0xC07, "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4", "neon"),  # Pi 2
}
