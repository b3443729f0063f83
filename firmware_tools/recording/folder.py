"""The folder that takes are recorded into: a folder per class, which csi-train reads as it is."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from csi_edge.errors import InputError
from csi_edge.firmware_tools.packet import Packet
from csi_edge.formats.writer import PcapWriter, wrap_payload

# Hidden, so that training passes over them.
UNFINISHED = ".unfinished"
REJECTED = ".rejected"
LOG = ".takes.jsonl"
FORMAT_VERSION = 1

MAX_LABEL_BYTES = 100
SYNC_S = 0.5


def check_label(text: str) -> str:
    """A label becomes the name of a folder."""
    label = text.strip()
    plain = label.isprintable() and not label.startswith(".") and not set(label) & set("/\\")
    if not label or not plain or len(label.encode()) > MAX_LABEL_BYTES:
        raise InputError(
            f"{label[:40]!r} cannot be a label: it needs 1 to {MAX_LABEL_BYTES} bytes, "
            "no slash and no leading dot"
        )
    return label


def parse_classes(text: str) -> list[str]:
    labels = [check_label(name) for name in text.split(",") if name.strip()]
    if not labels:
        raise InputError(f"{text!r} names no class; write them as pick,place")
    return list({label.casefold(): label for label in labels}.values())


class GrowingPcap:
    """A new file that is a whole capture after every `append`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")
        self._writer = PcapWriter(self._file)
        self._whole_bytes = 0
        self._synced_at = time.monotonic()
        self.append([])

    def append(self, packets: list[Packet]) -> None:
        try:
            for receiver, time_ns, payload in packets:
                self._writer.write(wrap_payload(payload, receiver), time_ns)
            self._file.flush()
            self._whole_bytes = self._file.tell()
            if time.monotonic() - self._synced_at > SYNC_S:
                os.fsync(self._file.fileno())
                self._synced_at = time.monotonic()
        except OSError as error:
            with suppress(OSError):
                self._file.close()
            with suppress(OSError):
                os.truncate(self.path, self._whole_bytes)
            raise InputError(f"{self.path}: {error.strerror}; all before that is kept") from error

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                os.fsync(self._file.fileno())


class TakeFolder:
    """A take grows among the unfinished ones, and moves to its class only when it is whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def count(self, label: str) -> int:
        return sum(1 for _ in (self.path / self._spelling(label)).glob("[!.]*.pcap"))

    def unfinished(self) -> list[Path]:
        return sorted((self.path / UNFINISHED).glob("*.pcap"))

    def begin(self, label: str | None) -> GrowingPcap:
        stem = f"{label or 'unlabelled'}_{time.strftime('%Y%m%d-%H%M%S')}"
        return GrowingPcap(_free_path(self.path / UNFINISHED, stem))

    def keep(self, take: Path, label: str) -> Path:
        label = self._spelling(label)
        return take.rename(_free_path(self.path / label, label))

    def reject(self, take: Path, label: str | None) -> Path:
        return take.rename(_free_path(self.path / REJECTED, label or "unlabelled"))

    def log(self, entry: dict[str, object]) -> None:
        with (self.path / LOG).open("a") as file:
            print(json.dumps({"format_version": FORMAT_VERSION, **entry}), file=file)

    def _spelling(self, label: str) -> str:
        """`Arc` and `arc` are one class."""
        names = (path.name for path in self.path.iterdir() if path.is_dir())
        return next((name for name in names if name.casefold() == label.casefold()), label)


def _free_path(folder: Path, stem: str) -> Path:
    folder.mkdir(exist_ok=True)
    taken = {path.name for path in folder.iterdir()}
    number = len(taken)
    while (name := f"{stem}_{number:03d}.pcap") in taken:
        number += 1
    return folder / name
