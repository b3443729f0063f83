import time
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.inventory import take_inventory
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning, InputError
from tests.datasets.captures import START_NS, marks, numbers, write, write_all

pytestmark = pytest.mark.filterwarnings("error::csi_edge.errors.CsiWarning")


def with_manifest(folder, text):
    (folder / "manifest.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.mark.parametrize(
    "text",
    [
        "file,label,speed\nx/One.pcap,wave,low\nx/two.pcap,idle,high\n",
        "\ufeffTakes;;\r\n;;\r\nSpeed;Class;File Name\r\n"
        "low;wave;x\\One.pcap\r\n;;\r\nhigh;idle;./x/two.pcap",
        "Path\tLABEL\tspeed\nX/one.PCAP\t wave \tlow\ntwo\tidle\thigh\n".encode("utf-16"),
        "speed,label,take\nlow,wave,one\nhigh,idle,two\n",
    ],
)
def test_manifests_as_people_save_them(tmp_path, load, text):
    dataset = load(with_manifest(write_all(tmp_path, "x/One.pcap", "x/two.pcap"), text))
    assert [(e.file, e.label, e.fields["speed"]) for e in dataset.examples] == [
        ("x/One.pcap", "wave", "low"),
        ("x/two.pcap", "idle", "high"),
    ]


def test_the_manifest_may_be_the_data_or_lie_elsewhere(tmp_path, load):
    data = write_all(tmp_path / "data", "1.pcap", "2.pcap")
    text = "file,label\n1.pcap,a\n2.pcap,b\n"
    for folder in (tmp_path, data):
        (folder / "mine.csv").write_text(text)
    assert load(data / "mine.csv").labels == ("a", "b")
    assert load(data, manifest=str(tmp_path / "mine.csv")).labels == ("a", "b")
    assert load(data / "2.pcap", manifest="mine.csv").labels == ("b",)


def test_labels_in_another_case_are_one_class(tmp_path, load):
    write_all(tmp_path, *(f"{n}.pcap" for n in range(5)))
    with_manifest(tmp_path, "file,label\n0,Wave.\n1,wave\n2,wave\n3,a\n4,A\n")
    with pytest.warns(CsiWarning, match="'Wave.' and 'wave' are taken as one"):
        assert load(tmp_path).labels == ("A", "a", "wave")


def test_a_receiver_column_joins_files(tmp_path, load):
    write_all(tmp_path, "1_left.pcap", "1_right.pcap", "2_left.pcap", "2_right.pcap")
    rows = "2_right,a,right\n1_left,a,left\n2_left,a,left\n1_right,a,right\n"
    dataset = load(with_manifest(tmp_path, f"file,label,receiver\n{rows}"))
    windows = dataset.windows(dataset.examples, fit_spec(dataset))
    assert sorted(map(marks, windows)) == [[0, 1], [2, 3]]


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


UNIX = START_NS // 10**9


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("start_packet,stop_packet", "25,55"),
        ("Start (s),End (s)", "2.5,5.5"),
        ("start,stop", "2.5,5.5"),
        ("start_ms,stop_ms", "2500,5500"),
        ("start,duration", "2.5,3"),
        ("start_packet,duration", "25,30"),
        ("start_time,end_time", f"{UNIX + 2.5},{UNIX + 5.5}"),
        ("start,stop", f"{UNIX * 1000 + 2500},{UNIX * 1000 + 5500}"),
        ("start_ns,stop_ns", f"{START_NS + 2_500_000_000},{START_NS + 5_500_000_000}"),
        ("start,stop", "2025-03-14T09:26:55.5Z,2025-03-14T11:26:58.500+02:00"),
        ("start_utc,stop_utc", "2025-03-14 09:26:55.5,2025-03-14 09:26:58.5"),
        ("start,stop", "2025-03-14 10:26:55.5,2025/03/14 10:26:58.5"),
        ("start,stop", '"14.03.2025 10:26:55,5",3/14/25 10:26:58.5 AM'),
        ("start,stop", '14 Mar 2025 10:26:55.5,"March 14, 2025 10:26:58.5"'),
        ("start,stop", "10:26:55.5,10:26:58.5"),
        ("start,stop", "00:00:02.5,0:05.5"),
    ],
)
def test_every_way_to_write_a_segment(tmp_path, load, in_berlin, columns, cells):
    write(tmp_path / "log.pcap", packets=100)
    dataset = load(with_manifest(tmp_path, f"file,label,{columns}\nlog.pcap,a,{cells}\n"))
    (window,) = dataset.windows(dataset.examples, fit_spec(dataset))
    assert numbers(window) == [list(range(25, 55))]
    assert dataset.examples[0].start_ns == pytest.approx(START_NS + 2.5e9, abs=1000)


