"""A disk with Debian for arm64, made from the packages of the host's apt mirror, and cached."""

import hashlib
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from pi_wheels.sysroot import download, unpack
from pi_wheels.targets import TARGETS
from tests.system.machine import Machine

TARGET = TARGETS["aarch64-cp311"]
GUEST = Path(__file__).with_name("guest")
# What Raspberry Pi OS Lite has too, as far as the test needs it.
PACKAGES = "?essential", "apt", "systemd-sysv", "dbus", "sudo", "iproute2", "kmod", "wget"


def ensure_image(cache, commands):
    """The kernel and the disk. The user `pi` has run `commands` on it, which may use apt-get."""
    recipe = [Path(__file__), *sorted(GUEST.iterdir())]
    key = hashlib.sha256(b"".join([*map(Path.read_bytes, recipe), repr(commands).encode()]))
    folder = cache / key.hexdigest()[:12]
    if not folder.exists():
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir(parents=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            _build(Path(work), commands).rename(folder)
    return folder / "kernel", folder / "disk.img"


def _build(work, commands):
    root, made = work / "root", work / "made"
    made.mkdir()
    wanted = " ".join(re.findall("apt-get install (.*)", "\n".join(commands))).split()
    for package in download(TARGET, [*PACKAGES, *wanted], work / "apt"):
        _install_unconfigured(package, root)

    # This kernel has NVMe and ext4 built in, so it needs no initial RAM disk.
    packages = download(TARGET, ["linux-image-cloud-arm64"], work / "apt-kernel")
    unpack(next(p for p in packages if re.match(r"linux-image-\d", p.name)), work / "linux")
    shutil.copy(next(work.glob("linux/boot/vmlinuz-*")), made / "kernel")
    shutil.copytree(GUEST, root / "opt/guest")
    shutil.copy(next(work.glob("linux/lib/modules/**/veth.ko")), root / "opt/guest")
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-d", root, made / "disk.img", "2G"], check=True)

    machine = Machine(made / "kernel", made / "disk.img")
    try:
        machine.start(time.time(), init="/opt/guest/shell")
        machine.run("bash -e /opt/guest/configure")
        machine.end_with("mount -o remount,ro / && systemctl poweroff --force --force")
        machine.start(time.time())
        for command in commands:
            machine.run(command)
        machine.end_with("sudo poweroff")
    finally:
        machine.kill()
    return made


def _install_unconfigured(package, root):
    """As `dpkg --unpack` leaves it. The host cannot run its scripts, and emulated xz is slow."""
    # The guest compiles each listed module, and would spend a minute on NumPy's own tests.
    paths = [path for path in unpack(package, root) if "/tests/" not in path]
    fields = subprocess.check_output(["dpkg-deb", "--field", package], text=True)
    name = package.name.partition("_")[0]
    name += f":{TARGET.architecture.debian}" * ("\nMulti-Arch: same" in fields)
    info = root / "var/lib/dpkg/info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "format").write_text("1\n")
    (info / f"{name}.list").write_text("".join(f"{p[1:].rstrip('/') or '/.'}\n" for p in paths))
    with tempfile.TemporaryDirectory() as control:
        subprocess.run(["dpkg-deb", "--control", package, control], check=True)
        for script in Path(control).iterdir():
            shutil.copy(script, info / f"{name}.{script.name}")
    with (info.parent / "status").open("a") as status:
        status.write(f"{fields}Status: install ok unpacked\n\n")
