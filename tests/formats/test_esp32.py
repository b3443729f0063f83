import base64
import io
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge import InputError
from csi_edge._packets import parse_integers
from csi_edge.formats import read_chunks
from csi_edge.formats.esp32.log import RowDecoder
from csi_edge.formats.subcarriers import tone_order, usable

VALUES = np.random.default_rng(0).integers(-128, 128, (3, 128))
CSI = VALUES[:, 1::2] + 1j * VALUES[:, 0::2]
MAC = "0A:1B:2C:3D:4E:5F"
RADIO = "-61,11,1,7,{wide},1,1,0,0,0,0,-93,0,6,{secondary},{time},0,101,0"
FORMS = {
    "tool": f"CSI_DATA,STA,{MAC},{RADIO},0,1.5,384,[{{spaces}} ]",
    "tool with host time": f"CSI_DATA,STA,{MAC},{RADIO},0,1.5,128,[{{spaces}} ],1700000000.25",
    "early esp-csi": f"CSI_DATA,7,{MAC},{RADIO},{{count}},1,[ {{spaces}} ]",
    "esp-csi": f'CSI_DATA,7,{MAC},{RADIO},{{count}},1,"[{{commas}}]"',
    "C5": f'CSI_DATA,7,{MAC},-61,11,-96,32,4,6,{{time}},47,0,{{count}},0,"[{{commas}}]"',
    "radar": f'CSI_DATA,7,2024-01-02 03:04:05.6,1,walk,{MAC},{RADIO},30,4,128,0,"[{{commas}}]"',
    "radar base64": f"CSI_DATA,7,99,1,sit down,{MAC},{RADIO},30,4,128,0,{{base64}}",
}
HEADER = (
    "type,id,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,"
    "fec_coding,sgi,noise_floor,ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,"
    "rx_state,len,first_word,data"
)


def rows(form="esp-csi", values=VALUES, times=(1000, 11000, 21000), wide=0, secondary=0):
    return [
        FORMS[form].format(
            spaces=" ".join(map(str, row)),
            commas=",".join(map(str, row)),
            base64=base64.b64encode(row.astype(np.int8).tobytes()).decode(),
            count=len(row),
            time=time,
            wide=wide,
            secondary=secondary,
        )
        for row, time in zip(values, times, strict=False)
    ]


def assert_right(capture):
    (stream,) = capture.streams
    np.testing.assert_array_equal(stream.csi, CSI)
    assert stream.time_ns.tolist() == [1_000_000, 11_000_000, 21_000_000]
    assert (stream.transmitter, stream.channel, stream.chip) == (MAC.lower(), "6/20", "esp32")
    assert stream.rssi.tolist() == [-61] * 3


@pytest.mark.parametrize("form", FORMS)
def test_each_form(read_bytes, form):
    capture = read_bytes("\n".join(rows(form)))
    assert_right(capture)
    assert capture.streams[0].header == ("ESP32-CSI-Tool" if "tool" in form else "esp-csi")
    assert not capture.skipped


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: "\r\n".join(lines).encode("utf-16"),
        lambda lines: "\r".join(lines).encode("utf-8-sig"),
        lambda lines: "\n;;;\n".join(lines).replace(",", ";"),
        lambda lines: "\n\n".join(lines).replace(",", "\t"),
        lambda lines: "\n".join(lines).swapcase(),
        lambda lines: "\n".join(f"{n or ''},{line}" for n, line in enumerate(lines)),
        lambda lines: "\n".join(",".join(line.split(",")[::-1]) for line in lines),
        lambda lines: "\n".join(lines).replace(",-61,", ",-61.0,"),
        lambda lines: "\n".join(f"[12:00:01.5] \x1b[0m{line}" for line in lines),
    ],
)
def test_as_terminals_and_spreadsheets_save_it(read_bytes, save):
    assert_right(read_bytes(save([HEADER, *rows("early esp-csi")])))


