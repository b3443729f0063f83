"""The folder that takes are recorded into: a folder per class, which csi-train reads as it is."""

import json
import os
import time
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import lock_descriptor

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
    label = unicodedata.normalize("NFC", text.strip())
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
    return list(dict.fromkeys(labels))


class GrowingPcap:
    """A file that is a whole capture after every `append`, and has no other writer.

    With `overwrite`, what the file held is kept until the first packet arrives.
    """

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._holds_old = overwrite and path.exists()
        self._file = path.open("r+b" if self._holds_old else "xb")
        if not lock_descriptor(self._file.fileno(), blocking=False):
            self._file.close()
            raise InputError(f"{path}: another command is writing to this file")
        self._writer: PcapWriter | None = None
        self._whole_bytes = 0
        self._synced_at = time.monotonic()
        self.append([])

    def append(self, packets: list[Packet]) -> None:
        if self._holds_old and not packets:
            return
        try:
            if self._writer is None:
                self._file.truncate(0)
                self._writer, self._holds_old = PcapWriter(self._file), False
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
    """A take grows among the unfinished ones, and moves to its class only when it is whole.

    The caller holds the folder. `check_classes(new, present)` refuses what training would misread.
    """

    def __init__(
        self, path: Path, check_classes: Callable[[Collection[str], Collection[str]], None]
    ) -> None:
        self.path, self._check_classes = path, check_classes
        self._made: list[Path] = []
        path.mkdir(parents=True, exist_ok=True)

    def admit(self, labels: Sequence[str]) -> list[str]:
        """Makes each label's class folder, and returns their names. Only making a folder shows
        whether the file system accepts its name."""
        present = self._classes()
        names = [_spelling(check_label(label), present) for label in labels]
        self._check_classes(names, [name for name in present if name not in names])
        for name in names:
            if name not in present:
                try:
                    (self.path / name).mkdir()
                except OSError as error:  # also a and A, on a disk that ignores case
                    raise InputError(
                        f"{name!r} cannot be a folder here: {error.strerror}"
                    ) from None
                self._made.append(self.path / name)
                if name not in self._classes():
                    raise InputError(f"{name!r} cannot be a folder here: the disk respells it")
        return list(dict.fromkeys(names))

    def close(self) -> None:
        """Removes the folders of classes that got no take."""
        for path in self._made:
            with suppress(OSError):
                path.rmdir()

    def count(self, label: str) -> int:
        return sum(1 for _ in (self.path / label).glob("[!.]*.pcap"))

    def unfinished(self) -> list[Path]:
        return sorted((self.path / UNFINISHED).glob("*.pcap"))

    def begin(self, label: str | None) -> GrowingPcap:
        stem = f"{label or 'unlabelled'}_{time.strftime('%Y%m%d-%H%M%S')}"
        return GrowingPcap(_free_path(self.path / UNFINISHED, stem))

    def keep(self, take: Path, label: str) -> Path:
        return take.rename(_free_path(self.path / label, label))

    def reject(self, take: Path, label: str | None) -> Path:
        return take.rename(_free_path(self.path / REJECTED, label or "unlabelled"))

    def log(self, entry: dict[str, object]) -> None:
        with (self.path / LOG).open("a") as file:
            print(json.dumps({"format_version": FORMAT_VERSION, **entry}), file=file)

    def _classes(self) -> list[str]:
        return [entry.name for entry in os.scandir(self.path) if entry.is_dir()]


def _spelling(label: str, present: list[str]) -> str:
    """`Arc` goes to the class `arc`, as in training. A single letter keeps its case."""

    def caseless(name: str) -> str:
        name = unicodedata.normalize("NFC", name)
        return name.lower() if len(name) > 1 else name

    alike = (name for name in present if caseless(name) == caseless(label))
    return label if label in present else next(alike, label)


def _free_path(folder: Path, stem: str) -> Path:
    folder.mkdir(exist_ok=True)
    taken = {path.name for path in folder.iterdir()}
    number = len(taken)
    while (name := f"{stem}_{number:03d}.pcap") in taken:
        number += 1
    return folder / name
