"""Cross-compiling one wheel."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pi_wheels.sysroot import ensure_sysroot
from pi_wheels.targets import Target


def build_wheel(target: Target, source: Path, work: Path, output: Path) -> Path:
    """Build, then have auditwheel check the libraries used and give the manylinux tag."""
    root, architecture = ensure_sysroot(target, work), target.architecture
    python = f"python{target.python}"
    # Only pyconfig.h: the sysroot's C library headers may be newer than the cross compiler's.
    config = work / target.name / "include" / architecture.triplet / python
    if not config.exists():
        config.parent.mkdir(parents=True, exist_ok=True)
        config.symlink_to(root / "usr/include" / architecture.triplet / python)
    defines = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",  # the kernel's, as a Pi 4 reports on either system
        "CSI_TARGET_PYTHON_INCLUDE": f"{root}/usr/include/{python};{config.parents[1]}",
        "CSI_TARGET_MODULE_SUFFIX": f".cpython-{target.abi[2:]}-{architecture.triplet}.so",
    }
    settings = [f"-Ccmake.define.{name}={value}" for name, value in defines.items()]
    settings.append(f"-Cwheel.tags={target.abi}-{target.abi}-linux_{architecture.machine}")
    settings.append(f"-Cbuild-dir={work / target.name / 'cmake'}")
    environment = os.environ | {
        "CXX": f"{architecture.triplet}-g++",
        "CXXFLAGS": architecture.flags,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",  # for patchelf
    }

    def run(*arguments: object) -> None:
        command = [sys.executable, "-m", *map(str, arguments)]
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)

    with tempfile.TemporaryDirectory() as raw:
        run("build", "--wheel", "--no-isolation", "--outdir", raw, *settings, source)
        run("auditwheel", "repair", "--wheel-dir", output, *Path(raw).glob("*.whl"))
    return newest_wheel(target, output)


def newest_wheel(target: Target, folder: Path) -> Path:
    wheels = list(folder.glob(f"csi_edge-*-{target.abi}-*_{target.architecture.machine}.whl"))
    if not wheels:
        raise SystemExit(f"{folder} has no wheel for {target.name}; run `make wheels` first")
    return max(wheels, key=lambda wheel: wheel.stat().st_mtime)