def test_log_lines_and_damaged_rows_are_counted(read_bytes):
    first, second, third = rows("tool")
    lines = [
        "I (312) wifi: mode : sta",
        first[-90:],
        first,
        second[:200] + second,
        third.replace(" ".join(map(str, VALUES[2, 40:42])), ""),
        third.replace(MAC, MAC[1:]),
        third,
        third[:-30],
    ]
    capture = read_bytes(b"\xff\x00\n" + "\n".join(lines).encode(), warns="5 damaged rows")
    assert_right(capture)
    assert capture.skipped == {"log lines": 2, "damaged rows": 5}
    with pytest.raises(InputError, match="no CSI; its records are 1 damaged rows"):
        read_bytes(third[:-30])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",-61,", ",-61,5,", "columns are of no known firmware; add a header row"),
        (",-61,", ",(61),", r"'\(61\)'"),
        (']"', ',1.5]"', "other than whole numbers"),
        (']"', ',1,2]"', "130 values, but `len` is 128"),
    ],
)
def test_a_log_without_a_sound_row_is_refused_with_the_cause(read_bytes, old, new, cause):
    with pytest.raises(InputError, match=f"3 damaged rows; in the last of them: .*{cause}"):
        read_bytes("\n".join(rows("C5")).replace(old, new))


@pytest.mark.parametrize("printed", [2**32 - 5000, -5000])
def test_the_clock_wraps_across_chunks(printed):
    content = "\n".join(rows(times=(printed, 5000, 15000))).encode()
    chunks = read_chunks(io.BytesIO(content), chunk_bytes=1)
    times = [stream.time_ns[0] for chunk in chunks for stream in chunk.streams]
    assert np.diff(times).tolist() == [10_000_000] * 2


