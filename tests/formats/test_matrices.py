import gzip
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.io import savemat

from csi_edge import InputError
from csi_edge._packets import parse_table

RANDOM = np.random.default_rng(0)
AMPLITUDE = RANDOM.integers(1, 8000, (20, 14)) / 4
CSI = AMPLITUDE * 1j - AMPLITUDE[::-1]
SECONDS = np.arange(20) / 50
NAMES = [f"amp_{number}" for number in range(14)]


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def table(rows, separator=",", header=None):
    return "".join(
        separator.join(map(str, row)) + "\n" for row in [*[header] * bool(header), *rows]
    )


def only(capture, expected):
    (stream,) = capture.streams
    np.testing.assert_array_equal(stream.csi, expected)
    assert stream.has_phase == np.iscomplexobj(expected)
    assert stream.csi.dtype == np.complex64
    assert stream.csi.flags.c_contiguous
    assert stream.csi.flags.writeable
    return stream


@pytest.mark.parametrize(
    "values", [AMPLITUDE, CSI, CSI.astype(np.complex64), AMPLITUDE.astype(">i2")]
)
@pytest.mark.parametrize(
    "save",
    [
        lambda values: saved(np.save, values),
        lambda values: gzip.compress(saved(np.save, np.asfortranarray(values))),
        lambda values: saved(np.savez_compressed, values),
        lambda values: saved(np.savez, csi=values, pose=values[:, :3], label=np.array("walk")),
        lambda values: saved(savemat, {"H": values, "note": "text"}, do_compression=True),
        lambda values: saved(np.savetxt, values),
        lambda values: saved(np.savetxt, values, delimiter=","),
        lambda values: table(values.tolist(), ";").replace(".", ","),
        lambda values: table(values.tolist()).replace("j", "i").replace("(", "").replace(")", ""),
    ],
)
def test_rows_are_packets_and_no_rate_is_assumed(read_bytes, save, values):
    stream = only(read_bytes(save(values)), values)
    assert (stream.time_ns, stream.chip, stream.tones.tolist()) == (None, None, [*range(14)])


def test_rate_and_axes(read_bytes):
    stream = only(read_bytes(saved(np.save, CSI.T), axes="st", rate_hz=50), CSI)
    assert stream.time_ns.tolist() == [*range(0, 400_000_000, 20_000_000)]
    only(read_bytes(table(AMPLITUDE.T), axes="ST"), AMPLITUDE)
    only(read_bytes(saved(np.save, np.stack([CSI.real, CSI.imag], -1))), CSI)
    only(read_bytes(saved(np.save, np.stack([CSI.real, CSI.imag])), axes="cts"), CSI)
    both = np.stack([CSI, 2 * CSI])
    for values, axes in [
        (both, None),
        (both.transpose(1, 2, 0), "tsr"),
        (both.T[..., None], "strr"),
    ]:
        streams = read_bytes(saved(np.save, values), axes=axes).streams
        assert [stream.receiver for stream in streams] == ["0", "1"]
        np.testing.assert_array_equal([stream.csi for stream in streams], both)


@pytest.mark.parametrize(
    ("name", "times", "first_ns"),
    [
        ("time", SECONDS, 0),
        ("Time (ms)", SECONDS * 1000, 0),
        ("time_ns", np.arange(20) * 20_000_000, 0),
        ("timestamp", SECONDS + 1.7e9, 17 * 10**17),
        ("timestamps", (SECONDS + 1.7e9) * 1000, 17 * 10**17),
    ],
)
def test_times_beside_the_matrix(read_bytes, name, times, first_ns):
    rows = [[t, "walk", -40, *row] for t, row in zip(times, AMPLITUDE, strict=True)]
    contents = [table(rows, header=[name, "label", "RSSI", *NAMES])]
    if " " not in name:
        variables = {"x": AMPLITUDE, name: times, "rssi": np.full(20, -40)}
        contents += saved(np.savez, **variables), saved(savemat, variables)
    for content in contents:
        stream = only(read_bytes(content), AMPLITUDE)
        np.testing.assert_allclose(stream.time_ns - first_ns, SECONDS * 1e9, atol=300)
        assert set(stream.rssi) == {-40}


