"""Tables and arrays as other programs write them, and the options that a refusal prints."""

import argparse
import io
import json
import re
import warnings

import numpy as np
import pytest
from scipy.io import savemat

from csi_edge import InputError, read
from csi_edge.cli.options.data import add_data_options, data_options
from csi_edge.streams.mask import live_columns
from tests.formats.test_matrices import saved, table

RANDOM = np.random.default_rng(1)
# Smooth across subcarriers and turned at random in each packet, as a channel is.
TURNS = RANDOM.random((40, 1)) + np.arange(64) / 50
CSI = np.round((20 + 8 * np.sin(np.arange(64) / 9)) * np.exp(2j * np.pi * TURNS))
BYTES = np.stack([CSI.imag, CSI.real], -1).reshape(40, -1).astype(np.int8)
AMPLITUDE, PHASE = np.abs(CSI), np.angle(CSI)
UNIX = 1_700_000_000 + np.arange(40) / 20


def printed_options(error):
    """Those that a refusal names first, as `read` takes them."""
    parser = argparse.ArgumentParser()
    add_data_options(parser)
    words = re.search(r"(--[a-z]+ [\w=,.-]*\w ?)+", str(error))[0].split()
    return data_options(parser.parse_args(words)).reading


def assert_holds(capture, *expected):
    assert [stream.has_phase for stream in capture.streams] == list(map(np.iscomplexobj, expected))
    for stream, values in zip(capture.streams, expected, strict=True):
        np.testing.assert_allclose(stream.csi, values, atol=2e-3)


def beside(*columns, values):
    return [[*cells, *row] for *cells, row in zip(*columns, values.tolist(), strict=True)]


def lines(form, values=BYTES, joint=","):
    rows = (joint.join(map(str, row)) for row in values.tolist())
    return "".join(form.format(t=t, v=row) + "\n" for t, row in zip(UNIX, rows, strict=True))


COMPLEX_FILES = {
    "int8 array": saved(np.save, BYTES),
    "NumPy's scalars": "n,csi\n" + "".join(f'0,"{list(row)}"\n' for row in BYTES),
    "a row for each tone, in FFT order": "tone,re,im\n"
    + table(np.c_[np.tile(np.r_[:32, -32:0], 40), CSI.real.ravel(), CSI.imag.ravel()]),
    "JSON with nodes": lines('{{"ts": {t}, "nodes": [{{"node_id": 1, "csi": [{v}]}}]}}'),
    "floats": saved(np.save, CSI.astype("c8").view("f4") + np.float32(1e-4)),
    "numbered columns": table(BYTES.astype(float), header=[f"sc_{n}" for n in range(128)]),
    "unnamed, with time and RSSI": table(beside(UNIX, [-60] * 40, values=BYTES)),
    "one name for all": "time,rssi,csi\n" + lines("{t},-60,{v}"),
    "a mark in the first cell": lines("CSI:{v}"),
    "a serial monitor's time in the first cell": lines("{t:.2f} -> {v}"),
    "a list with its own separator": "time,rssi,csi\n" + lines("{t},-60,{v}", joint=";"),
    "fields before a mark": lines("CSI,6,128,IQ,{v}"),
    "a message of ESP-IDF": lines("I (31) csi: len=128 data=[{v}]"),
    "JSON with a list of frames": json.dumps(
        {"of": [{"csi": r} for r in BYTES.tolist()]}, indent=1
    ),
    "quoted list": "when,mine,label\n" + lines('{t},"[{v}]",walk'),
    "bare list": "mac,rssi,timestamp,data\n" + lines("02:00:00:00:00:01,-3,{t},[{v}]"),
    "list without brackets": "timestamp;samples\n" + lines("{t};{v}", joint=" "),
    "sketch after a boot log": "I (31) boot: 1 2\n" * 40 + lines("CSI_DATA,-60,[ {v} ]", joint=" "),
    "sketch with an address": lines("CSI_DATA,02:00:00:00:00:01,-60,[{v}]"),
    "NumPy's wrapped lists": "n,csi\n" + "".join(f'0,"{row}"\n' for row in CSI),
    "JSON lines": lines('{{"ts": {t}, "meta": {{"rssi": -3}}, "csi": [{v}]}}'),
    "JSON with the list as text": lines('{{"csi": "[{v}]"}}', joint=" "),
    "JSON list of parts": json.dumps([{"re": [*r.real], "im": [*r.imag]} for r in CSI], indent=1),
    "JSON hex": "".join(
        json.dumps({"amplitudes": [*abs(CSI[0])], "iq_hex": row.tobytes().hex()})
        + '\n{"type": 1}\n'
        for row in BYTES
    ),
    "degrees by name": saved(np.savez, amplitude=AMPLITUDE, phase_deg=np.degrees(PHASE)),
    "a workspace": saved(savemat, {"csi": CSI[-3:, :30], "csi_all": CSI, "n": 40}),
    "two arrays": saved(np.savez, csi_real=CSI.real, csi_imag=CSI.imag),
    "amplitude and phase": saved(savemat, {"amplitude": AMPLITUDE, "phase": PHASE}),
}