@pytest.mark.parametrize("cells", ["2,5", "20,50"])
def test_whole_numbers_that_fit_one_unit(tmp_path, load, cells):
    write(tmp_path / "log.pcap", packets=100)
    dataset = load(with_manifest(tmp_path, f"label,start,stop\na,{cells}\n"))
    assert dataset.segments(dataset.examples[0], fit_spec(dataset)) == [("a", 20, 50)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("start,stop,label\n10:27,10:29,a", "as the time of day and as time from the first"),
        ("time,label\n10:27,a\n10:29,b", "as the time of day and as time from the first"),
        ("start,stop,label\n20,50,a", "both as seconds and as packets"),
    ],
)
def test_two_readings_that_fit_are_refused(tmp_path, load, in_berlin, rows, cause):
    write(tmp_path / "log.pcap", packets=1400, rate=2)
    with pytest.raises(InputError, match=f"{cause}.*start_s and stop_s"):
        load(with_manifest(tmp_path, rows))


def test_the_other_rows_settle_a_reading(tmp_path, load, in_berlin):
    write(tmp_path / "log.pcap", packets=1400, rate=2)
    rows = "start,stop,label\n01:00,01:02,a\n05:00,05:02,a\n10:27,10:29,a"
    starts = [(e.span[0] - START_NS) / 1e9 for e in load(with_manifest(tmp_path, rows)).examples]
    assert starts == [60, 300, 627]


@pytest.mark.parametrize(
    "rows", ["start_packet,stop_packet\na,0,20\nb,20,40", "start_packet\na,0\nb,20"]
)
@pytest.mark.parametrize("gap_s", [5, 60])
def test_a_segment_of_packets_ends_with_its_last_packet(tmp_path, load, rows, gap_s):
    write(tmp_path / "log.pcap", times_s=np.arange(40) / 10 + np.repeat([0, gap_s], 20))
    dataset = load(with_manifest(tmp_path, f"label,{rows}"))
    windows = dataset.windows(dataset.examples, fit_spec(dataset))
    assert list(map(numbers, windows)) == [[list(range(20))], [list(range(20, 40))]]


def test_a_log_gives_each_row_only_the_captures_of_its_time(tmp_path):
    for take in range(30):
        write(tmp_path / f"{take}.pcap", packets=20, start_s=5 * take, mark=take)
    rows = [f"c{take},{UNIX + 5 * take - 0.1}" for take in range(30)]
    entries = take_inventory(
        with_manifest(tmp_path, "\n".join(["label,time", *rows])), DataOptions()
    )
    assert [(e.label, e.files[0].path.stem) for e in entries.entries] == [
        (f"c{take}", str(take)) for take in range(30)
    ]


def test_one_row_may_cover_several_captures(tmp_path, load):
    for take in range(4):
        write(tmp_path / f"{take}.pcap", packets=20, start_s=5 * take, mark=take)
    rows = f"label,start,stop\na,{UNIX - 1},{UNIX + 14}\nb,{UNIX + 14},{UNIX + 60}"
    assert load(with_manifest(tmp_path, rows)).field("label") == ["a", "a", "a", "b"]


@pytest.mark.parametrize(
    ("row", "cause"), [("10:26:54,10:26:55", "write the date"), ("0:01.0,0:02.0", "file column")]
)
def test_a_row_that_fits_two_captures_is_refused(tmp_path, load, in_berlin, row, cause):
    write(tmp_path / "monday.pcap")
    write(tmp_path / "tuesday.pcap", start_s=86_400, mark=1)
    with pytest.raises(InputError, match=cause):
        load(with_manifest(tmp_path, f"label,start,stop\na,{row}"))