def test_dates_beside_the_matrix(read_bytes):
    rows = [
        [f"2023-11-14 22:13:{20 + t:06.3f}Z", *r] for t, r in zip(SECONDS, AMPLITUDE, strict=True)
    ]
    content = table(rows, header=["timestamp", *NAMES])
    time_ns = only(read_bytes(content), AMPLITUDE).time_ns
    np.testing.assert_allclose(time_ns - 17 * 10**17, SECONDS * 1e9, atol=300)
    # Either order of day and month gives the same intervals.
    time_ns = read_bytes(content.replace("2023-11-14", "01/02/2023")).streams[0].time_ns
    np.testing.assert_allclose(time_ns, (20 + SECONDS) * 1e9, atol=300)


def test_times_of_no_clear_unit_are_not_guessed(read_bytes):
    content = saved(np.savez, csi=CSI, timestamp=np.arange(20) * 20)
    assert read_bytes(content, warns="--columns time_ms=timestamp").streams[0].time_ns is None
    assert read_bytes(content, columns="time_ms=timestamp").streams[0].time_ns[1] == 20_000_000
    assert read_bytes(content, rate_hz=10).streams[0].time_ns[1] == 100_000_000


def test_a_spreadsheets_days_are_no_seconds(read_bytes):
    content = saved(np.savez, csi=CSI, time=45730.39 + SECONDS / 86400)
    assert read_bytes(content, warns="unit is unclear").streams[0].time_ns is None


CLEAN = table(AMPLITUDE, header=NAMES)
INDEXED = [[number, *row] for number, row in enumerate(AMPLITUDE)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").upper().encode("utf-8-sig"),
        "sep=;\nRoom 2; 3 May\n\n" + CLEAN.replace(",", ";").replace("\n", ";;\n;;;\n"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , "),
        "".join(f",,{line}\n" for line in CLEAN.splitlines()),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        table([NAMES, ["a.u."] * 14, *AMPLITUDE, ["Total", *AMPLITUDE.sum(0)[1:]]]),
        table(AMPLITUDE, header=[*range(14)]),
        table(INDEXED, header=["", *range(14)]),
        table(INDEXED, header=NAMES),
        table(AMPLITUDE, header=[*range(-7, 0), *range(1, 8)]),
        table([["average" if n < 9 else "fast", *row] for n, row in enumerate(AMPLITUDE)]),
        table([[*row, "walk"] for row in AMPLITUDE]),
        saved(np.savetxt, AMPLITUDE, header=" ".join(NAMES)),
    ],
    ids=range(15),
)
def test_tables_as_people_save_them(read_bytes, content):
    only(read_bytes(content), AMPLITUDE)


def test_columns_of_real_and_imaginary_parts(read_bytes):
    names = [f"sc{number}_{part}" for number in range(14) for part in ("im", "re")]
    content = table(np.stack([CSI.imag, CSI.real], -1).reshape(20, -1), header=names)
    only(read_bytes(content), CSI)
    only(read_bytes(content, variable="sc_im"), AMPLITUDE)


def test_an_unnamed_time_column_is_no_subcarrier(read_bytes):
    capture = read_bytes(table(np.c_[SECONDS, AMPLITUDE]))
    assert only(capture, AMPLITUDE).time_ns[-1] == 380_000_000


