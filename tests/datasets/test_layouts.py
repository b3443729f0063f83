import json
import os
import pickle
import re
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csi_edge.datasets.entries import values_meant
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.pattern import Pattern
from csi_edge.errors import CsiWarning, InputError
from tests.datasets.captures import marks, stream, write, write_all

pytestmark = pytest.mark.filterwarnings("error::csi_edge.errors.CsiWarning")


def labelled(dataset):
    return {example.file: example.label for example in dataset.examples}


def test_a_folder_per_class_with_clutter(tmp_path, load):
    write_all(tmp_path, "set/wave/1.pcap", "set/wave/old/2.pcap", "set/idle/1.pcap")
    write_all(tmp_path, "set/.trash/1.pcap", "set/wave/._1.pcap", "__MACOSX/wave/1.pcap")
    (tmp_path / "README.md").write_text("About\n")
    (tmp_path / "set/wave/notes.csv").write_text("who,what\nme,wave\n")
    (tmp_path / "set/idle/photo.jpg").write_bytes(b"\xff\xd8\xff\xe0" + bytes(100))
    (tmp_path / "set/idle/circle").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "set/idle/pipe.pcap")
    assert labelled(load(tmp_path)) == {
        "set/idle/1.pcap": "idle",
        "set/wave/1.pcap": "wave",
        "set/wave/old/2.pcap": "wave",
    }


def test_joint_logs_beside_the_captures_are_not_recordings(tmp_path, load):
    write_all(tmp_path, "a/1.pcap", "b/1.pcap")
    for name in ("a/1.csv", "a/2.csv", "b/1.csv"):
        np.savetxt(tmp_path / name, np.random.default_rng(0).random((400, 14)), delimiter=",")
    with pytest.warns(CsiWarning, match="is a table of numbers"):
        assert list(labelled(load(tmp_path))) == ["a/1.pcap", "b/1.pcap"]


def test_train_and_test_folders_are_a_field(tmp_path, load):
    dataset = load(write_all(tmp_path, "train/a/1.pcap", "train/b/1.pcap", "test/a/1.pcap"))
    assert dataset.labels == ("a", "b")
    assert dataset.field("Split") == ["test", "train", "train"]


@pytest.mark.parametrize(
    ("form", "fields"),
    [
        ("user{n}/{label}", {"user": "user1"}),
        ("{label}/Day_{n}", {"day": "Day_1"}),
        ("2025-03-0{n}/{label}", {"day": "2025-03-01"}),
        ("{label}/{n}", {}),
        ("{label}/{label}{n}", {}),
        ("{split}_amp/{label}", {"split": "test"}),
    ],
)
def test_folders_of_people_days_and_takes_are_no_classes(tmp_path, load, form, fields):
    splits = {1: "test", 2: "train"}
    folders = [form.format(n=n, label=c, split=splits[n]) for n in splits for c in ("sit", "walk")]
    dataset = load(write_all(tmp_path, *(f"{folder}/x.pcap" for folder in folders)))
    assert (dataset.labels, dataset.examples[0].fields) == (("sit", "walk"), fields)


def test_two_levels_that_could_be_the_classes(tmp_path, load):
    write_all(tmp_path, *(f"{who}/{what}/1.pcap" for who in ("al", "bo") for what in ("x", "y")))
    with pytest.raises(InputError, match="could be folders") as refusal:
        load(tmp_path)
    patterns = re.findall("--pattern '(.*?)'", str(refusal.value))
    assert [load(tmp_path, pattern=p).labels for p in patterns] == [("al", "bo"), ("x", "y")]


def test_days_and_people_leave_the_classes_open(tmp_path, load):
    """As in Widar 3.0, whose gestures are in the files' names."""
    write_all(tmp_path, "20181109/user1/user1-1-r1.pcap", "20181115/user2/user2-1-r1.pcap")
    with pytest.raises(InputError, match="no labels, since a folder such as 20181109 names a day"):
        load(tmp_path)


def test_train_and_test_are_no_classes(tmp_path, load):
    with pytest.raises(InputError, match="have no labels"):
        load(write_all(tmp_path, "train/1.pcap", "test/1.pcap"))


@pytest.mark.parametrize("suffix", ["pcap", "bin"])
def test_a_set_that_is_mostly_unreadable_is_refused(tmp_path, load, suffix):
    write_all(tmp_path, "a/1.pcap", "b/1.pcap")
    for number in range(2, 9):
        (tmp_path / f"a/{number}.{suffix}").write_bytes(bytes(range(1, 200)))
    with pytest.raises(InputError, match="only 2 of its 9 recordings can be used"):
        load(tmp_path)