@pytest.mark.parametrize("name", COMPLEX_FILES)
def test_complex_values_in_every_form(read_bytes, name):
    assert_holds(read_bytes(COMPLEX_FILES[name]), CSI)


def test_a_list_that_is_cut_between_two_reads(read_bytes):
    rows = "".join(f'0,"{row}"\n' for row in CSI)
    assert_holds(read_bytes("n,csi\n" + rows * 20), np.tile(CSI, (20, 1)))


def test_torn_lists_are_counted_and_other_widths_are_streams(read_bytes):
    rows = lines('{t},"[{v}]"').splitlines()
    rows[3:3] = rows[0][:100], rows[0][:99].rstrip(",-") + ']"'
    rows.append(f'{UNIX[-1]},"{[*BYTES[0].tolist()] * 2}"')
    capture = read_bytes("time,csi\n" + "\n".join(rows), warns="2 damaged rows")
    assert_holds(capture, CSI, np.tile(CSI[:1], 2))


def test_senders_and_receivers_divide_streams(read_bytes):
    senders, nodes = ["02AA00000001", "020000000010"] * 20, [1] * 24 + [2] * 16
    header = ["src_mac", "node_id", "time", *(f"_{n}" for n in range(64))]
    capture = read_bytes(table(beside(senders, nodes, UNIX, values=CSI), header=header))
    assert_holds(capture, CSI[:24:2], CSI[1:24:2], CSI[24::2], CSI[25::2])
    assert [(s.receiver, s.transmitter) for s in capture.streams[1:3]] == [
        ("1", "02:00:00:00:00:10"),
        ("2", "02:aa:00:00:00:01"),
    ]


def test_csikit_exports_decibels_with_antennas_in_turn(read_bytes):
    pairs = np.stack([AMPLITUDE * (np.arange(64) > 0), 2 * AMPLITUDE], -1)
    header = [f"Sub {tone} RXTX {rx}/0" for tone in range(64) for rx in (0, 1)]
    with np.errstate(divide="ignore"):
        capture = read_bytes(table(20 * np.log10(pairs).reshape(40, -1), header=header))
    assert_holds(capture, pairs[..., 0], pairs[..., 1])
    with pytest.raises(InputError, match="phases alone"):
        read_bytes(table(np.tile(PHASE, 2), header=header))


