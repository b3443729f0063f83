"""Files whose parsers we cannot bound ourselves."""

import gzip
import io
import json
import os
import signal

import numpy as np
import pytest
from scipy.io import savemat

from csi_edge import InputError
from csi_edge.formats import bounded as limits
from csi_edge.formats.bounded import bounded
from tests.formats.test_matrices import saved

h5py = pytest.importorskip("h5py")

CSI = np.random.default_rng(0).random((3000, 52), np.float32) + 5


def hdf5(fill):
    with h5py.File(file := io.BytesIO(), "w") as root:
        fill(root)
    return file.getvalue()


def test_a_parser_gives_its_result_or_its_error():
    np.testing.assert_array_equal(bounded(lambda: CSI, 0), CSI)
    with pytest.raises(json.JSONDecodeError):
        bounded(lambda: json.loads("["), 0)


def test_a_crash_is_a_damaged_file():
    with pytest.raises(InputError, match="crashed"):
        bounded(lambda: os.kill(os.getpid(), signal.SIGSEGV), 0)


@pytest.mark.skipif(not os.access("/proc/self/statm", os.R_OK), reason="only Linux limits memory")
def test_memory_is_limited_by_the_size_of_the_file():
    def parse():
        return len(np.empty(1 << 30, np.uint8))

    with pytest.raises(InputError, match="past the limit of 256 MiB"):
        bounded(parse, 0)
    assert bounded(parse, 20 << 20) == 1 << 30


def test_a_parser_that_spins_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "_SECONDS", 1)
    with pytest.raises(InputError, match="taking too long"):
        bounded(lambda: sum(range(10**15)), 0)
    with pytest.raises(InputError, match="taking too long"):
        bounded(lambda: limits.next_step() or sum(range(10**15)), 1 << 30)


def test_arrays_that_hold_next_to_nothing(read_bytes):
    zeros = np.zeros((100_000, 52), np.float32)
    for content in (
        hdf5(lambda root: root.create_dataset("csi", zeros.shape, "f4", chunks=(1, 1))),
        saved(np.savez_compressed, csi=zeros),
        saved(savemat, {"csi": zeros}, do_compression=True),
    ):
        with pytest.raises(InputError, match="unpacks to over 100 times"):
            read_bytes(content)


@pytest.mark.parametrize("chunks", [(1, 52), (7, 1), (3000, 52)])
def test_hdf5_in_chunks_of_any_shape(read_bytes, chunks, monkeypatch):
    monkeypatch.setattr("csi_edge.formats.matrices.hdf5._SMALL_VALUES", 100)
    content = hdf5(lambda root: root.create_dataset("csi", data=CSI, chunks=chunks))
    np.testing.assert_array_equal(read_bytes(content).streams[0].csi, CSI)


def test_hdf5_beside_what_would_expand(read_bytes):
    def fill(root):
        root["csi"] = CSI
        root.create_dataset("note", (10**8,), "S8", chunks=(10**5,))
        for number in range(40):
            root[f"loop{number}"] = root["/"]

    np.testing.assert_array_equal(read_bytes(hdf5(fill)).streams[0].csi, CSI)


@pytest.mark.parametrize(
    ("form", "filler", "cause"),
    [(b"[%s,", b'{"csi":[]},', "unpacks to over 100 times"), (b"%s\n", b"{}\n", "without samples")],
)
def test_gzipped_json_that_holds_next_to_nothing(read_bytes, form, filler, cause):
    record = json.dumps({"time": 1.7e9, "csi": list(range(1, 53))}).encode()
    with pytest.raises(InputError, match=cause):
        read_bytes(gzip.compress(form % record + filler * 4_000_000, 3))
