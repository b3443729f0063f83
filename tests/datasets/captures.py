"""Small real pcaps whose packets say which they are."""

import numpy as np

from csi_edge.formats.writer import PcapWriter, encode_frames, encode_payloads

START_NS = 1_741_944_413_000_000_000  # 2025-03-14 09:26:53 UTC
ROUTER, NEIGHBOUR = "02:00:00:00:00:01", "02:00:00:00:00:02"
NUMBER, MARK = 40, 41  # the columns whose real parts hold a packet's number and its stream's mark


def stream(packets=40, rate=10, mark=0, start_s=0, times_s=None, width=64, receiver=None, **header):
    """(time, frame) pairs. The samples depend on `mark`, so two marks are two recordings."""
    times_s = start_s + np.arange(packets) / rate if times_s is None else np.asarray(times_s)
    samples = np.random.default_rng(mark).integers(400, 440, (len(times_s), width, 2), np.int16)
    samples[:, NUMBER, 0], samples[:, MARK, 0] = np.arange(len(times_s)), mark
    frames = encode_frames(encode_payloads(samples, **header), receiver or "10.10.10.10")
    return [(START_NS + round(t * 1e9), f.tobytes()) for t, f in zip(times_s, frames, strict=True)]


def write(path, *streams, **settings):
    """One stream is written in its own order, and several are merged by time."""
    streams = streams or [stream(**settings)]
    records = streams[0] if len(streams) == 1 else sorted(pair for s in streams for pair in s)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for time_ns, frame in records:
            writer.write(frame, time_ns)
    return path


def write_all(folder, *names, **settings):
    for mark, name in enumerate(names):
        write(folder / name, mark=mark, **settings)
    return folder


def numbers(window):
    """(receivers, packets) of a raw window."""
    return window[..., NUMBER, 0].tolist()


def marks(window):
    return window[:, 0, MARK, 0].tolist()