def test_wireless_eye(read_bytes):
    starts = [f"2024-03-03 24:15:22:{n * 20_000:06};2:0:a:0:0:1" for n in range(40)]
    polar = np.stack([AMPLITUDE, PHASE], -1)
    names = [f"{part}{tone}" for tone in range(64) for part in "ap"]
    compact = table(
        beside(starts, ["-52.0;136"] * 40, values=polar.reshape(40, -1)),
        ";",
        ["timestamp;MAC;RSSI;frame_control", *names],
    )
    simple = "timestamp;MAC;subcarrier;amplitude;phase;RSSI;frame_control\n" + "".join(
        f"{start};{tone};{a};{p};-52.0;136\n"
        for start, packet in zip(starts, polar, strict=True)
        for tone, (a, p) in enumerate(packet)
    )
    for content in (compact, simple):
        assert_holds(capture := read_bytes(content), CSI)
        (stream,) = capture.streams
        assert (stream.transmitter, stream.frame_type) == ("02:00:0a:00:00:01", 0x88)
        assert stream.time_ns[1] == np.datetime64("2024-03-03T23:15:22.02", "ns").astype(int)


@pytest.mark.parametrize(
    "form", ["2021-05-12 19:22:{:06.3f}", "13.05.2021 19:22:{:06.3f}", "19:22:{:06.3f}", "{:.0f}"]
)
def test_times_without_a_header(read_bytes, form):
    """The last is a clock that ticks once a second."""
    seconds = np.floor(UNIX) if form == "{:.0f}" else np.arange(40) / 20
    capture = read_bytes(table(beside(map(form.format, seconds), values=AMPLITUDE)))
    assert_holds(capture, AMPLITUDE)
    np.testing.assert_allclose(np.diff(capture.streams[0].time_ns), 50_000_000, atol=2)


def test_an_unnamed_clock_is_named_by_its_number(read_bytes):
    content = table(np.c_[np.arange(40) * 50, AMPLITUDE])
    assert_holds(read_bytes(content, warns="--columns time_ms=1 "), AMPLITUDE)
    assert read_bytes(content, columns="time_ms=1").streams[0].time_ns[1] == 50_000_000


def test_a_duration_is_no_clock(read_bytes):
    header = ["busy_time_ms", "time", *(f"a{n}" for n in range(64))]
    rows = beside([3, 1] * 20, np.arange(40) / 20, values=AMPLITUDE)
    assert read_bytes(table(rows, header=header)).streams[0].time_ns[1] == 50_000_000


def test_json_lines_that_start_torn(read_bytes):
    assert_holds(read_bytes(COMPLEX_FILES["JSON lines"][30:], warns="1 damaged"), CSI[1:])


def test_an_empty_last_column_keeps_the_header(read_bytes):
    header = ["time", "rssi", *(f"amp_{n}" for n in range(65))]
    content = table([[*row, ""] for row in beside(UNIX, [-50] * 40, values=AMPLITUDE)], ",", header)
    assert_holds(read_bytes(content, warns="40 not finite"), np.c_[AMPLITUDE, np.zeros(40)])


def test_ntu_fi(read_bytes):
    values = RANDOM.uniform(30, 50, (3, 114, 20))
    capture = read_bytes(saved(savemat, {"CSIamp": values.reshape(342, -1)}))
    assert_holds(capture, *10 ** (values.swapaxes(1, 2) / 20))