DAYS = "monday/1.pcap", "tuesday/2.pcap"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels.csv", "file,label\n1,é\n2,b".encode("cp1252"), "line 2 is not UTF-8"),
        ("Annotations.csv", b"file,kind\n1.pcap,a\n2.pcap,b", "no header row with a label"),
        ("manifest.xlsx", b"PK\x03\x04", "workbook"),
        ("labels.xls", b"\xd0\xcf\x11\xe0", "workbook"),
        ("labels.json", b'{"monday/1.pcap": "a"}', "no header row"),
        ("monday/labels.csv", b"\xff,\xfd", "not UTF-8"),
    ],
)
def test_labels_that_cannot_be_read_are_not_passed_over(tmp_path, load, name, content, cause):
    (write_all(tmp_path, *DAYS) / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path)
    assert load(tmp_path, pattern="{label}/*").labels == ("monday", "tuesday")


@pytest.mark.parametrize(
    "tables",
    [
        {"metadata.csv": "file,activity\n1,a\n2,b"},
        {"labels.txt": "file\tlabel\n1\ta\n2\tb", "label_map.json": '{"a": 0, "b": 1}'},
        {"monday/labels.csv": "file,label\n1,a", "tuesday/labels.csv": "file,label\n2,b"},
    ],
)
def test_labels_are_found_under_other_names_and_in_folders(tmp_path, load, tables):
    write_all(tmp_path, *DAYS)
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    assert load(tmp_path).labels == ("a", "b")


def test_a_manifest_for_each_split(tmp_path, load):
    write_all(tmp_path, *DAYS)
    (tmp_path / "train.csv").write_text("file,label\n1,a")
    (tmp_path / "test.csv").write_text("file,label\n2,b")
    assert [(e.label, e.fields["split"]) for e in load(tmp_path).examples] == [
        ("b", "test"),
        ("a", "train"),
    ]


@pytest.mark.parametrize("text", ["walk\nsit\n", "id,label\n0,walk\n1,sit\n"])
def test_a_list_of_the_classes_is_no_manifest(tmp_path, load, text):
    (write_all(tmp_path, "walk/1.pcap", "sit/2.pcap") / "labels.csv").write_text(text)
    assert load(tmp_path).labels == ("sit", "walk")


def test_recordings_that_no_row_lists(tmp_path, load):
    write_all(tmp_path, "a/1.pcap", "a/2.pcap", "a/3.pcap")
    with pytest.warns(CsiWarning, match=r"1 of 3 recordings are not listed, such as .*3\.pcap"):
        assert len(load(with_manifest(tmp_path, "file,label\n1,a\n2,b")).left_out) == 1
    write(tmp_path / "pick/4.pcap")
    with pytest.raises(InputError, match=r"2 of 4 recordings are not listed.*--manifest"):
        load(tmp_path)
    with pytest.warns(CsiWarning, match="2 of 4 recordings are not listed"):
        assert load(tmp_path, manifest="manifest.csv").labels == ("a", "b")


def test_a_controller_log_finds_its_captures_by_time(tmp_path, load):
    write(tmp_path / "morning.pcap", packets=100)
    write(tmp_path / "noon.pcap", packets=100, start_s=600, mark=1)
    rows = [
        f"{label},{UNIX + at},{UNIX + at + 2}" for label, at in [("a", 1), ("b", 603), ("a", 300)]
    ]
    with pytest.warns(CsiWarning, match="line 4: .* is not in .*left out") as caught:
        dataset = load(with_manifest(tmp_path, "\n".join(["motion,start,stop", *rows])))
    assert len(caught) == 1
    assert [(e.file, e.label) for e in dataset.examples] == [
        ("morning.pcap", "a"),
        ("noon.pcap", "b"),
    ]


