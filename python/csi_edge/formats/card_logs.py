"""The logs of Wi-Fi cards: Intel 5300, Atheros, FeitCSI and PicoScenes. See csrc/formats/cards."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from csi_edge._packets import CardLogDecoder
from csi_edge.formats.capture import Capture, Stream
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.source import Source
from csi_edge.formats.subcarriers import Tones, encode_chanspec, frame_tones, grouped_tones


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    decoder, taken = CardLogDecoder(source.peek()), 0
    for block in source.blocks():
        decoder.feed(block)
        if decoder.offset - taken >= chunk_bytes:
            taken = decoder.offset
            yield Capture(source.name, "", *_take(decoder))
    decoder.end()
    problems = []
    if lost := decoder.lost_bytes:
        at = decoder.damage_offset
        problems.append(f"is damaged at byte {at}; {lost} bytes in all are unreadable")
    streams, skipped = _take(decoder)
    if decoder.is_cut:
        skipped["cut off by the end of the file"] = 1
    if decoder.is_cut or source.cut:
        problems.append(
            f"is cut short after byte {decoder.offset}; the packets before that are kept"
        )
    yield Capture(source.name, "", streams, skipped, problems=tuple(problems))


def _take(decoder: CardLogDecoder) -> tuple[tuple[Stream, ...], dict[str, int]]:
    links, skipped = decoder.take()
    streams = []
    for transmitter, frame_type, chip, frame, tuning, antennas in links:
        layout, tones = _layout(chip, *frame)
        chanspec = _chanspec(*tuning)
        address = transmitter.hex(":") or None
        streams += [
            Stream(
                csi=csi,
                tones=tones,
                time_ns=time_ns,
                rssi=rssi,
                sequence=sequence,
                transmitter=address,
                frame_type=frame_type,
                core=connector,
                spatial_stream=spatial_stream,
                chip=chip,
                chanspec=chanspec,
                layout=layout,
            )
            for connector, spatial_stream, csi, time_ns, rssi, sequence in antennas
        ]
    return tuple(streams), skipped


@lru_cache(maxsize=256)
def _layout(
    chip: str, width: int, streams: int, mhz: int, is_he: bool, offset: int, listed: bytes
) -> tuple[str, Tones]:
    """The kind of frame, such as "ht20 at -32 x2", and its tones.

    The count of spatial streams is part of it: with another count the sender maps its antennas in
    another way, and the first stream is then another channel.
    """
    name, tones = frame_tones(width, is_he) or ("unknown", np.arange(width, dtype=np.int16))
    if listed:
        name, tones = name.replace("unknown", "listed"), np.frombuffer(listed, np.int16)
        offset = (int(tones.min()) + int(tones.max())) // 2
    elif chip == "iwl5300":
        name, tones = "ht40" if mhz == 40 else "ht20", grouped_tones(mhz)
    if name != "unknown" and not listed:
        tones = tones + np.int16(offset)
    tones.flags.writeable = False
    return name + f" at {offset:+}" * bool(offset) + f" x{streams}" * (streams > 1), tones


@lru_cache(maxsize=256)
def _chanspec(primary_mhz: int, centre_mhz: int, mhz: int) -> int | None:
    first = 2407 if primary_mhz < 2484 else 5000 if primary_mhz < 5955 else 5950
    channel, between = (14, 0) if primary_mhz == 2484 else divmod(primary_mhz - first, 5)
    if between or not 0 < channel < 234 or mhz not in (20, 40, 80, 160):
        return None  # unknown, or a software radio off Wi-Fi's channels
    place, unaligned = divmod(primary_mhz - (centre_mhz - mhz // 2 + 10), 20)
    known = not unaligned and 0 <= place < mhz // 20
    return encode_chanspec(channel, mhz, place if known else None, six_ghz=first == 5950)
