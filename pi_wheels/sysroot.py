"""A target's own Python, unpacked from Debian's packages. The host's dpkg state is untouched."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pi_wheels.targets import ARMV7, Target

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def ensure_sysroot(target: Target, work: Path) -> Path:
    root = work / target.name / "sysroot"
    if root.exists():
        return root
    root.parent.mkdir(parents=True, exist_ok=True)
    names = [f"python{target.python}", f"libpython{target.python}-dev", "libstdc++6"]
    if target.architecture == ARMV7:
        names.append("python3-numpy")  # PyPI has no 32-bit wheel, so a Pi takes the system's
    with tempfile.TemporaryDirectory(dir=root.parent) as folder:
        unpacked = Path(folder, "root")
        for package in download(target, names, Path(folder, "apt")):
            unpack(package, unpacked)
        _keep_links_inside(unpacked)
        unpacked.rename(root)
    return root


def unpack(package: Path, root: Path) -> list[str]:
    """Returns the paths that it held. None of the package's scripts is run."""
    if not root.exists():
        for name in ("bin", "lib", "sbin"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
    archive = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
    extract = ["tar", "-xv", "--quoting-style=literal", "--keep-directory-symlink", "-C", str(root)]
    return subprocess.check_output(extract, input=archive).decode().splitlines()


def download(target: Target, names: Sequence[str], state: Path) -> list[Path]:
    """These packages and all that they need, from the Debian mirror that the host's apt uses."""
    for folder in ("lists", "archives"):
        (state / folder / "partial").mkdir(parents=True)
    (state / "status").touch()
    mirrors = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"], text=True
    ).split()
    if not mirrors:
        raise SystemExit("apt knows no Debian mirror: this needs Debian, after `apt-get update`")
    (state / "sources").write_text(f"deb [signed-by={_KEYRING}] {mirrors[0]} {target.suite} main\n")
    (state / "conf").write_text(f"""
        #clear APT::Update::Post-Invoke;
        #clear APT::Update::Post-Invoke-Success;
        #clear APT::Architectures;
        APT::Architecture "{target.architecture.debian}";
        APT::Sandbox::User "root";
        Dir::State "{state}";
        Dir::State::status "{state}/status";
        Dir::Cache "{state}";
        Dir::Etc::SourceList "{state}/sources";
        Dir::Etc::SourceParts "-";
    """)
    apt = ["apt-get", "-qq", "-c", str(state / "conf")]
    apt += ["-o", f"APT::Architectures={target.architecture.debian}"]
    subprocess.run([*apt, "update"], check=True)
    fetch = ["install", "-y", "--download-only", "--no-install-recommends", *names]
    subprocess.run([*apt, *fetch], check=True)
    return sorted((state / "archives").glob("*.deb"))


def _keep_links_inside(root: Path) -> None:
    for link in root.rglob("*"):
        if link.is_symlink() and (destination := link.readlink()).is_absolute():
            up = "../" * (len(link.relative_to(root).parts) - 1)
            link.unlink()
            link.symlink_to(up + str(destination.relative_to("/")))
