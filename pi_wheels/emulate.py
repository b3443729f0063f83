"""Running a target's Python under qemu-user."""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from pi_wheels.sysroot import ensure_sysroot
from pi_wheels.targets import ARMV7, CPUS, Target

_OLDEST_GLIBC, _BOOKWORM_GLIBC = 17, 36


class EmulatedPi:
    def __init__(self, target: Target, work: Path) -> None:
        self.target = target
        self._root = ensure_sysroot(target, work)
        self._site = work / target.name / "site"

    def install(self, *requirements: str | Path, dependencies: bool = True) -> None:
        """From wheels alone, as on a Pi without a compiler."""
        machine = self.target.architecture.machine
        versions = range(_OLDEST_GLIBC, _BOOKWORM_GLIBC + 1)
        platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in versions)]
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile"]
        command += ["--root-user-action=ignore", "--no-warn-conflicts", "--only-binary=:all:"]
        command += [f"--platform={platform}_{machine}" for platform in platforms]
        command += [f"--python-version={self.target.python}", f"--target={self._site}"]
        command += [] if dependencies else ["--no-deps"]
        subprocess.run([*command, *map(str, requirements)], check=True)

    def install_wheel(self, wheel: Path) -> None:
        if self.target.architecture == ARMV7:
            # The host's pip cannot see that the sysroot has NumPy.
            self.install(wheel, dependencies=False)
            (package,) = distributions(name="csi-edge", path=[str(self._site)])
            base = (needed for needed in package.requires or () if "extra ==" not in needed)
            self.install(*(needed for needed in base if not needed.startswith("numpy")))
        else:
            self.install(wheel)

    def python(
        self, cpu: str, *arguments: str | Path, qemu: Sequence[str] = (), folder: Path | None = None
    ) -> str:
        """Returns the standard output, which is shown instead if the command fails."""
        self._describe(cpu)
        architecture = self.target.architecture
        libraries = self._root / "usr/lib" / architecture.triplet
        environment = os.environ | {
            "PYTHONPATH": str(self._site),
            "PYTHONDONTWRITEBYTECODE": "",  # under qemu, compiling is most of an import
            "OPENBLAS_NUM_THREADS": "1",
            "CSI_EDGE_EXPECTED_ISA": CPUS[cpu].isa,
        }
        command = [architecture.qemu, "-L", str(self._root), "-cpu", f"cortex-{cpu}", *qemu]
        command += ["-E", f"LD_LIBRARY_PATH={libraries}/blas:{libraries}/lapack"]
        command += [f"{self._root}/usr/bin/python{self.target.python}", *map(str, arguments)]
        done = subprocess.run(
            command, env=environment, cwd=folder, stdout=subprocess.PIPE, text=True
        )
        if done.returncode:
            raise SystemExit(f"{done.stdout}\n{self.target.name} on {cpu}: exit {done.returncode}")
        return done.stdout

    def _describe(self, cpu: str) -> None:
        """qemu 7 shows the host's /proc/cpuinfo, on which ONNX Runtime and LiteRT crash."""
        entry = (
            f"Features\t: {CPUS[cpu].features}\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
            f"CPU variant\t: 0x0\nCPU part\t: {CPUS[cpu].part:#x}\nCPU revision\t: 1\n\n"
        )
        (self._root / "proc").mkdir(exist_ok=True)
        cores = range(os.cpu_count() or 1)
        (self._root / "proc/cpuinfo").write_text(
            "".join(f"processor\t: {i}\n{entry}" for i in cores)
        )
