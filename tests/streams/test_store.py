from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge.errors import CsiWarning
from csi_edge.features.samples import as_complex
from csi_edge.formats.capture import Capture, Stream
from csi_edge.streams.store import Store, compact, store_streams

CSI = (np.arange(120).reshape(30, 4) * (1 - 2j)).astype(np.complex64)
STREAM = Stream(csi=CSI, tones=np.arange(4, dtype=np.int16))


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1, np.int16), (0.5, np.complex64), (1000, np.complex64)]
)
def test_samples_are_compact_only_where_that_is_exact(scale, dtype):
    rows = compact(CSI * scale)
    assert rows.dtype == dtype
    assert np.array_equal(as_complex(rows), CSI * scale)


@given(st.integers(1, 30), st.integers(0, 500), st.lists(st.integers(0, 29), min_size=1))
def test_rows_come_back_from_memory_and_disk(chunk, memory_bytes, packets):
    csi = CSI + np.float32(0.25) * (np.arange(30) == 17)[:, None]
    chunks = (
        Capture("file", "npy", (replace(STREAM, csi=csi[first : first + chunk]),))
        for first in range(0, 30, chunk)
    )
    (track,) = store_streams(chunks, Store(memory_bytes))
    assert np.array_equal(as_complex(track.take(np.sort(packets))), csi[np.sort(packets)])


def test_times_too_coarse_to_tell_packets_apart_are_not_used():
    stream = replace(STREAM, time_ns=np.arange(30) // 10 * 10**9)
    with pytest.warns(CsiWarning, match="times do not advance"):
        (track,) = store_streams([Capture("file", "csv", (stream,))], Store())
    assert (track.timed, len(track)) == (False, 30)