LONG = np.tile(AMPLITUDE, (5, 1))
INTEL = np.stack([LONG[:, :30], LONG[:, 1:31], LONG[:, 2:32]])
DECIBELS = 20 * np.log10(INTEL).swapaxes(0, 1).reshape(200, 90)
NOISE = RANDOM.normal(0, 300, (40, 50, 2)).round()
# As get_scaled_csi gives it: noise on whole numbers, and another factor for each packet.
SCALED = abs((CSI + RANDOM.normal(size=(40, 64))).round()) * RANDOM.uniform(0.7, 0.9, (40, 1))
IN_DOUBT = {
    "decibels of whole numbers": (table(20 * np.log10(AMPLITUDE)), [AMPLITUDE]),
    "scaled decibels": (table((20 * np.log10(SCALED)).round(4)), [SCALED]),
    "ARIL's stack": (
        saved(savemat, {"data": np.stack([LONG[:192, :52].T] * 2), "activity_label": [0, 1]}),
        [LONG[:192, :52]] * 2,
    ),
    "3 x 30 x 200": (saved(np.save, INTEL.swapaxes(1, 2)), INTEL),
    "2 x 2 x 56 x 128": (
        saved(np.save, np.broadcast_to(LONG[:128, :56].T, (2, 2, 56, 128))),
        [LONG[:128, :56]] * 4,
    ),
    "2 x 1 x 64 x 40": (saved(np.save, np.stack([AMPLITUDE.T[None]] * 2)), [AMPLITUDE] * 2),
    "phases in degrees": (saved(np.savez, amplitude=AMPLITUDE, phase=np.degrees(PHASE)), [CSI]),
    "columns in degrees": (
        table(
            np.c_[AMPLITUDE, np.degrees(PHASE)],
            header=[f"{name}{n}" for name in ("amp", "phase") for n in range(64)],
        ),
        [CSI],
    ),
    "unsigned bytes": (saved(np.save, BYTES.view(np.uint8)), [CSI]),
    "2 x 2 x 56 x 30": (
        saved(np.save, np.broadcast_to(LONG[:30, :56].T, (2, 2, 56, 30))),
        [LONG[:30, :56]] * 4,
    ),
    "2 x 1 x 53 x 200": (saved(np.save, np.stack([LONG[:, :53].T[None]] * 2)), [LONG[:, :53]] * 2),
    "halves from 0 to 360": (table(np.c_[AMPLITUDE, np.degrees(PHASE) % 360]), [CSI]),
    "halves in degrees": (table(np.c_[AMPLITUDE, np.degrees(PHASE)]), [CSI]),
    "degrees in turn": (table(np.stack([AMPLITUDE, np.degrees(PHASE)], -1).reshape(40, -1)), [CSI]),
    "unwrapped phases": (saved(np.savez, amp=AMPLITUDE, phase=PHASE + 200 * np.pi), [CSI]),
    "tone numbers first": (
        table(np.c_[[range(-16, 16)] * 40, AMPLITUDE, PHASE]),
        [CSI[:, :32], CSI[:, 32:]],
    ),
    "whole amplitudes of two antennas": (
        saved(np.save, np.stack([AMPLITUDE.astype("u2")] * 2, -1)),
        [AMPLITUDE // 1] * 2,
    ),
    "52 x 200": (table(LONG[:, :52].T), [LONG[:, :52]]),
    "UT-HAR": (table(np.c_[np.arange(200) / 1e3, DECIBELS, DECIBELS / 3]), INTEL),
    "dBm": (table(20 * np.log10(AMPLITUDE) - 60), [AMPLITUDE / 1000]),
    "halves": (table(np.c_[UNIX, AMPLITUDE, PHASE]), [CSI]),
    "halves of an array": (saved(np.save, np.c_[AMPLITUDE, PHASE]), [CSI]),
    "fields before the bytes": (table(np.c_[[[6, 128]] * 40, BYTES]), [CSI]),
    "polar columns": (table(np.stack([AMPLITUDE, PHASE], -1).reshape(40, -1)), [CSI]),
    "polar axis": (saved(np.save, np.stack([AMPLITUDE, PHASE], -1)), [CSI]),
    "two antennas": (saved(np.save, np.stack([AMPLITUDE, AMPLITUDE], -1)), [AMPLITUDE] * 2),
    "rough pairs": (table(NOISE.reshape(40, -1)), [NOISE @ [1, 1j]]),
    "a label at the end": (table(np.c_[AMPLITUDE, np.arange(40) // 20]), [AMPLITUDE]),
    "a label at the start": (table(np.c_[np.arange(40) // 20, AMPLITUDE]), [AMPLITUDE]),
    "a time at the end": (table(np.c_[AMPLITUDE[:, :55], UNIX]), [AMPLITUDE[:, :55]]),
    "a time in an array": (saved(np.save, np.c_[UNIX, AMPLITUDE[:, :50]]), [AMPLITUDE[:, :50]]),
    "a channel after the time": (table(np.c_[UNIX, [6] * 40, AMPLITUDE]), [AMPLITUDE]),
    "phases first": (table(np.c_[PHASE, AMPLITUDE]), [CSI]),
    "fewer phases": (table(np.c_[AMPLITUDE, PHASE[:, :52]]), [AMPLITUDE]),
    "fewer named phases": (saved(np.savez, amp=AMPLITUDE, phase=PHASE[:, :52]), [AMPLITUDE]),
    "a polar axis in front": (saved(np.save, np.stack([AMPLITUDE, PHASE % (2 * np.pi)])), [CSI]),
    "an axis of parts": (saved(np.save, np.stack([CSI.real, CSI.imag], 1)), [CSI]),
    "boards in turn": (
        table(
            np.c_[[1, 2] * 40, np.stack([AMPLITUDE, AMPLITUDE[:, ::-1]], 1).reshape(80, 64)],
            header=["esp", *(f"a{n}" for n in range(64))],
        ),
        [AMPLITUDE, AMPLITUDE[:, ::-1]],
    ),
    "a stack": (saved(np.save, np.stack([AMPLITUDE] * 12)), [AMPLITUDE] * 12),
    "two variables": (saved(np.savez, one=CSI, other=2 * CSI), [CSI]),
    "no series": (table(AMPLITUDE[:, :12], header=list("abcdefghjklm")), [AMPLITUDE[:, :12]]),
}


@pytest.mark.parametrize("name", IN_DOUBT)
def test_a_refusal_prints_the_option_that_reads_the_file(read_bytes, name):
    content, expected = IN_DOUBT[name]
    with pytest.raises(InputError) as refusal:
        read_bytes(content)
    assert_holds(read_bytes(content, **vars(printed_options(refusal.value))), *expected)


@pytest.mark.parametrize(
    ("values", "option", "expected"),
    [
        (np.c_[CSI.real, CSI.imag], "--columns real=1-64,imag=65-128", CSI),
        (20 * np.log10(AMPLITUDE / 20), "--values db", AMPLITUDE / 20),
    ],
)
def test_values_of_both_signs_get_an_option_for_each_reading(read_bytes, values, option, expected):
    with pytest.raises(InputError, match=option):
        read_bytes(table(values))
    assert_holds(read_bytes(table(values), **vars(printed_options(option))), expected)


@pytest.mark.parametrize("packets", [249, 250])
def test_one_negative_value_makes_no_decibels(read_bytes, packets):
    values = np.random.default_rng(0).uniform(20, 30, (packets, 90))
    values[9, 9] = -1
    (stream,) = read_bytes(saved(np.save, values), warns="1 negative").streams
    np.testing.assert_allclose(stream.csi[:9].real, values[:9], 1e-6)


@pytest.mark.parametrize("name", IN_DOUBT)
def test_every_option_that_is_advised_works(read_bytes, name):
    content, _ = IN_DOUBT[name]
    with pytest.raises(InputError) as refusal:
        read_bytes(content)
    for advice in str(refusal.value).partition("; give ")[2].split(", or "):
        with warnings.catch_warnings(action="ignore"):
            options = printed_options(advice)
            assert read(
                io.BytesIO(content.encode() if isinstance(content, str) else content), options
            )


def test_an_esp32s_first_word_is_no_subcarrier_in_a_table(read_bytes):
    amplitudes = SCALED * ((abs(np.arange(64) - 32) <= 26) & (np.arange(64) != 32))
    amplitudes[:, :2] = np.c_[np.random.default_rng(0).integers(2, 130, 40), [2, 8, 8, 8] * 10]
    amplitudes[:, [5, 32, 59]] = SCALED[:, :3] / 4  # as some chips leak into them
    (stream,) = read_bytes(table(amplitudes), values="amplitude").streams
    assert live_columns([(stream, stream.csi)]) == (*range(6, 32), *range(33, 59))


def test_scaled_amplitudes_are_no_decibels(read_bytes):
    assert_holds(read_bytes(table(SCALED)), SCALED)
    for values in np.random.default_rng(0).uniform(20, 30, (50, 20, 16)):  # few, so chance is large
        assert_holds(read_bytes(saved(np.save, values)), values)


def test_phases_from_0_to_a_turn_are_no_amplitudes(read_bytes):
    with pytest.raises(InputError, match="phases alone"):
        read_bytes(table(PHASE % (2 * np.pi)))


def test_an_esp32s_first_word_may_stay_before_its_tones(read_bytes):
    values = np.c_[[[np.hypot(110, 96), 6]] * 40, AMPLITUDE[:, :52]]
    assert_holds(read_bytes(table(values)), values)


def test_advice_on_columns_keeps_the_time_and_the_rssi(read_bytes):
    content = table(np.c_[UNIX, [-60] * 40, [6] * 40, AMPLITUDE])
    with pytest.raises(InputError, match="in column 3") as refusal:
        read_bytes(content)
    (stream,) = read_bytes(content, **vars(printed_options(refusal.value))).streams
    assert (stream.time_ns[0], stream.rssi[0]) == (UNIX[0] * 10**9, -60)


def test_an_esp32s_negative_first_byte_is_no_rssi(read_bytes):
    values, expected = BYTES.copy(), CSI.copy()
    values[:, 0] = expected.imag[:, 0] = -110
    assert_holds(read_bytes(table(values)), expected)


@pytest.mark.parametrize("form", ["ant{0}_sc{1}", "csi_1_{1}_{0}"])
def test_columns_that_number_antennas_and_subcarriers(read_bytes, form):
    header = [form.format(antenna, tone) for tone in range(30) for antenna in range(3)]
    content = table(INTEL.transpose(1, 2, 0).reshape(200, 90), header=header)
    assert_holds(read_bytes(content), *INTEL)
    assert len(read_bytes(content, antennas=1).streams) == 1


def test_wider_features_do_not_stand_for_the_amplitudes(read_bytes):
    header = [*(f"amp_{n}" for n in range(30)), *(f"feature_{n}" for n in range(34))]
    assert_holds(read_bytes(table(AMPLITUDE, header=header)), AMPLITUDE[:, :30])


ESP32_ROWS = lines(
    "CSI_DATA,AP,02:00:00:00:00:01,-73,11,1,0,0,1,1,0,0,0,0,-93,0,6,0,5,0,101,0,0,1.5,128,[{v}]",
    joint=" ",
).splitlines(keepends=True)


@pytest.mark.parametrize(
    "parts",
    [
        ["Some rows:\n", *ESP32_ROWS[:3], "That is all.\n"],
        [*["A note.\n"] * 6, "I (312) wifi: connected\n", *ESP32_ROWS[:3]],
        [*["Checked on 2025-03-14 09:26:53, 1200 rows\n"] * 30, *ESP32_ROWS[:5]],
        [*["A line of a report that goes on for many pages.\n"] * 900, *ESP32_ROWS[:5]],
        [f"Next file\nPackets: 1200\nFirst row:\n{row}" for row in ESP32_ROWS],
    ],
)
def test_a_text_that_quotes_an_esp32s_rows(read_bytes, parts):
    with pytest.raises(InputError, match="quotes a few rows"):
        read_bytes("".join(parts))


def test_a_remembered_label_column_may_be_missing(read_bytes):
    content = table(AMPLITUDE, header=[f"a{n}" for n in range(64)])
    for each in (content, saved(np.savez, csi=AMPLITUDE)):
        assert_holds(read_bytes(each, columns="label=state"), AMPLITUDE)


def test_columns_by_name(read_bytes):
    header = ["clock", "who", "mac", *(f"{name}{n}" for name in "uv" for n in range(64))]
    rows = beside(range(0, 400, 10), [7] * 40, range(40), values=np.c_[CSI.real, CSI.imag])
    stated = "time_ms=Clock,receiver=who,skip=mac,real=u,imag=68-131"
    assert_holds(capture := read_bytes(table(rows, header=header), columns=stated), CSI)
    assert (capture.streams[0].receiver, capture.streams[0].time_ns[1]) == ("7", 10**7)
    for columns, cause in [
        ("csi=w", "no column 'w'"),
        ("csi=9-999", "no column"),
        ("x=1", "roles"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_bytes(table(rows, header=header), columns=columns)


def test_a_file_past_the_limit_is_refused_by_its_size(tmp_path):
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", np.float32, (1_200_000, 256))  # sparse
    with pytest.raises(InputError, match="past the limit of 1024 MiB"):
        read(tmp_path / "big.npy")


@pytest.mark.parametrize("folder", ["cases", "more_cases"])
def test_files_as_users_bring_them(real_data, folder):
    cases = json.loads((real_data / folder / "expected.json").read_text())
    for name, expected in cases.items():
        if not expected["packets"]:
            with pytest.raises(InputError, match=expected.get("refusal_must_match", "no CSI")):
                read(real_data / folder / name)
            continue
        content = (real_data / folder / name).read_bytes()
        with warnings.catch_warnings(action="ignore"):
            try:
                streams = read(io.BytesIO(content)).streams
            except InputError as error:
                assert expected["may_refuse"], f"{name}: {error}"
                streams = read(io.BytesIO(content), printed_options(error)).streams
        assert sum(map(len, streams)) == expected["packets"], name
        assert {len(s.tones) for s in streams} == set(np.ravel(expected["subcarriers"])), name
        assert len(streams) == expected.get("streams", len(streams)), name
        total = sum(np.abs(stream.csi).sum(dtype=float) for stream in streams)
        assert total == pytest.approx(expected["amp_sum"], rel=1e-5), name
        if "duration_s" in expected:
            assert np.ptp(streams[0].time_ns) / 1e9 == pytest.approx(
                expected["duration_s"], abs=5e-4
            )
        if "start_unix_s" in expected:
            assert streams[0].time_ns[0] // 10**9 == expected["start_unix_s"]


def test_one_antennas_amplitudes_do_not_stand_for_a_workspace(read_bytes):
    whole = np.stack([CSI[:, :52]] * 3, axis=1)
    workspace = saved(savemat, {"amp": AMPLITUDE[:, :52], "csi_all": whole})
    with pytest.raises(InputError, match="give --variable csi_all, or --variable amp"):
        read_bytes(workspace)


def test_a_word_in_a_json_list_is_one_missing_value(read_bytes):
    rows, expected = AMPLITUDE.tolist(), AMPLITUDE.copy()
    rows[5][3], expected[5, 3] = "n/a", AMPLITUDE[4, 3]
    text = "".join(json.dumps({"amplitude": row}) + "\n" for row in rows)
    assert_holds(read_bytes(text, warns="1 not finite"), expected)


@pytest.mark.parametrize("name", ["ang", "phi", "theta", "pha_unwrapped", "deg"])
def test_phases_under_other_names_are_kept(read_bytes, name):
    phases = {name: np.degrees(PHASE) if name == "deg" else PHASE}
    assert_holds(read_bytes(saved(np.savez, amp=AMPLITUDE, **phases)), CSI)


def test_lists_in_an_esp32s_log_messages(read_bytes):
    rows = (f"I ({1000 + 20 * n}) csi: {row}\n" for n, row in enumerate(AMPLITUDE.tolist()))
    assert_holds(read_bytes("".join(rows)), AMPLITUDE)
