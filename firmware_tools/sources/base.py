"""The interface of every source, and telling the user when its packets stop."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

from csi_edge.errors import warn_again
from csi_edge.firmware_tools.envelope import SenderStatus
from csi_edge.firmware_tools.packet import Packet

MAX_BATCH = 512
SILENCE_S = 3.0


class PacketSource(ABC):
    """Delivers packets in batches. Nothing queues here: the kernel holds what is not yet read."""

    is_live = True  # False for a file, whose packets can wait to be read
    is_local = True  # only radios that the user plugged in or named can reach it
    has_wall_clock = False  # the times are on a clock that may be set, not on `now_ns`
    receivers: tuple[str, ...] = ()  # where they are known before any packet
    silence_advice = (
        "`sudo csi-doctor` on the Pi finds the cause, and `csi-setup --watch` restarts a chip that "
        "has crashed"
    )
    # Waking up costs more than handling a packet, so dense traffic is gathered for this long.
    # A packet that follows a longer silence is delivered at once.
    batch_s = 0.001

    def __init__(self, name: str) -> None:
        self.name = name
        self.dropped: Counter[str] = Counter()  # reason -> packets
        self._delivered_at = 0.0
        self._expected_ns: int | None = None
        self._interrupted: list[str] = []

    def read(self, timeout_s: float = 0.1) -> Sequence[Packet] | None:
        """The next packets, or an empty batch if none came in time, and None at the end."""
        if (rest := min(self._rest_s(), timeout_s)) > 0:
            time.sleep(rest)
            timeout_s -= rest
        batch = self._read(max(timeout_s, 0.0))
        keeping_up = batch and len(batch) < MAX_BATCH // 2 and self.is_live
        self._delivered_at = time.monotonic() if keeping_up else 0.0
        return batch

    def __iter__(self) -> Iterator[Sequence[Packet]]:
        return iter(self.read, None)

    @abstractmethod
    def _read(self, timeout_s: float) -> Sequence[Packet] | None: ...

    def expect(self, time_ns: int | None) -> None:
        """Tells the source that no packet is needed until the one of this time, so it may sleep
        till then."""
        self._expected_ns = time_ns

    def _rest_s(self) -> float:
        return self._delivered_at + self.batch_s - time.monotonic()

    def senders(self) -> list[SenderStatus]:
        return []

    def take_interrupted(self) -> list[str]:
        """The receivers that were unplugged or have rebooted since the last call."""
        taken = self._interrupted.copy()
        self._interrupted.clear()
        return taken

    def close(self) -> None:  # noqa: B027
        """Release the socket or file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Watchdog:
    """A radio's firmware can stop without a word, even after hours."""

    def __init__(self, source: PacketSource) -> None:
        self._source = source
        self._heard_at = time.monotonic()
        self._stalled = False

    def update(self, heard: bool) -> None:
        now, source = time.monotonic(), self._source
        silence = now - self._heard_at
        if heard:
            if self._stalled:
                warn_again(f"{source.name}: CSI is back after {silence:.0f} s")
            self._heard_at, self._stalled = now, False
        elif silence > SILENCE_S and not self._stalled and source.is_live:
            self._stalled = True
            warn_again(f"{source.name}: no CSI for {silence:.0f} s; {source.silence_advice}")
