"""The machine that set-up and checks act on: its files and its programs."""

import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT_VARIABLE = "CSI_EDGE_ROOT"
TIMEOUT_S = 15.0
_PROGRAM_FOLDERS = ("usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin")


class ProgramResult(NamedTuple):
    ok: bool
    output: str  # stdout and stderr, or why the program did not run
    timed_out: bool = False


@dataclass(frozen=True)
class System:
    """Under another `root` than `/`, both files and programs are stand-ins found there."""

    root: Path = Path("/")
    timeout_s: float = TIMEOUT_S

    @classmethod
    def from_environment(cls) -> "System":
        return cls(Path(os.environ.get(ROOT_VARIABLE) or "/").absolute())

    @property
    def is_real(self) -> bool:
        return self.root == Path("/")

    @property
    def is_privileged(self) -> bool:
        return os.geteuid() == 0 or not self.is_real

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def read(self, absolute: str) -> str:
        """A small file's text; empty where there is none."""
        try:
            return self.path(absolute).read_text(errors="replace").strip("\0\n ")
        except OSError:
            return ""

    def find(self, program: str) -> str | None:
        # Debian leaves sbin out of an ordinary user's PATH.
        folders = [str(self.root / folder) for folder in _PROGRAM_FOLDERS]
        own = os.get_exec_path() if self.is_real else []
        return shutil.which(program, path=os.pathsep.join([*own, *folders]))

    def run(self, program: str, *arguments: str, timeout_s: float | None = None) -> ProgramResult:
        timeout_s = timeout_s or self.timeout_s
        if not (found := self.find(program)):
            return ProgramResult(False, f"{program} is not installed")
        try:
            done = subprocess.run(
                [found, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                env={**os.environ, "LC_ALL": "C"},
                timeout=timeout_s,
            )
        except subprocess.TimeoutExpired:
            return ProgramResult(False, f"{program} did not answer within {timeout_s:g} s", True)
        if done.returncode < 0:
            return ProgramResult(False, f"{program} crashed: {signal.strsignal(-done.returncode)}")
        return ProgramResult(done.returncode == 0, done.stdout.strip())