def test_a_class_is_never_lost(tmp_path, load):
    write_all(tmp_path, "a/1.pcap", "b/1.pcap", "c/1.pcap")
    (tmp_path / "c/1.pcap").write_bytes(b"")
    with pytest.raises(InputError, match=r"labelled 'c' can be used: .*empty.*--where 'label!=c'"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("typed", "present", "meant"),
    [
        ("1", ["Loc1", "Loc10"], {"Loc1"}),
        ("01,2", ["day_1", "day_2", "day_3"], {"day_1", "day_2"}),
        ("a", ["a", "A"], {"a"}),
        ("a", ["A", "B"], {"A"}),
        ("a,b", ["a,b", "a", "b"], {"a,b"}),
        ("val", ["train", "validation"], {"validation"}),
    ],
)
def test_the_values_that_a_user_means(typed, present, meant):
    assert values_meant("split", typed.split(","), present) == meant


def test_a_damaged_capture_is_named(tmp_path, load):
    (write_all(tmp_path, "a/1.pcap", "b/1.pcap") / "a/2.pcap").touch()
    with pytest.warns(CsiWarning, match=r"2\.pcap.*empty.*left out"):
        assert len(load(tmp_path).examples) == 2


@pytest.mark.parametrize(
    ("pattern", "path", "values"),
    [
        ("{label}_{take}.pcap", "x/sit_down_3.pcap", {"label": "sit_down", "take": "3"}),
        ("{label}_{day}.pcap", "walk_18_10.PCAP", {"label": "walk", "day": "18_10"}),
        ("{person}_{label}.pcap", "al_sit_down.pcap.gz", {"person": "al", "label": "sit_down"}),
        ("{label}_{take:d}.pcap", "digit_3_12.pcap", {"label": "digit_3", "take": "12"}),
        ("{label}{take}.npy", "wave12.npy", {"label": "wave", "take": "12"}),
        ("{Label}\\*", "a/b (1)/c.dat", {"label": "b (1)"}),
        ("{label}/{label}_*", "a/b_1.dat", None),
        ("user{label}.pcap", "superuser1.pcap", None),
    ],
)
def test_pattern(pattern, path, values):
    assert Pattern(pattern).match(Path(path)) == values


@given(st.text("{}*:d_/\\.(ab ", max_size=14), st.text("ab_/.1", min_size=1, max_size=30))
def test_any_pattern_is_refused_or_gives_parts_of_the_path(text, path):
    try:
        values = Pattern(text).match(Path("/", path))
    except InputError:
        return
    assert all(value in path and "/" not in value for value in (values or {}).values())


def test_a_pattern_says_what_it_misses(tmp_path, load):
    write_all(tmp_path, "a_1.pcap", "b_1.pcap", "stray.pcap")
    with pytest.warns(CsiWarning, match=r"1 of 3 .*stray\.pcap"):
        assert load(tmp_path, pattern="{label}_{take}.pcap").labels == ("a", "b")
    with pytest.raises(InputError, match=r"such as a_1\.pcap, matches --pattern"):
        load(tmp_path, pattern="{label}-{take}.pcap")
    with pytest.raises(InputError, match="have no labels"):
        load(tmp_path)


def test_a_remembered_pattern_gives_way_to_folders(tmp_path, load):
    pattern = "{label}_{take}.pcap"
    spec = fit_spec(load(write_all(tmp_path / "old", "a_1.pcap", "b_1.pcap"), pattern=pattern))
    new = write_all(tmp_path / "new", "a/1.pcap", "b/1.pcap")
    assert load(new, spec, pattern=pattern).labels == ("a", "b")


def test_receivers_in_separate_files(tmp_path, load):
    for take in (1, 2):
        for receiver in (10, 2):
            write(tmp_path / f"a_{take}_rx{receiver}.pcap", mark=100 * take + receiver)
    dataset = load(tmp_path, pattern="{label}_*_rx{receiver}.pcap")
    spec = fit_spec(dataset)
    assert spec.receivers == ("2", "10")
    assert [marks(w) for w in dataset.windows(dataset.examples, spec)] == [[102, 110], [202, 210]]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (("room=Loc1",), ["a_Loc1", "b_Loc1"]),
        (("ROOM=loc2,3",), ["a_Loc2", "a_Loc3"]),
        (("room=1", "room=2", "label!=b"), ["a_Loc1", "a_Loc2"]),
    ],
)
def test_where(tmp_path, load, where, kept):
    write_all(tmp_path, "a_Loc1.pcap", "a_Loc2.pcap", "a_Loc3.pcap", "b_Loc1.pcap")
    dataset = load(tmp_path, pattern="{label}_{room}.pcap", where=where)
    assert list(labelled(dataset)) == [f"{name}.pcap" for name in kept]


