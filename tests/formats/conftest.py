import io
import warnings

import numpy as np
import pytest

from csi_edge import read
from csi_edge.formats.writer import PcapWriter, encode_frames, encode_payloads


class Packets:
    """Random samples, and the pcap that holds them 10 ms apart."""

    def __init__(self, count=6, width=64, seed=0, source="10.10.10.10", **header):
        self.samples = np.random.default_rng(seed).integers(-8192, 8192, (count, width, 2), "i2")
        self.csi = self.samples[..., 0] + 1j * self.samples[..., 1]
        self.time_ns = 1_700_000_000_123_456_000 + 10_000_000 * np.arange(count, dtype=np.int64)
        self.payloads = encode_payloads(self.samples, **header)
        self.frames = encode_frames(self.payloads, source)

    @property
    def pcap(self):
        return self.pcap_of(self.frames)

    def pcap_of(self, frames, link_type=1):
        file = io.BytesIO()
        writer = PcapWriter(file, link_type)
        for number, frame in enumerate(frames):
            writer.write(bytes(frame), int(self.time_ns[0]) + 10_000_000 * number)
        return file.getvalue()


@pytest.fixture(scope="session")
def packets():
    return Packets


@pytest.fixture(scope="session")
def read_bytes():
    """Read content from memory. A warning is an error unless `warns` matches it."""

    def run(content, warns=None, **options):
        content = content.encode() if isinstance(content, str) else content
        with pytest.warns(match=warns) if warns else warnings.catch_warnings(action="error"):
            return read(io.BytesIO(content), **options)

    return run