@pytest.mark.parametrize(
    ("count", "wide", "secondary", "channel", "first_tone", "live"),
    [
        (128, 0, 0, "6/20", 0, 51),
        (256, 0, 0, "6/20", 0, 51 + 56),
        (384, 0, 0, "6/20", 0, 51 + 2 * 56),
        (376, 0, 1, "6/40", -64, 52 + 2 * 56),
        (380, 0, 2, "6/40", 0, 52 + 2 * 56),
        (384, 1, 2, "6/40", 0, 52 + 114),
        (612, 1, 1, "6/40", -64, 52 + 2 * 114),
        (114, 0, 0, "6/20", -28, 56),
    ],
)
def test_training_fields(read_bytes, count, wide, secondary, channel, first_tone, live):
    (row,) = rows(values=np.full((1, count), 300), wide=wide, secondary=secondary)
    (stream,) = read_bytes(row).streams
    assert (stream.csi.shape, stream.csi[0, 0]) == ((1, count // 2), 300 + 300j)
    assert (stream.channel, stream.tones[0], usable(stream).sum()) == (channel, first_tone, live)


def centred(edge, lowest, highest):
    """A field of the C5 (odd widths) or C6, with 3+4j on the occupied tones."""
    tones = np.arange(-edge, edge + (edge == highest))
    return np.outer((lowest <= abs(tones)) & (abs(tones) <= highest), [4, 3]).ravel()


@pytest.mark.parametrize(
    ("field", "repeats", "layout", "channel"),
    [
        ((26, 1, 26), 1, "c5-legacy", "6/20"),
        ((28, 1, 28), 1, "c5-ht20", "6/20"),
        ((28, 1, 28), 2, "c5-ht20+c5-ht20", "6/20"),
        ((58, 2, 58), 1, "c5-ht40", "6/40"),
        ((58, 2, 58), 2, "c5-ht40+c5-ht40", "6/40"),
        ((122, 2, 122), 1, "c5-he20", "6/20"),
        ((32, 1, 26), 1, "c6-legacy", "6/20"),
        ((32, 1, 28), 1, "c6-ht20", "6/20"),
        ((32, 1, 28), 2, "c6-ht20+c6-ht20", "6/20"),
        ((64, 2, 58), 1, "c6-ht40", "6/40"),
        ((64, 2, 58), 2, "c6-ht40+c6-ht40", "6/40"),
        ((128, 2, 122), 1, "c6-he20", "6/20"),
    ],
)
def test_the_c5_and_c6_have_dc_in_the_middle(read_bytes, field, repeats, layout, channel):
    values = np.tile(centred(*field), (3, repeats))
    (stream,) = read_bytes("\n".join(rows("C5", values))).streams
    assert (stream.layout, stream.channel, stream.tones[0]) == (layout, channel, -field[0])
    np.testing.assert_array_equal(stream.csi, np.tile(usable(stream) * (3 + 4j), (3, 1)))
    assert tone_order(stream) == list(range(len(stream.tones)))


def test_twelve_bit_samples_as_bytes_and_as_numbers(read_bytes):
    parts = np.random.default_rng(1).integers(-2048, 2048, (3, 52)).astype("<i2")
    as_bytes = np.pad(parts & 0xFFF, [(0, 0), (0, 1)]).view(np.int8)
    for values in (as_bytes, parts):
        (stream,) = read_bytes("\n".join(rows("C5", values))).streams
        np.testing.assert_array_equal(stream.csi, parts[:, 1::2] + 1j * parts[:, ::2])
        assert stream.tones.tolist() == [tone for tone in range(-26, 27, 2) if tone]
        assert usable(stream).all()


def tool_rows(values, length):
    return "\n".join(rows("tool", values)).replace(",384,", f",{length},")


@pytest.mark.parametrize(("count", "length"), [(64, 128), (64, 384), (128, 256), (192, 384)])
def test_the_tools_amplitude_and_phase_modes(read_bytes, count, length):
    amplitudes = np.random.default_rng(2).integers(0, 182, (3, count))
    (stream,) = read_bytes(tool_rows(amplitudes, length)).streams
    np.testing.assert_array_equal(stream.csi, amplitudes)
    assert not stream.has_phase
    assert stream.layout.count("+") == count // 64 - 1
    with pytest.raises(InputError, match="3 rows of phases in whole radians"):
        read_bytes(tool_rows(amplitudes % 7 - 3, length))


@pytest.mark.parametrize("values", [VALUES, VALUES % 256])
def test_signed_or_unsigned_pairs_of_the_legacy_field_are_no_amplitudes(read_bytes, values):
    assert_right(read_bytes(tool_rows(values, 256)))


@given(st.integers(1, 700), st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_serial_port_in_pieces_of_any_size(size, newline):
    first, second, third = rows()
    content = newline.join(["é boot", first, second[:300], second, third, third[:99]]).encode()
    decoder, streams, skipped = RowDecoder("left"), [], Counter()
    for start in range(0, len(content) + size, size):
        decoder.feed(content[start : start + size]) if start < len(content) else decoder.end()
        capture = decoder.take()
        streams += capture.streams
        skipped.update(capture.skipped)
    np.testing.assert_array_equal(np.concatenate([stream.csi for stream in streams]), CSI)
    assert {stream.receiver for stream in streams} == {"left"}
    assert skipped == {"log lines": 1, "damaged rows": 2}


def test_noise_without_line_ends_is_not_kept():
    decoder = RowDecoder()
    decoder.feed(b"\xfe" * 100_000)
    assert decoder.take().skipped == {"log lines": 1}


@pytest.mark.parametrize(
    ("printed_s", "running_s", "reboots"),
    [
        ([500, 501, 2, 3], [500, 501, 503, 504], 1),
        ([3, 4, 1, 2, 3, 1, 2], [3, 4, 5, 6, 7, 8, 9], 2),
        ([500, 50, 502, 503], [500, 550, 502, 503], 0),  # a digit was lost
        ([13, 14, 95, 16, 17], [13, 14, 95, 16, 17], 0),  # a bit was flipped
        ([13, 14, 4215, 16, 2, 3], [13, 14, 4215 - 2**32 / 1e6, 16, 18, 19], 1),
        ([4293, 2000, 1, 2], [4293, 2000, 4295.967296, 4296.967296], 0),
        ([4294, 1, 2], [4294, 4295.967296, 4296.967296], 0),
    ],
)
def test_time_carries_on_over_a_reboot(printed_s, running_s, reboots):
    decoder = RowDecoder()
    lines = rows(values=[VALUES[0]] * 9, times=[second * 10**6 for second in printed_s])
    decoder.feed("\n".join([*lines, ""]).encode())
    assert decoder.take().streams[0].time_ns / 1e9 == pytest.approx(running_s, abs=1e-6)
    assert decoder.reboots == reboots


@given(st.lists(st.integers(-40000, 40000)), st.sampled_from([",", " ", ", ", "  "]))
def test_integer_lists(values, separator):
    fits = all(-32768 <= value < 32768 for value in values)
    expected = np.array(values, np.int16).tobytes() if fits else None
    assert parse_integers(separator.join(map(str, values))) == expected


@pytest.mark.parametrize("text", ["1-2", "1,,2", "1.5", "-", "1 é", "4294967297"])
def test_damaged_integer_lists(text):
    assert parse_integers(text) is None


@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(FORMS)),
            st.sampled_from([MAC, MAC.lower(), "02:00:00:00:00:09", MAC[1:]]),
            st.sampled_from([0, 1, 2]),
            st.sampled_from([None, None, None, -1, 40, 200]),
            st.sampled_from(["\n", "\n", "\nI (312) wifi\n", f"\n{HEADER}\n", ""]),
        ),
        max_size=40,
    )
)
@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
def test_rows_of_a_known_kind_read_as_they_do_alone(lines):
    text = rows()[0] + "\n"
    for n, (form, mac, secondary, cut, end) in enumerate(lines):
        (row,) = rows(form, VALUES[n % 3 :][:1], [2**32 - 9 + n], secondary=secondary)
        text += 2 * (row.replace(MAC, mac)[:cut] + end)

    def content(chunk_bytes):
        found, skipped = defaultdict(list), Counter()
        for chunk in read_chunks(io.BytesIO(text.encode()), chunk_bytes=chunk_bytes):
            skipped.update(chunk.skipped)
            for s in chunk.streams:
                found[s.key] += zip(s.csi.tolist(), s.time_ns, s.rssi, strict=True)
        return found, skipped

    assert content(1 << 20) == content(0)


