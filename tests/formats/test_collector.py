"""RoboFiSense's pickles and RoboMNIST's JSON."""

import collections
import json
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge import InputError
from csi_edge.formats.robot_sets.pickles import load_pickle

PROTOCOLS = [2, 3, 4, 5]


def by_time(sent):
    return dict(zip(sent.time_ns.tolist(), map(bytes, sent.payloads), strict=True))


def sniffer(sent, address):
    return {
        "collector_ip": address,
        "time_stamp_ns": sent.time_ns - sent.time_ns[0],
        "complex_csi": sent.csi,
        "RSS": np.full((len(sent.csi), 1), -55, np.int8),
    }


def module(sent, number, spell=str):
    return {
        "module_number": number,
        "time_stamp_ns": sent.time_ns.tolist(),
        "RSS": [[-55]] * len(sent.csi),
        "complex_csi": [[spell(value) for value in row] for row in sent.csi.tolist()],
    }


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", ["dat", "cmplx"])
def test_receivers_are_ordered_by_address_without_the_phantom(packets, read_bytes, kind, protocol):
    sent = {
        "192.168.50.111": packets(70, 256, seed=1, rssi=-55),
        "10.10.10.10": packets(1, 256),
        "192.168.50.45": packets(80, 256, seed=2, rssi=-55),
    }
    data = {address: by_time(each) for address, each in sent.items()}
    if kind == "cmplx":
        data = [sniffer(each, address) for address, each in sent.items()]
    capture = read_bytes(pickle.dumps(data, protocol))
    assert [stream.receiver for stream in capture.streams] == ["192.168.50.45", "192.168.50.111"]
    assert (capture.format, capture.skipped) == (kind, {"of a phantom receiver": 1})
    for stream in capture.streams:
        np.testing.assert_array_equal(stream.csi, sent[stream.receiver].csi)
        assert (set(np.diff(stream.time_ns)), set(stream.rssi)) == ({10_000_000}, {-55})
        assert (stream.chip, stream.tones[128]) == ("43455c0", -128)


def test_a_cmplx_written_by_numpy_1(packets, read_bytes):
    sent = packets()
    content = pickle.dumps([sniffer(sent, "a")], 3).replace(b"numpy._core", b"numpy.core")
    np.testing.assert_array_equal(read_bytes(content).streams[0].csi, sent.csi)


def test_bad_packets_in_a_dat_are_counted(packets, read_bytes):
    data = collections.defaultdict(dict, a=by_time(packets()) | {1: b"\x11\x11..", 2: None})
    capture = read_bytes(pickle.dumps(data), warns="1 with the Nexmon magic.*1 not bytes under")
    assert len(capture.streams[0]) == 6


keys = st.text(max_size=3) | st.integers(-(2**62), 2**62)
plain = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.binary(max_size=300) | keys,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=12,
)


@given(plain, st.sampled_from(PROTOCOLS))
def test_plain_data_loads_as_pickle_loads_it(data, protocol):
    assert load_pickle(pickle.dumps([data, data], protocol)) == [data, data]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_arrays_load_in_any_layout(protocol):
    base = np.arange(12).reshape(3, 4)
    arrays = [base, base.T, base[:, ::2], base.astype(">f4"), base * 1j, base[:0], np.int8(-3)]
    for found, array in zip(
        load_pickle(pickle.dumps(arrays * 2, protocol)), arrays * 2, strict=True
    ):
        np.testing.assert_array_equal(found, array)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_file_runs_code(read_bytes, tmp_path, protocol):
    content = pickle.dumps([{"complex_csi": Calls(os.mkdir, (str(tmp_path / "ran"),))}], protocol)
    with pytest.raises(InputError, match=r"would run '\w+.mkdir'"):
        read_bytes(content)
    assert not (tmp_path / "ran").exists()


def doubled(times, kind):
    value = kind([1])
    for _ in range(times):
        value = kind([value, value])
    return value


