import io
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from csi_edge import InputError
from csi_edge.formats.matrices.matlab import read_mat
from csi_edge.formats.matrices.variables import Unloaded

# Files that MATLAB itself wrote, in several versions and both byte orders.
SAMPLES = Path(scipy.io.__file__).parent / "matlab/tests/data"
CSI = (np.random.default_rng(0).integers(-90, 90, (20, 2, 3, 30, 2)) @ [1, 1j]).astype("c8")


def assert_same(ours, theirs):
    """Returns how many arrays and texts were compared."""
    ours = ours.load() if isinstance(ours, Unloaded) else ours
    if isinstance(ours, dict):
        ours = [ours]
    if isinstance(ours, list) and theirs.dtype.names:
        pairs = zip(ours, theirs.ravel("F"), strict=True)
        return sum(assert_same(a[name], b[name]) for a, b in pairs for name in b.dtype.names)
    if ours is not None and theirs.dtype.kind == "U":
        assert [ours] * bool(ours) == list(theirs) or ours == [text.rstrip() for text in theirs]
    elif isinstance(ours, list):
        return sum(map(assert_same, ours, theirs.ravel("F")))
    elif ours is not None:
        np.testing.assert_allclose(ours, theirs, 1e-6)
    return ours is not None


def test_files_from_matlab_read_as_scipy_reads_them():
    if not (paths := sorted(SAMPLES.glob("test*_[5-7].*_[GSW]*.mat"))):
        pytest.skip("this SciPy has no sample files")
    compared = 0
    for path in (path for path in paths if "hdf5" not in path.name):
        with path.open("rb") as file:
            ours, theirs = read_mat(file), scipy.io.loadmat(path)
            read = {"double", "cell", "struct", "char"}
            listed = {name for name, _, kind in scipy.io.whosmat(path) if kind in read}
            assert listed - {"__function_workspace__"} <= set(ours), path
            compared += sum(assert_same(ours[name], theirs[name]) for name in ours)
    assert compared > 100


def test_an_unknown_element_type_is_refused(read_bytes):
    """This ends the process inside scipy.io.loadmat."""
    scipy.io.savemat(file := io.BytesIO(), {"csi": np.ones((3, 4))})
    content = file.getvalue().replace(b"csi\0\x09", b"csi\0\xf0")
    with pytest.raises(InputError, match="damaged"):
        read_bytes(content)


def level_5(**variables):
    def stored(value):
        if isinstance(value, list):
            cell = np.empty((len(value), 1), object)
            for number, item in enumerate(value):
                cell[number, 0] = item
            return cell
        return value

    file = io.BytesIO()
    scipy.io.savemat(file, {name: stored(v) for name, v in variables.items()}, do_compression=True)
    return file.getvalue()


def version_7_3(**variables):
    """As MATLAB lays it out: transposed, with cells as references into a hidden group."""
    h5py = pytest.importorskip("h5py")

    def store(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for key, inner in value.items():
                store(node, key, inner)
        elif isinstance(value, list):
            places = [store(hidden, f"{name}{n}", item).ref for n, item in enumerate(value)]
            node, kind = group.create_dataset(name, data=[places], dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            node, kind = (
                group.create_dataset(name, data=np.uint16([[ord(c)] for c in value])),
                "char",
            )
        else:
            array = np.atleast_2d(value).T
            if array.dtype.kind == "c":
                array = np.rec.fromarrays([array.real, array.imag], names="real,imag")
            node, kind = group.create_dataset(name, data=array), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(file := io.BytesIO(), "w", userblock_size=512) as root:
        hidden = root.create_group("#refs#")
        for name, value in variables.items():
            store(root, name, value)
    return b"MATLAB 7.3 MAT-file".ljust(512) + file.getvalue()[512:]


@pytest.mark.parametrize("save", [level_5, version_7_3])
def test_a_trace_of_the_intel_tool(read_bytes, save):
    radio = {"rssi_a": 40, "rate": 0x10D, "note": "text"}
    trace = [
        radio | {"timestamp_low": (2**32 - 5000 + 1000 * n) % 2**32, "csi": packet}
        for n, packet in enumerate(CSI)
    ]
    streams = read_bytes(save(csi_trace=trace)).streams
    assert len(streams) == 6
    for stream, csi in zip(streams, CSI.reshape(20, 6, 30).swapaxes(0, 1), strict=True):
        np.testing.assert_array_equal(stream.csi, csi)
        assert set(np.diff(stream.time_ns)) == {1_000_000}


@pytest.mark.parametrize("save", [level_5, version_7_3])
def test_structs_and_cells(read_bytes, save):
    csi, seconds = CSI[:, 0, 0], np.arange(20) / 8
    (stream,) = read_bytes(save(take={"csi": csi, "time": seconds, "who": "me"})).streams
    np.testing.assert_array_equal(stream.csi, csi)
    assert stream.time_ns[1] == 125_000_000
    np.testing.assert_array_equal(read_bytes(save(packets=list(csi))).streams[0].csi, csi)
    two = save(a={"csi": csi, "time": seconds}, b={"csi": 2 * csi, "time": 2 * seconds})
    with pytest.raises(InputError, match=r"--variable a\.csi"):
        read_bytes(two)
    (stream,) = read_bytes(two, variable="b").streams
    np.testing.assert_array_equal(stream.csi, 2 * csi)
    assert stream.time_ns[1] == 250_000_000


def test_hdf5_reads_no_other_file(read_bytes, tmp_path):
    h5py = pytest.importorskip("h5py")
    (tmp_path / "other").write_bytes(bytes(range(200)) * 3)
    with h5py.File(file := io.BytesIO(), "w") as root:
        root["take/H"] = CSI[:, 0, 0]
        root["csi"] = h5py.ExternalLink(str(tmp_path / "other"), "/")
        root.create_dataset("csi_raw", (20, 30), "u1", external=[(tmp_path / "other", 0, 600)])
        root["take/loop"] = root["take"]
    capture = read_bytes(file.getvalue(), variable="take.H")
    np.testing.assert_array_equal(capture.streams[0].csi, CSI[:, 0, 0])
    with pytest.raises(InputError, match="no numeric variable 'csi_raw'"):
        read_bytes(file.getvalue(), variable="csi_raw")
