"""Recognising a file by its content, and what holds for all readers alike.

A reader is a module with `read(source, options, chunk_bytes) -> Iterator[Capture]`. To add one,
name it in `_READERS` and teach `recognise` its first bytes.
"""

import math
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

from csi_edge.errors import CsiWarning, InputError
from csi_edge.formats.capture import Capture, Stream, receiver_order
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.signatures import (
    ARRAY_FORMATS,
    describe_foreign,
    is_likely_csi,
    recognise,
    recognise_binary,
)
from csi_edge.formats.source import Source, SourceLike, head_of, open_source

Reader = Callable[[Source, ReadOptions, float], Iterator[Capture]]

CHUNK_BYTES = 4 << 20

_READERS = {
    "pcap": "container",
    "pcapng": "container",
    "dat": "robot_sets.collector",
    "cmplx": "robot_sets.collector",
    "robomnist": "robot_sets.robomnist",
    **dict.fromkeys(("intel5300", "atheros", "feitcsi", "picoscenes"), "card_logs"),
    "esp32": "esp32.reader",
    **dict.fromkeys(("csv", "json", *ARRAY_FORMATS), "matrices.read"),
}
# What a capture of a busy interface holds anyway. Every other reason means that CSI was lost.
HARMLESS = {
    "not IP",
    "IP but not UDP",
    "IP fragments",
    "UDP on a port other than 5500",
    "of a link type without CSI (capture on wlan0, not on mon0)",
    "without the Nexmon magic bytes",
    "log lines",
    "frames without CSI",
    "of a phantom receiver",
}
_DOCUMENTS = (".md", ".rst", ".html", ".py", ".ipynb", ".m", ".c", ".h", ".cc", ".cpp")
_PAGE_BYTES = 4096
_DEFAULTS = ReadOptions()


def read(source: SourceLike, options: ReadOptions = _DEFAULTS, **overrides: Any) -> Capture:
    """Read a path, "-" for stdin, or an open binary file, in any supported format.

    The overrides are the fields of `ReadOptions`, or `packet_rate` for its `rate_hz`. Streams come
    ordered by receiver, and within one receiver the longest first.
    """
    if "packet_rate" in overrides:
        overrides["rate_hz"] = overrides.pop("packet_rate")
    if unknown := overrides.keys() - vars(options).keys():
        raise InputError(
            f"there is no option {min(unknown)!r}; there are {', '.join(vars(options))}"
        )
    (capture,) = _read(source, replace(options, **overrides) if overrides else options, math.inf)
    return capture


def read_chunks(
    source: SourceLike, options: ReadOptions = _DEFAULTS, chunk_bytes: int = CHUNK_BYTES
) -> Iterator[Capture]:
    """Read in bounded memory. Each chunk has its own counts; `Stream.key` joins the streams."""
    return _read(source, options, chunk_bytes)


def sniff(path: str | os.PathLike[str]) -> str | None:
    """The format of a file that looks like a capture, by its first bytes; None for any other."""
    if os.fspath(path).lower().endswith(_DOCUMENTS):  # these may quote a capture
        return None
    if (format := _capture_format(path)) and format not in ARRAY_FORMATS:
        return format
    try:
        head = head_of(path)
    except InputError as error:  # unreadable, or a damaged archive
        if isinstance(error.__cause__, PermissionError):
            warnings.warn(f"{error}; passed over", CsiWarning, stacklevel=2)
        return None
    format = recognise(head)
    return format if format and is_likely_csi(format, head, path) else None


def _capture_format(path: str | os.PathLike[str]) -> str | None:
    """Recognises a radio's own format from one page, which keeps large folders quick."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return recognise_binary(os.pread(descriptor, _PAGE_BYTES, 0))
        finally:
            os.close(descriptor)
    except OSError:
        return None


def reader_of(source: Source) -> tuple[str, Reader]:
    """The source's format, and the function that reads it."""
    if not (format := recognise(source.peek())):
        raise InputError(describe_foreign(source.peek()))
    return format, import_module(f"csi_edge.formats.{_READERS[format]}").read


def _stream_order(stream: Stream) -> tuple[str, int]:
    return stream.receiver and receiver_order(stream.receiver), -len(stream)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in Counter(counts).most_common())


def _read(source: SourceLike, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    skipped: dict[str, int] = {}
    repaired: dict[str, int] = {}
    problems: list[str] = []
    found = False
    with open_source(source) as opened:
        format, reader = reader_of(opened)
        for chunk in reader(opened, options, chunk_bytes):
            for total, counts in ((skipped, chunk.skipped), (repaired, chunk.repaired)):
                total.update({reason: total.get(reason, 0) + n for reason, n in counts.items()})
            problems += chunk.problems
            found = found or bool(chunk.streams)
            streams = tuple(sorted(chunk.streams, key=_stream_order))
            yield replace(chunk, format=format, streams=streams)
        if not found:
            held = f"its records are {_counted(skipped)}" if skipped else "it has no packets"
            raise InputError("; ".join(["holds no CSI", held, *problems]))
    if lost := {reason: count for reason, count in skipped.items() if reason not in HARMLESS}:
        problems.append(f"skipped packets: {_counted(lost)}")
    if repaired:
        problems.append(f"values replaced by the previous packet's: {_counted(repaired)}")
    if problems:
        warnings.warn(f"{opened.name}: {'; '.join(problems)}", CsiWarning, stacklevel=3)
