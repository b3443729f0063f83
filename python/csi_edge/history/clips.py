"""The folder of clips: short captures of what went wrong, within a budget."""

import gzip
import io
import re
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.atomic import write_atomically

if TYPE_CHECKING:
    from csi_edge.formats.capture import Stream

_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[a-z_]+\.pcap\.gz")  # no other file is ever deleted
_DAY_S = 86_400
_BLOCK_BYTES = 4096


def clip_name(start: float, kind: str) -> str:
    """It holds no label, which could be any text."""
    stamp = datetime.fromtimestamp(start, UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3]
    return f"{stamp}Z-{kind}.pcap.gz"


def list_clips(folder: Path) -> dict[str, int]:
    """The bytes that each takes on the disk, the first written first."""
    found = []
    for path in folder.glob("*"):
        if _NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # a running csi-live has just made room
                found.append((path.stat(), path.name))
    found.sort(key=lambda each: (each[0].st_mtime_ns, each[1]))
    return {name: _on_disk(status.st_size) for status, name in found}


def encode_clip(streams: Sequence["Stream"]) -> bytes:
    """A gzipped pcap of decoded packets, which keeps any radio's samples and description."""
    from csi_edge.firmware_tools.packet import receiver_address
    from csi_edge.formats.decoded import payloads
    from csi_edge.formats.writer import PcapWriter, wrap_payload

    addresses: dict[str, str] = {}
    for name in dict.fromkeys(each.receiver for each in streams):
        addresses[name] = receiver_address(name, addresses.values())
    packets = [
        (time_ns, addresses[stream.receiver], payload)
        for stream in streams
        if stream.time_ns is not None
        for time_ns, payload in zip(stream.time_ns.tolist(), payloads(stream), strict=True)
    ]
    content = io.BytesIO()
    with gzip.GzipFile(fileobj=content, mode="wb", compresslevel=1, mtime=0) as file:
        writer = PcapWriter(file)  # type: ignore[arg-type]
        for time_ns, address, payload in sorted(packets):
            writer.write(wrap_payload(payload, address), time_ns)
    return content.getvalue()


class ClipFolder:
    """The oldest clips make room. To spare an SD card, a day writes about one budget at most.

    Unknowns leave half of that allowance to deviations, since passers-by can make very many.
    """

    def __init__(self, folder: Path, budget: int) -> None:
        self._folder, self._budget = folder, budget
        self._sizes = OrderedDict(list_clips(folder))
        self._allowance, self._time = float(budget), 0.0
        if budget:  # a budget of 0 stops new clips, and deletes no old ones
            self._make_room(0)

    def is_allowed(self, time: float, is_deviation: bool) -> bool:
        earned = self._budget * max(0.0, time - self._time) / _DAY_S
        self._allowance, self._time = min(self._allowance + earned, self._budget), time
        return self._allowance > (0 if is_deviation else self._budget / 2)

    def add(self, name: str, content: bytes, more_bytes: int = 0) -> bool:
        """`more_bytes` are written elsewhere for this clip. False if it can never fit."""
        size = _on_disk(len(content))
        self._allowance -= size + more_bytes
        if size > self._budget:
            return False
        self._make_room(size)
        write_atomically(self._folder / name, content)
        self._sizes[name] = size
        return True

    def _make_room(self, size: int) -> None:
        excess = sum(self._sizes.values()) + size - self._budget
        while excess > 0:
            name, freed = self._sizes.popitem(last=False)
            (self._folder / name).unlink(missing_ok=True)
            excess -= freed


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
