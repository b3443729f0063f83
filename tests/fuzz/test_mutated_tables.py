"""Whatever happens to a good table or array, its streams and labels are sound or it is refused."""

import json

import numpy as np
import pytest
from scipy.io import savemat

from csi_edge import InputError, read
from csi_edge.formats import ReadOptions
from csi_edge.formats.matrices.annotations import read_annotations, read_example
from csi_edge.formats.tables import read_table
from tests.formats.test_matlab import version_7_3
from tests.formats.test_matrices import saved
from tests.formats.test_tables import workbook
from tests.fuzz.mutations import mutations

PARTS = [9, -9, 8, -8, 7, -7, 6, -6, -5, 5, -4, 4]
CSI = np.arange(1, 31).reshape(1, 1, 30) * (1 + 2j)
TRACE = {"csi": CSI, "timestamp_low": 5, "rate": 1, "agc": 2, "rssi_a": 3, "rssi_b": 0, "rssi_c": 0}


def rows(header, form):
    return "\n".join([header, *(form.format(n=n, label="aab"[n]) for n in range(3))]).encode()


GOOD = {
    "lists": lambda: rows(
        "time,mac,node,csi,label", f'2025-03-14 09:26:5{{n}},2:0:0:0:0:1,1,"{PARTS}",{{label}}'
    ),
    "sketch": lambda: rows("boot", f"CSI_DATA,-6{{n}},170000000{{n}},{PARTS}"),
    "unnamed": lambda: rows("", "1/2/25 9:00:0{n};1,5;2;3;4;5;6;7;{label}"),
    "a row a subcarrier": lambda: rows(
        "t_ms;subcarrier;amplitude;phase;frame_control", "{n};0;1;0.5;136\n{n};1;2;-1;136"
    ),
    "CSIKit": lambda: rows(
        "Sub 0 RXTX 0/0,Sub 0 RXTX 1/0,Sub 1 RXTX 0/0,Sub 1 RXTX 1/0", "-inf,5,6,7"
    ),
    "JSON lines": lambda: b"\n".join(
        json.dumps({"ts": n / 9, "m": {"rssi": -3}, "label": n, "re": PARTS, "im": PARTS}).encode()
        for n in range(3)
    ),
    "JSON hex": lambda: json.dumps([{"node_id": 1, "iq_hex": "01ff" * 6}] * 2).encode(),
    "stack": lambda: saved(np.savez, X=np.ones((2, 10, 10), "u1"), y=["a", "b"], day=[1, 2]),
    "mat structs": lambda: saved(savemat, {"trace": [TRACE, TRACE], "about": {"label": "a"}}),
    "mat 7.3": lambda: version_7_3(take={"csi": CSI[0].repeat(3, 0), "label": "a"}),
}


@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("format", GOOD)
def test_streams_and_labels(tmp_path, format):
    (path := tmp_path / "file").write_bytes(good := GOOD[format]())
    assert read(path).streams
    for content in mutations(good):
        path.write_bytes(content)
        try:
            streams = [*read(path).streams]
            for label, _, example, span, _ in read_annotations(path, ReadOptions(), None, ()):
                assert label
                assert span is None or isinstance(span[0], int)
                streams += read_example(path, ReadOptions(), example).streams if example else ()
        except InputError:
            continue
        for stream in streams:
            assert len(stream)
            assert stream.csi.shape[1:] == stream.tones.shape
            assert np.isfinite(stream.csi).all()
            assert stream.has_phase or stream.csi.real.min() >= 0
            assert stream.time_ns is None or stream.time_ns.shape == (len(stream),)


def test_workbooks(tmp_path):
    for content in mutations(workbook(takes=[["file", "label"], ["a", 1]])):
        (tmp_path / "file").write_bytes(content)
        try:
            table = read_table(tmp_path / "file", lambda names: "label" in names)
        except InputError:
            continue
        assert [row.cells for row in table.rows] == [("a", "1")]
