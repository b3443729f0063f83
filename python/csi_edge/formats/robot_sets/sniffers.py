"""The list of decoded sniffers that RoboFiSense's .cmplx and RoboMNIST's JSON both hold."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from csi_edge.errors import InputError
from csi_edge.formats.capture import Capture
from csi_edge.formats.limits import MAX_RECEIVERS
from csi_edge.formats.options import ReadOptions
from csi_edge.formats.subcarriers import fft_tones
from csi_edge.formats.values import CaptureBuilder, nanoseconds, numeric, rssi_column


def from_sniffers(source: str, sniffers: list[Any], identity: str, options: ReadOptions) -> Capture:
    """Each sniffer is a dict, and `identity` is the key that names it."""
    if len(sniffers) > MAX_RECEIVERS:
        raise InputError(f"has {len(sniffers)} receivers; the limit is {MAX_RECEIVERS}")
    builder = CaptureBuilder(source)
    seen = set()
    for sniffer in sniffers:
        if not isinstance(sniffer, dict) or "complex_csi" not in sniffer:
            raise InputError("holds no CSI: an entry has no complex_csi")
        if not isinstance(sniffer.get(identity), str | int | float):
            raise InputError(f"an entry has no {identity}, so its receiver is unknown")
        receiver = str(sniffer[identity]).removesuffix(".0")
        if receiver in seen:
            raise InputError(f"holds receiver {receiver!r:.40} twice")
        seen.add(receiver)
        _add(builder, receiver, sniffer, options.rate_hz)
    return without_phantoms(builder.build())


def without_phantoms(capture: Capture) -> Capture:
    """A packet that escapes the address rewriting shows up as a receiver of its own."""
    packets: Counter[str] = Counter()
    for stream in capture.streams:
        packets[stream.receiver] += len(stream)
    real = tuple(stream for stream in capture.streams if packets[stream.receiver] > 1)
    if not real or not (phantoms := len(capture.streams) - len(real)):
        return capture
    skipped = capture.skipped | {"of a phantom receiver": phantoms}
    return replace(capture, streams=real, skipped=skipped)


def _add(
    builder: CaptureBuilder, name: str, sniffer: dict[str, Any], rate_hz: float | None
) -> None:
    csi = numeric("complex_csi", sniffer["complex_csi"])
    if not csi.size:
        builder.problems.append(f"receiver {name!r:.40} has no packets")
        return
    if csi.ndim != 2:
        raise InputError(f"its complex_csi has shape {csi.shape}, not packets by subcarriers")
    times, rss = sniffer.get("time_stamp_ns"), sniffer.get("RSS")
    if times is None and rate_hz:
        times = np.arange(len(csi)) * (1e9 / rate_hz)
    time_ns = None if times is None else nanoseconds(numeric("time_stamp_ns", times))
    rssi = None if rss is None else rssi_column(numeric("RSS", rss))
    # Both data sets were captured on Raspberry Pis, and keep the wire's columns.
    as_sent = csi.shape[1] in (64, 128, 256)
    known = {"tones": fft_tones(csi.shape[1]), "chip": "43455c0"} if as_sent else {}
    builder.add(csi, time_ns, rssi, receiver=name, **known)
