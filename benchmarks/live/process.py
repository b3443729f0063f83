"""A `csi-live` process on a loopback port of its own choosing, watched from outside (Linux)."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self

from csi_edge.firmware_tools.address import Address

_BURST, _MOST_QUEUED_BYTES = 32, 100_000  # within the smallest usual socket buffer


class LiveProcess:
    def __init__(self, model: Path | None, *options: object, python: str = sys.executable) -> None:
        command = [python, "-m", "csi_edge", "live", *[model] * bool(model)]
        command += ["--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            list(map(str, [*command, *options])), stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        assert self.process.stdout and self.process.stderr
        self.web: Address | None = None
        while not (line := self.process.stderr.readline().decode()).startswith("listening on "):
            if not line:
                raise RuntimeError("csi-live did not start")
            if line.startswith("serving "):
                self.web = Address.parse(line.split("/")[2])
        self.address = Address.parse(line.split()[-1])
        self.lines: list[tuple[int, bytes]] = []  # with the monotonic time of their arrival
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._reader = threading.Thread(target=self._read, args=(self.process.stdout,))
        self._reader.start()

    def _read(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            self.lines.append((time.monotonic_ns(), line))

    def messages(self, kind: str) -> list[dict[str, Any]]:
        return [each for _, line in self.lines if (each := json.loads(line))["type"] == kind]

    def send(self, datagrams: Iterable[bytes]) -> None:
        """As fast as they are read."""
        waiting = iter(datagrams)
        while burst := list(islice(waiting, _BURST)):
            for datagram in burst:
                self._socket.sendto(datagram, self.address)
            self.wait_until_read(_MOST_QUEUED_BYTES)

    def wait_until_read(self, but_for_bytes: int = 0) -> None:
        own = f": 0100007F:{self.address.port:04X} "
        while (
            int(Path("/proc/net/udp").read_text().split(own)[1].split()[2][9:], 16) > but_for_bytes
        ):
            time.sleep(0.002)

    def megabytes(self, kind: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{kind}:")[1].split()[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    def stop(self) -> dict[str, Any]:
        """Returns its last status."""
        self.wait_until_read()
        self.process.terminate()
        if self.process.wait(30):
            raise RuntimeError(f"csi-live ended with status {self.process.returncode}")
        self._reader.join()
        status: dict[str, Any] = json.loads(self.lines[-1][1])
        return status

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self._reader.join()
        self.process.__exit__(None, None, None)
        self._socket.close()


@contextmanager
def dead_broker() -> Iterator[str]:
    """The URL of a port that is ours, and refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"mqtt://127.0.0.1:{held.getsockname()[1]}"


def stuck_browser(web: Address) -> socket.socket:
    """It asks for the state, and never reads it."""
    browser = socket.socket()
    browser.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    browser.connect(web)
    browser.sendall(f"GET /state HTTP/1.1\r\nHost: {web}\r\n\r\n".encode())
    return browser
