"""Whatever happens to a good file, reading it gives sound streams or an InputError."""

import gzip
import io
import json
import pickle

import numpy as np
import pytest
from scipy.io import savemat

from csi_edge import InputError, read
from csi_edge.formats.subcarriers import tone_order, usable
from csi_edge.formats.tables import read_table
from csi_edge.formats.writer import PcapWriter, encode_frames, encode_payloads
from tests.formats import card_records as cards
from tests.fuzz.mutations import mutations


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def good_files():
    payloads = encode_payloads(np.ones((2, 64, 2), np.int16))
    csi = np.arange(1, 13).reshape(3, 4) * (1 + 2j)
    sniffer = {"collector_ip": "a", "time_stamp_ns": np.arange(3), "RSS": np.int8([[1], [2], [3]])}
    module = {"module_number": 1, "time_stamp_ns": [1, 2, 3], "RSS": [-1, -2, -3]}
    pcap = written(lambda file: PcapWriter(file).write_many(encode_frames(payloads), [1, 2]))
    row = "CSI_DATA,7,1a:00:00:00:00:00,-23,11,-96,32,4,11,372852,47,0,12,0,"
    named = "mac,rssi,len,data\n1a:00:00:00:00:00,-2,2,[1 2]\n"
    grouped, dense = cards.random_csi(2, 1, 30), cards.random_csi(1, 1, 56)
    matrix = cards.signal_matrix(dense[..., :2], [-1, 1])
    return {
        "intel5300": cards.intel(grouped) * 2 + cards.intel_message(0xC1, cards.FRAME),
        "atheros": cards.atheros(dense) * 2,
        "feitcsi": cards.feitcsi(dense),
        "picoscenes": cards.picoscenes(grouped) + cards.picoscenes(dense, 9, "qca9300"),
        "picoscenes, AX200": cards.picoscenes(dense, 9, "ax200", version=4),
        "picoscenes, USRP": cards.picoscenes(dense[..., :2], 9, "usrp", version=5, matrix=matrix),
        "pcap": pcap,
        "gzip": gzip.compress(pcap, mtime=0),
        "dat": pickle.dumps({"a": {2**60 + n: bytes(row) for n, row in enumerate(payloads)}}),
        "cmplx": pickle.dumps([sniffer | {"complex_csi": csi}], 4),
        "cmplx, protocol 5": pickle.dumps([sniffer | {"complex_csi": csi}], 5),
        "robomnist": json.dumps([module | {"complex_csi": csi.astype(str).tolist()}]).encode(),
        "esp32": (named + f'{row}"{[1, 2, 3] * 4}"\n{row}{"AQID" * 4}').encode(),
        "npy": written(lambda file: np.save(file, csi)),
        "npz": written(lambda file: np.savez(file, csi=csi, time=np.arange(3) / 10)),
        "mat": written(lambda file: savemat(file, {"csi": csi, "note": "a"})),
        "mat, compressed": written(lambda file: savemat(file, {"a": csi}, do_compression=True)),
        "csv": b"Take 1\n,time,rssi,a0,a1,a2\n0,0.1,-4,1,2.5,3\n1,0.2,-4,1,2.5,3\n2,0.3,-4,1,2,3\n",
        "complex csv": b"(1+2j);2,5-1i;3j\n1;2;3\n(1+2j);2;3j\n",
    }


@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("format", good_files())
def test_captures(format):
    content = good_files()[format]
    assert read(io.BytesIO(content)).streams
    for file in map(io.BytesIO, mutations(content)):
        try:
            capture = read(file)
        except InputError:
            continue
        assert capture.streams
        for stream in capture.streams:
            assert stream.csi.shape[1:] == stream.tones.shape
            assert len(stream)
            assert len(usable(stream)) == len(tone_order(stream)) == len(stream.tones)
            assert np.isfinite(stream.csi).all()
            assert stream.has_phase or stream.csi.real.min() >= 0
            assert stream.time_ns is None or stream.time_ns.shape == (len(stream),)


def test_tables():
    for content in mutations(b'Takes\nfile;label;start\n"a;b";walk;1,5\nc;sit;1.250,5\n'):
        try:
            table = read_table(io.BytesIO(content), lambda names: "label" in names)
            assert all(len(row.cells) == len(table.header) for row in table.rows)
            assert all(np.isfinite(table.number(row.cells[-1])) for row in table.rows)
        except InputError:
            pass