def test_the_rule_for_impossible_values(read_bytes):
    values, expected = AMPLITUDE.copy(), AMPLITUDE.copy()
    values[0, 0], values[5:7, 1], values[9, 2], values[9, 3] = np.nan, np.inf, -1, 1e300
    values[12, 2:], values[:, 13] = np.nan, np.nan
    expected[0, 0], expected[5:7, 1], expected[9, 2:4] = values[1, 0], values[4, 1], values[8, 2:4]
    expected[:, 13] = 0
    for content in (saved(np.save, values), table(values)):
        capture = read_bytes(content, warns="1 with mostly.*23 not finite, 1 negative", rate_hz=1)
        stream = only(capture, np.delete(expected, 12, 0))
        assert (stream.time_ns // 10**9).tolist() == [*range(12), *range(13, 20)]


@pytest.mark.parametrize("separator", ", ")
def test_rows_of_another_length_are_skipped_and_counted(read_bytes, separator):
    rows = [*AMPLITUDE[:9], AMPLITUDE[0, 1:], [1, *AMPLITUDE[0]], *AMPLITUDE[9:], [7, 7]]
    only(read_bytes(table(rows, separator), warns="skipped packets: 3"), AMPLITUDE)


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header)


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("csi.npy", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (saved(np.save, AMPLITUDE - 1000), {}, "negative, so they are not amplitudes"),
        (saved(np.save, AMPLITUDE * np.nan), {}, "its records are 20 with mostly missing"),
        (saved(np.save, AMPLITUDE[0]), {}, r"shape \(14,\), not packets by subcarriers"),
        (saved(np.save, AMPLITUDE[:0]), {}, "empty array"),
        (saved(np.save, np.ones((30, 20, 3))), {}, "give --axes str for 20 packets of 30"),
        (saved(np.save, np.ones((2, 5000), "i1")), {"axes": "ts"}, "the limit is 4096"),
        (saved(np.save, AMPLITUDE), {"axes": "rts"}, "not axes rts"),
        (saved(np.save, AMPLITUDE), {"axes": "tt"}, "must name each axis"),
        (saved(np.save, AMPLITUDE), {"rate_hz": float("nan")}, "packet rate must be"),
        (saved(np.save, AMPLITUDE)[:-8], {}, "cut short"),
        (saved(np.save, AMPLITUDE.astype(object)), {}, "no array of numbers"),
        (saved(np.savez, a=CSI, b=CSI), {}, r"a \(20, 14\), b .* --variable"),
        (saved(np.savez, a=CSI), {"variable": "b"}, "no numeric variable 'b'"),
        (saved(np.savez, CSIphase=AMPLITUDE % 6), {}, "phases alone, in CSIphase"),
        (saved(np.savez, a=CSI)[:-30], {}, "damaged or cut"),
        (claiming((10**6, 10**6)), {}, "past the limit"),
        (zipped(claiming((10**6, 10**6))), {}, "past the limit"),
        (b"MATLAB 7.3 MAT-file".ljust(600), {}, "damaged or cut"),
        (table([['"1,273.92"', 5.5, 6]] * 3), {}, "'1,273.92' is ambiguous"),
        (table([["1.273", "5,5", 6]] * 3, ";"), {}, "'1.273' is ambiguous"),
        (table([["1\xa0273,5", "5,5", 6]] * 3, ";"), {}, "'1 273,5' is ambiguous"),
        (table([["(12)", 5, 6, 7]] * 3), {}, "leading minus"),
        (table([["12-", 5, 6, 7]] * 3, header=NAMES[:4]), {}, "leading minus"),
        (table(AMPLITUDE[:, :3], header=["x", "y", "z"]), {}, "no numbered series"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_the_cause(read_bytes, content, options, cause):
    with pytest.raises(InputError, match=cause):
        read_bytes(content, **options)


@given(
    arrays(float, 6, elements=st.floats(-1e250, 1e250).filter(lambda x: not 0 < abs(x) < 1e-250)),
    st.sampled_from(["{!r}", "{:.18e}", "{:+.30f}", "{:.3E}", '" {:g}"']),
)
def test_cells_read_as_float_reads_them(values, form):
    cells = [form.format(value) for value in values.tolist()]
    found = parse_table(";".join(cells) + "\n", ";", ".", b"\3" * 6, 6, False, True)[2]
    np.testing.assert_allclose(found, [float(cell.strip('"')) for cell in cells], rtol=1e-15)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [([0, 1, 10, 11, 2], [5, 7, 3, 9, 4]), ([0, 1, 2, -2, -1], [5, 7, 9, 4, 3])],
    ids=["sorted as text", "signed tones"],
)
def test_numbered_columns_come_in_the_order_of_their_numbers(read_bytes, numbers, expected):
    header = ",".join(f"amp_{number}" for number in numbers)
    (stream,) = read_bytes(f"{header}\n" + "5,7,9,4,3\n" * 3).streams
    assert stream.csi[0].real.tolist() == expected