def test_a_short_segment_is_filled_with_its_surroundings(tmp_path, load):
    np.save(tmp_path / "log.npy", np.arange(1, 101)[:, None] * np.ones(8))
    rows = "a,0,20\nb,30,40\na,50,70\n"
    dataset = load(with_manifest(tmp_path, f"label,start,stop\n{rows}"))
    spec, short = fit_spec(dataset), dataset.examples[1]
    assert dataset.first_tick(short, spec) == 25
    assert dataset.windows([short], spec, margin=2)[0, 0, :, 0].tolist() == list(range(24, 48))
    assert dataset.timeline(short, spec).length == 100
    assert dataset.segments(short, spec) == [("a", 0, 20), ("b", 30, 40), ("a", 50, 70)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("file,kind\n1.pcap,a\n", "no header row with a label column"),
        ("file,label\n", "no rows"),
        ("file,label\n9.pcap,a\n", r"line 2: there is no file 9\.pcap"),
        ("file,label\n1.pcap,\n", "line 2: the label is empty"),
        ("file,label\n1.pcap,#N/A\n", "line 2: the label is #N/A"),
        ("file,label\n1.pcap,a\n1.pcap,b\n", r"line 3: 1\.pcap is listed twice"),
        ("file,label,start_s,stop_s\n1.pcap,a,1,2\n1.pcap,b,,\n", "line 3: .* is listed twice"),
        ("file,label,start_s,stop_s\n1.pcap,a,1,2\n1.pcap,b,1,2\n", "line 3: repeats .* line 2"),
        ("file,label,start_s,stop_s\n1.pcap,a,1,\n", "line 2: stop_s is empty"),
        ("file,label,start_row,stop_row\n1.pcap,a,1,2.000\n", "write 2.000 in digits alone"),
        ("file,label\nmanifest.csv,a\n", r"manifest\.csv"),
        ("label,speed\na,low\n", "add a file column"),
        ("file,label,stop\n1.pcap,a,3\n", "none for the start"),
        ("file,label,start_s,stop_packet\n1.pcap,a,1,3\n", "different units"),
        ("file,label,start_s,stop_s\n1.pcap,a,3,1\n", "line 2: the stop is not after"),
        ("file,label,start_s,stop_s\n1.pcap,a,-1,1\n", "start_s cannot be -1"),
        ("file,label,start_s,stop_s\n1.pcap,a,soon,1\n", "'soon' is not a number"),
        ("file,label,start_s,stop_s\n1.pcap,a,50,60\n", "50.0 s to 60.0 s is not in"),
        ("file,label,start,stop\n1.pcap,a,2025-13-45 10:00,10:01\n", "not a valid date"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not listed")
def test_a_bad_manifest_names_the_cause(tmp_path, load, text, message):
    with pytest.raises(InputError, match=message):
        load(with_manifest(write_all(tmp_path, "1.pcap", "2.pcap"), text))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write(tmp_path_factory.mktemp("log") / "log.pcap").parent


moments = st.one_of(
    st.floats().map(str),
    st.integers(-5, 10**20).map(str),
    st.datetimes().map(str),
    st.text("0123456789:-+./ TZpm", max_size=24),
)


@given(
    st.sampled_from(["start,stop", "start_packet,stop_packet", "start,duration"]), moments, moments
)
def test_any_bounds_are_refused_or_lie_in_the_recording(log, columns, start, stop):
    with_manifest(log, f"file,label,{columns}\nlog,a,{start},{stop}\n")
    try:
        with warnings.catch_warnings(action="ignore", category=CsiWarning):
            dataset = load_dataset(log)
    except InputError:
        return
    assert all(START_NS <= e.span[0] < e.span[1] <= START_NS + 4 * 10**9 for e in dataset.examples)


@pytest.mark.parametrize(
    "text",
    [
        "file,start_s,label\nlog,1,pick\nlog,3,idle\nlog,7,place\n",
        "Time (ms);Motion\n1000;pick\n3000;idle\n7000;place\n",
        "timestamp,label\n2025-03-14T09:26:54Z,pick\n2025-03-14T09:26:56Z,idle\n"
        "2025-03-14T09:27:00Z,place\n",
    ],
)
def test_in_a_log_of_starts_each_row_lasts_until_the_next(tmp_path, load, text):
    write(tmp_path / "log.pcap", packets=100)
    dataset = load(with_manifest(tmp_path, text), where=("label!=idle",))
    assert [(e.label, *((t - START_NS) / 1e9 for t in e.span)) for e in dataset.examples] == [
        ("pick", 1, 3),
        ("place", 7, 10),
    ]


@pytest.mark.parametrize("column", ["file", "take"])
def test_a_time_for_each_recording_only_describes_it(tmp_path, load, column):
    write_all(tmp_path, "one.pcap", "two.pcap")
    dataset = load(with_manifest(tmp_path, f"{column},label,time\none,a,09:00\ntwo,b,10:00\n"))
    assert dataset.field("time") == ["09:00", "10:00"]


def test_a_log_of_starts_must_be_in_order(tmp_path, load):
    write(tmp_path / "log.pcap")
    with pytest.raises(InputError, match="line 2: the next start is not after the start"):
        load(with_manifest(tmp_path, "start_s,label\n2,a\n1,b\n"))