@pytest.mark.parametrize(
    ("where", "message"),
    [("room", "takes FIELD=VALUE"), ("day=1", "fields are label, room"), ("room=9", "are 1, 2")],
)
def test_a_wrong_where_lists_the_choices(tmp_path, load, where, message):
    with pytest.raises(InputError, match=message):
        load(
            write_all(tmp_path, "a_1.pcap", "b_2.pcap"), pattern="{label}_{room}.*", where=(where,)
        )


def _csi(seed):
    return np.random.default_rng(seed).integers(400, 440, (30, 256, 2)) @ [1, 1j]


def test_robofisense_as_downloaded(tmp_path, load):
    for seed, folder in enumerate(["Loc1/Arc/V1", "Loc1/SLFW/V3", "Loc2/Arc/V1"]):
        path = tmp_path / "RoboFiSense Dataset" / folder / "18_08_2023_10_00_00_csi.cmplx"
        path.parent.mkdir(parents=True)
        sniffers = [
            {
                "collector_ip": f"192.168.50.{host}",
                "time_stamp_ns": np.arange(30) * 33_333_333,
                "complex_csi": _csi(seed) + host,
                "RSS": np.full((30, 1), -50, np.int8),
            }
            for host in ((245, 111) if seed else (111, 245))
        ]
        path.write_bytes(pickle.dumps(sniffers))
        payloads = {time_ns: frame[42:] for time_ns, frame in stream(width=256)}
        path.with_suffix(".dat").write_bytes(pickle.dumps({"192.168.50.111": payloads}))
        path.with_suffix(".jpeg").write_bytes(b"\xff\xd8\xff\xe0")
    dataset = load(tmp_path, where=("location=1",))
    assert [(e.label, e.fields) for e in dataset.examples] == [
        ("Arc", {"location": "Loc1", "speed": "V1"}),
        ("SLFW", {"location": "Loc1", "speed": "V3"}),
    ]
    assert dataset.examples[0].start_ns == int(datetime(2023, 8, 18, 10).timestamp()) * 10**9
    spec = fit_spec(dataset, paper="mspoolnet")
    assert (spec.feature_shape, spec.rate_hz, spec.features.remove_gain) == (
        (2, 30, 232),
        None,
        False,
    )
    assert 121 in spec.features.columns and 122 not in spec.features.columns
    second = dataset.windows(dataset.examples, spec)[1, ..., 0]
    assert (second == [_csi(1).real + 111, _csi(1).real + 245]).all()


def test_robomnist_as_downloaded(tmp_path, load):
    for digit in (0, 9):
        folder = tmp_path / f"0{digit}_Ar2_Vlow_Ac{digit}"
        folder.mkdir()
        modules = [
            {
                "module_number": number,
                "time_stamp_ns": (np.arange(30) * 33_333_333).tolist(),
                "RSS": [-50] * 30,
                "complex_csi": [list(map(str, row)) for row in _csi(digit + number).tolist()],
            }
            for number in (3, 1, 2)
        ]
        stem = f"Rp01_Ac{digit}_Vlow_Ar2_UNC062_Rxall"
        (folder / f"{stem}_csi.json").write_text(json.dumps(modules))
        (folder / f"{stem}_pos.json").write_text('[{"robot_number": 1}]')
    dataset = load(tmp_path, receivers=("3", "1"))
    assert (dataset.labels, dataset.field("speed"), dataset.field("arm")) == (
        ("0", "9"),
        ["low"] * 2,
        ["2"] * 2,
    )
    spec = fit_spec(dataset, paper="mspoolnet")
    assert spec.feature_shape == (2, 30, 256)
    assert (
        dataset.windows(dataset.examples, spec)[0, ..., 1] == [_csi(3).imag, _csi(1).imag]
    ).all()
    vit = fit_spec(dataset, paper="vit_dwt").features
    assert (len(vit.columns), vit.scaling, vit.denoising.level) == (234, "linear", 10)


@pytest.mark.parametrize("form", ["{0}/take{1}_rx{2}", "{0}/Rx{2}/{1}", "receiver_{2}/{0}/{1}"])
def test_files_named_for_their_receivers_are_one_recording(tmp_path, load, form):
    names = [form.format(label, take, rx) for label in "ab" for take in (1, 2) for rx in (1, 2)]
    dataset = load(write_all(tmp_path, *(f"{name}.pcap" for name in names)))
    assert [example.label for example in dataset.examples] == ["a", "a", "b", "b"]
    windows = dataset.windows(dataset.examples, fit_spec(dataset))
    assert list(map(marks, windows)) == [[0, 1], [2, 3], [4, 5], [6, 7]]


def test_a_receivers_name_alone_joins_nothing(tmp_path, load):
    names = "a/1_rx1", "a/2_rx2", "b/3_rx1"
    assert len(load(write_all(tmp_path, *(f"{name}.pcap" for name in names))).examples) == 3