REBUILD = np.zeros(1).__reduce__()[0]
START = b"\x80\x04\x8c\x0bcomplex_csi"
HUGE = {
    "objects": np.array([[1, "a"]], object),
    "records": np.zeros(2, "i4,f4"),
    "empty array": Calls(REBUILD, (np.ndarray, (10**5, 10**4), b"d")),
    "ndarray": Calls(np.ndarray, ((10**5, 10**4),)),
    "shape": Calls(REBUILD, (np.ndarray, (0,), b"b"), (1, (10**9, 9), np.dtype("i1"), False, b"1")),
    "bytes": Calls(bytes, (10**9,)),
    "nested lists": doubled(40, list),
}


@pytest.mark.parametrize(
    "content",
    [
        *(pickle.dumps([{"collector_ip": "a", "complex_csi": item}]) for item in HUGE.values()),
        START + b"r\xff\xff\xff\x7f.",
        START + b"\x8e" + (2**33).to_bytes(8, "little") + b".",
        START + b"\x96" + (2**33).to_bytes(8, "little") + b".",
        START + b"}" + pickle.dumps(doubled(60, tuple), 2)[2:-1] + b"Ns.",
    ],
    ids=[*HUGE, "memo index", "bytes length", "bytearray length", "slow key"],
)
def test_a_small_pickle_cannot_ask_for_much(read_bytes, content):
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            read_bytes(content)
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


def test_a_pickle_that_repeats_itself_is_refused(packets, read_bytes):
    repeated = dict.fromkeys(range(1000), bytes(packets(1, 256).payloads[0]))
    with pytest.raises(InputError, match="repeats its own content"):
        read_bytes(pickle.dumps(dict.fromkeys(map(str, range(60)), repeated)))


def test_a_cut_pickle(packets, read_bytes):
    with pytest.raises(InputError, match="damaged or cut"):
        read_bytes(pickle.dumps({"a": by_time(packets())})[:-100])


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "spell",
    [str, "{0.real}{0.imag:+}j".format, "{:.6e}".format, " ( {0.real}{0.imag:+}J ) ".format],
)
def test_robomnist(packets, read_bytes, spell, indent):
    sent = {number: packets(3, 256, seed=number) for number in (10, 1, 2)}
    modules = [module(each, n, spell if n < 10 else str) for n, each in sent.items()]
    capture = read_bytes(json.dumps(modules, indent=indent))
    assert [stream.receiver for stream in capture.streams] == ["1", "2", "10"]
    for stream in capture.streams:
        np.testing.assert_array_equal(stream.csi, sent[int(stream.receiver)].csi)
        np.testing.assert_array_equal(stream.time_ns, sent[1].time_ns)
        assert stream.rssi.tolist() == [-55] * 3


@given(st.lists(st.complex_numbers(max_magnitude=1e14) | st.sampled_from([5j, 0j, 3]), min_size=1))
def test_robomnist_reads_what_complex_reads(read_bytes, values):
    capture = read_bytes(json.dumps([{"module_number": 1, "complex_csi": [[*map(str, values)]]}]))
    np.testing.assert_allclose(capture.streams[0].csi[0], np.complex64(values), 2e-7, 1e-44)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"complex_csi": [["1j", "2j"], ["1j"]]}, "not a rectangular table"),
        ({"complex_csi": [["1j", "one"]]}, "row 0 of complex_csi"),
        ({"time_stamp_ns": [1, 2]}, "has 2 times for 6 packets"),
        ({"time_stamp_ns": [1e300] * 6}, "times are missing or impossible"),
        ({"module_number": 1}, "receiver '1' twice"),
        ({"module_number": None}, "no module_number"),
    ],
)
def test_bad_robomnist_files(packets, read_bytes, change, cause):
    with pytest.raises(InputError, match=cause):
        read_bytes(json.dumps([module(packets(), 1), module(packets(), 2) | change]))


def test_robomnist_with_a_nan_or_a_cut(packets, read_bytes):
    content = module(packets(), 1)
    content["complex_csi"][2][5] = "(nan+0j)"
    capture = read_bytes(json.dumps([content]), warns="1 not finite")
    assert capture.streams[0].csi[2, 5] == packets().csi[1, 5]
    with pytest.raises(InputError, match="cut JSON"):
        read_bytes(json.dumps([content])[:-50])
