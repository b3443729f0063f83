"""pcap and pcapng, as decoded streams or record by record."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from csi_edge._packets import ContainerWalker
from csi_edge.errors import CsiWarning, InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.nexmon import PacketDecoder
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source, SourceLike, open_source

_PCAPNG_MAGIC = b"\n\r\r\n"


class Record(NamedTuple):
    time_ns: int
    link_type: int
    frame: bytes


class RecordSplitter:
    """Feed it a container's bytes in pieces of any size."""

    def __init__(self) -> None:
        self._walker = ContainerWalker()

    def feed(self, chunk: bytes) -> list[Record]:
        """The records that `chunk` completes. Raises once all before a damaged place are out."""
        found = self._walker.split(chunk)
        if self._walker.damage and not found:
            raise InputError(_damage(self._walker))
        return [Record(*record) for record in found]


def records(source: SourceLike) -> Iterator[Record]:
    """Every record, CSI or not, as soon as it arrives. A cut or damage gives a warning."""
    walker = ContainerWalker(resumes=True)
    with open_source(source) as opened:
        for block in opened.blocks():
            yield from map(Record._make, walker.split(block))
            if walker.damage and not walker.damage_offset:
                break
        if not (walker.damage_offset if walker.damage else walker.offset):
            raise InputError("is not a pcap or pcapng capture")
        for problem in _problems(walker, opened):
            warnings.warn(f"{opened.name}: {problem}", CsiWarning, stacklevel=2)


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    format = "pcapng" if source.peek(4) == _PCAPNG_MAGIC else "pcap"
    walker = ContainerWalker(resumes=True)
    decoder = PacketDecoder(options.chip, source.name, format)
    taken = 0
    for block in source.blocks():
        walker.decode(block, decoder)
        if walker.damage and not walker.damage_offset:
            break
        if walker.offset - taken >= chunk_bytes:
            taken = walker.offset
            yield decoder.take()
    last = decoder.take()
    if walker.inside_record and walker.offset:
        last.skipped["cut off by the end of the file"] = 1
    problems = _problems(walker, source)
    yield replace(last, problems=problems) if problems else last


def _problems(walker: ContainerWalker, source: Source) -> tuple[str, ...]:
    if walker.damage and not walker.damage_offset:
        return (_damage(walker),)
    problems = []
    if walker.damage:
        problems.append(f"{_damage(walker)}; {walker.lost_bytes} bytes in all are unreadable")
    if walker.inside_record or source.cut:
        problems.append(
            f"is cut short after byte {walker.offset}; the packets before that are kept"
        )
    return tuple(problems)


def _damage(walker: ContainerWalker) -> str:
    return f"is damaged at byte {walker.damage_offset}, where {walker.damage}"
