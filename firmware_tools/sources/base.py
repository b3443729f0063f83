"""The interface of every source."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Self

from csi_edge.firmware_tools.envelope import SenderStatus
from csi_edge.firmware_tools.packet import Packet

MAX_BATCH = 512


class PacketSource(ABC):
    """Delivers packets in batches. Nothing queues here: the kernel holds what is not yet read."""

    is_live = True
    is_local = True  # only radios that the user plugged in or named can reach it
    # Waking up costs more than handling a packet, so dense traffic is gathered for this long.
    # A packet that follows a longer silence is delivered at once.
    batch_s = 0.001

    def __init__(self, name: str) -> None:
        self.name = name
        self.dropped: Counter[str] = Counter()  # reason -> packets
        self._delivered_at = 0.0

    def read(self, timeout_s: float = 0.1) -> list[Packet] | None:
        """The next packets; an empty list if none came in time, and None at the end."""
        if (rest := min(self._delivered_at + self.batch_s - time.monotonic(), timeout_s)) > 0:
            time.sleep(rest)
            timeout_s -= rest
        batch = self._read(max(timeout_s, 0.0))
        keeping_up = batch and len(batch) < MAX_BATCH // 2 and self.is_live
        self._delivered_at = time.monotonic() if keeping_up else 0.0
        return batch

    def __iter__(self) -> Iterator[list[Packet]]:
        return iter(self.read, None)

    @abstractmethod
    def _read(self, timeout_s: float) -> list[Packet] | None: ...

    def senders(self) -> list[SenderStatus]:
        return []

    def close(self) -> None:  # noqa: B027
        """Release the socket or file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
