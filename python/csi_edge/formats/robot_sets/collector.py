"""The pickles of the RoboFiSense collector: raw packets (.dat) and decoded ones (.cmplx)."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_RECEIVERS
from csi_edge.formats.nexmon import PacketDecoder
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.robot_sets.pickles import load_pickle
from csi_edge.formats.robot_sets.sniffers import from_sniffers, without_phantoms
from csi_edge.formats.source import Source

# A pickle can name one remembered object many times over, for two bytes each.
_MAX_GROWTH = 2
_FREE_BYTES = 32 << 20


def read(source: Source, options: ReadOptions, chunk_bytes: float) -> Iterator[Capture]:
    content = source.whole()
    data = load_pickle(content)
    budget = _FREE_BYTES + _MAX_GROWTH * len(content)
    if not isinstance(data, list | dict) or len(data) > MAX_RECEIVERS:
        raise InputError(f"is a pickle, but not a list or dict of up to {MAX_RECEIVERS} sniffers")
    if isinstance(data, dict):
        yield without_phantoms(_decode_packets(source.name, data, options, budget))
    else:
        _check_arrays(data, budget)
        yield from_sniffers(source.name, data, "collector_ip", options)


def _decode_packets(name: str, data: dict[Any, Any], options: ReadOptions, budget: int) -> Capture:
    if not all(isinstance(packets, dict) for packets in data.values()):
        raise InputError("is a pickle, but not of the form {sniffer: {time: packet}}")
    _check_growth(2 * sum(map(len, data.values())), budget // 16)
    decoder = PacketDecoder(options.chip, name)
    malformed = size = 0
    for sniffer, packets in data.items():
        receiver = ascii(str(sniffer)[:64])[1:-1]
        refused, added = decoder.add_payloads(packets, receiver, budget - size)
        malformed += refused
        _check_growth(size := size + added, budget)
    capture = decoder.take()
    skipped = Counter(capture.skipped) + Counter({"not bytes under a time in ns": malformed})
    return replace(capture, skipped=dict(skipped))


def _check_arrays(sniffers: list[Any], budget: int) -> None:
    """Nested lists could expand without bound on their way to an array, so only flat ones pass."""
    size = 0
    for sniffer in sniffers:
        for key in ("complex_csi", "time_stamp_ns", "RSS") if isinstance(sniffer, dict) else ():
            value = sniffer.get(key)
            if isinstance(value, np.ndarray):
                _check_growth(size := size + value.nbytes, budget)
            elif isinstance(value, list) and all(type(item) in (int, float) for item in value):
                _check_growth(size := size + len(value), budget)
            elif value is not None:
                raise InputError(f"its {key} is not a NumPy array")


def _check_growth(size: int, budget: int) -> None:
    if size > budget:
        raise InputError("is a pickle that repeats its own content far beyond its size")