def test_a_few_rows_without_a_negative_value_are_pairs_too(read_bytes):
    values = np.stack([abs(VALUES[0]), VALUES[1], abs(VALUES[2])]) % 128 - [[0], [64], [0]]
    (stream,) = read_bytes(tool_rows(values, 256)).streams
    np.testing.assert_array_equal(stream.csi, values[:, 1::2] + 1j * values[:, ::2])


UNIX = [1_700_000_000.25, 1_700_000_000.5, 1_700_000_001.0]
DATES = ["2023-11-14T22:13:20.25Z", "2023-11-14T22:13:20.5Z", "2023-11-14T22:13:21Z"]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("form", ["{row},{time}", "{time},{row}", "[{time}] {row}"])
@pytest.mark.parametrize("times", [UNIX, [round(time * 100) * 10**7 for time in UNIX], DATES])
def test_the_computers_time_is_kept(read_bytes, header, form, times):
    lines = [form.format(row=row, time=time) for row, time in zip(rows(), times, strict=True)]
    content = "\n".join([form.format(row=HEADER, time="received")] * header + lines) + "\n"
    (stream,) = read_bytes(content).streams
    assert (stream.chip, (stream.time_ns // 10**6 / 1e3).tolist()) == ("esp32", UNIX)
    assert_right(read_bytes(content, columns="time_us=local_timestamp"))


@pytest.mark.parametrize("arrival_ms", [lambda n: n // 8 * 80 + 70, lambda n: n // 100 * 1000])
def test_the_board_gives_the_intervals_of_rows_that_came_in_bunches(read_bytes, arrival_ms):
    lines = rows(values=[VALUES[0]] * 240, times=range(0, 2_400_000, 10_000))
    stamped = (f"{row},{1_700_000_000_000 + arrival_ms(n)}" for n, row in enumerate(lines))
    (stream,) = read_bytes("\n".join(stamped)).streams
    np.testing.assert_array_equal(stream.time_ns, 17 * 10**17 + np.arange(240) * 10**7)


def test_a_log_takes_the_options_of_a_table(read_bytes):
    lines = [f"{row},{n * 5},{n % 2}" for n, row in enumerate(rows())]
    content = "\n".join([f"{HEADER},clock,board", *lines])
    (stream,) = read_bytes(content, columns="time_ms=clock", values="real-imag").streams
    np.testing.assert_array_equal(stream.csi, VALUES[:, ::2] + 1j * VALUES[:, 1::2])
    assert (stream.chip, stream.time_ns.tolist()) == ("esp32", [0, 5_000_000, 10_000_000])
    boards = read_bytes(content, columns="receiver=board", values="imag-real").streams
    assert [(each.receiver, len(each)) for each in boards] == [("0", 2), ("1", 1)]
    with pytest.raises(InputError, match="has no column 'clok'"):
        read_bytes(content, columns="time_ms=clok")
    untimed = content.replace("local_timestamp", "other")
    assert read_bytes(untimed, packet_rate=4).streams[0].time_ns[1] == 250_000_000


@pytest.mark.parametrize("form", ["esp-csi", "tool"])
def test_a_list_without_brackets(read_bytes, form):
    assert_right(read_bytes("\n".join(rows(form)).replace("[", "").replace("]", "")))


def test_lists_that_the_firmware_cut_short(read_bytes):
    with pytest.raises(InputError, match="a list of 5 values is too short"):
        read_bytes("\n".join(rows(values=VALUES[:, :5])))


def test_a_report_that_quotes_rows_is_no_log(read_bytes):
    with pytest.raises(InputError, match="quotes a few rows"):
        read_bytes("\n".join(["Notes", "The board printed this:", *rows(), "That looks fine."]))


def test_a_typeset_minus(read_bytes):
    assert_right(read_bytes("\n".join(rows()).replace("-", "\N{MINUS SIGN}")))
