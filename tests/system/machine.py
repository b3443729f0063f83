"""An emulated arm64 computer with a Pi's 1 GB and no network, and a user's shell in it."""

import os
import select
import shlex
import subprocess
import tarfile
import time
from datetime import UTC, datetime

PATIENCE_S = 1800  # on the host's clock, for one command: only a hang takes that long
_DONE = b"@@ exit "  # as guest/shell prints it
_QEMU = "qemu-system-aarch64 -M virt -cpu cortex-a72 -m 1024 -nic none -nodefaults -no-reboot"
_KERNEL = "console=ttyAMA0 root=/dev/nvme0n1 rootwait rw devtmpfs.mount=1 quiet loglevel=0 panic=-1"
# When waits are skipped, time jumps to the guest's next timer. A steady tick keeps that to 4 ms.
_TICKING = "nohz=off"


class Machine:
    """Its clock counts instructions, a billion a second, so a busy host does not make it slow."""

    def __init__(self, kernel, disk):
        self._kernel, self._disk = kernel, disk
        self._stick = disk.with_suffix(".tar")
        self._qemu = None
        self.insert()

    def insert(self, **files):
        """Put files or folders on the second disk, as a tar archive, under these names."""
        with tarfile.open(self._stick, "w") as archive:
            for name, path in files.items():
                archive.add(path, name)

    def start(self, clock, skips_waits=True, init="/lib/systemd/systemd"):
        """`clock` is the Unix time that it wakes up with.

        With `skips_waits`, time jumps ahead whenever the guest is idle, even for its disk.
        """
        self.skips_waits = skips_waits
        date = datetime.fromtimestamp(clock, UTC).strftime("%Y-%m-%dT%H:%M:%S")
        command = [*_QEMU.split(), "-display", "none", "-serial", "stdio"]
        command += ["-icount", f"shift=0,sleep={'off' if skips_waits else 'on'}"]
        command += ["-rtc", f"base={date},clock=vm"]
        command += ["-kernel", self._kernel, "-append", f"{_KERNEL} {_TICKING} init={init}"]
        command += ["-device", "nvme,serial=card"]
        for number, path in enumerate((self._disk, self._stick), 1):
            command += ["-drive", f"file={path},format=raw,if=none,id=d{number},cache=unsafe"]
            command += ["-device", f"nvme-ns,drive=d{number},nsid={number}"]
        self._qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._answer()

    def run(self, command, status=0):
        """What a line of bash printed, on stdout and stderr."""
        started = time.monotonic()
        self._send(command)
        printed, ended_with = self._answer()
        print(f"$ {command}  # {time.monotonic() - started:.0f} s\n{printed[-3000:]}", flush=True)
        assert ended_with == status, f"{command}\n{printed}"
        return printed

    def wait_until(self, condition, seconds=120):
        loop = f"until {condition}; do sleep 0.2; done"
        self.run(f"timeout {seconds} bash -c {shlex.quote(loop)}")

    def end_with(self, command):
        """For a command that reboots or powers off, which ends the emulator."""
        self._send(command)
        self._qemu.communicate(timeout=PATIENCE_S)
        assert self._qemu.returncode == 0

    def kill(self):
        """All that the guest has not sent to its disk is lost."""
        if self._qemu:
            with self._qemu:
                self._qemu.kill()

    def _send(self, command):
        assert "\n" not in command
        self._qemu.stdin.write(f"{command}\n".encode())
        self._qemu.stdin.flush()

    def _answer(self):
        printed, console = b"", self._qemu.stdout
        while not (_DONE in printed and printed.endswith(b"\n")):
            is_ready = select.select([console], [], [], PATIENCE_S)[0]
            more = is_ready and os.read(console.fileno(), 1 << 16)
            assert more, f"the machine hangs or is off:\n{printed.decode(errors='replace')}"
            printed += more
        text, _, status = printed.partition(_DONE)
        return text.decode(errors="replace"), int(status.split()[0])
