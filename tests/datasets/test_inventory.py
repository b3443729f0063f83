"""What the inventory refuses to guess, and its way through a manifest and back."""

import csv
import json
import re
import shlex
from itertools import product
from pkgutil import resolve_name

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import csi_edge
from csi_edge.datasets import rules
from csi_edge.datasets.inventory import (
    check_classes,
    inventory_to_correct,
    join_by_listening,
    take_inventory,
)
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.unlabelled import recordings_in
from csi_edge.errors import CsiWarning, InputError
from csi_edge.formats.matrices import rules as table_rules
from csi_edge.formats.questions import Question
from tests.datasets.captures import START_NS, stream, write, write_all
from tests.datasets.test_own_labels import CLASSES, STACK, save, write_log

pytestmark = pytest.mark.filterwarnings("error::csi_edge.errors.CsiWarning")


def test_the_ordered_rules_stay_few():
    lists = (*vars(rules).values(), *vars(table_rules).values())
    assert 50 < sum(len(each.rules) for each in lists if isinstance(each, Question)) <= 140


@pytest.mark.parametrize(("package", "listing"), [("datasets", rules), ("formats", table_rules)])
def test_the_other_rules_are_where_their_list_says(package, listing):
    names = re.findall(r"^(\w+\.[\w.]+)  ", listing.__doc__, re.MULTILINE)
    assert names and all(callable(resolve_name(f"csi_edge.{package}.{name}")) for name in names)


@pytest.mark.parametrize(
    "folders",
    [
        ("monday", "tuesday"),
        ("Mon", "Tue"),
        ("2025-03-01", "2025-03-02_0800"),
        ("morning", "night_shift"),
        ("shift1", "shift2"),
        ("room_A", "room_B"),
        ("siteA", "siteB"),
        ("rx1", "rx2"),
        ("raw", "old_data"),
    ],
)
def test_folders_of_days_and_places_are_no_classes(tmp_path, load, folders):
    write_all(tmp_path, *(f"{folder}/{n}.pcap" for n, folder in enumerate(folders)))
    inventory = take_inventory(tmp_path, DataOptions())
    assert (inventory.layout, len(inventory.recordings)) == (None, 2)
    with pytest.raises(InputError, match=r"no labels.*--pattern '\{label}/\*'.*--write-manifest"):
        load(tmp_path)
    assert set(load(tmp_path, pattern="{label}/*").labels) == set(folders)


@pytest.mark.parametrize("sites", [["kitchen"], ["domain_A"], ["kitchen", "garage"]])
@pytest.mark.parametrize(
    "form", ["{}", "{}_{}", "{}{}", "0{1}-{0}", "csi_{}_{}", "csi_{1}_{0}", "{2}_{0}_{1}"]
)
@pytest.mark.parametrize("classes", [("sit", "walk"), ("drill", "weld")])
def test_classes_in_the_names_below_a_site(tmp_path, load, sites, form, classes):
    names = {f"{s}/{form.format(c, n, s)}.pcap" for s in sites for c in classes for n in (1, 2)}
    with pytest.raises(InputError) as refusal:
        load(write_all(tmp_path, *names))
    (pattern,) = re.findall(f"for {', '.join(classes)} give --pattern '(.*?)'", str(refusal.value))
    assert load(tmp_path, pattern=pattern).labels == classes


@pytest.mark.parametrize(
    "names",
    [
        "walk/alice_1 walk/bob_1 sit/alice_1 sit/bob_1",
        "pick/pick_fast pick/pick_slow place/place_fast place/place_slow",
        "0/1 1/1 2/1",
        "class_1/1 class_2/1",
        "0_people/1 1_people/1 2_people/1",
        "idle/1 prog1/1 prog2/1",
        "S01/S01_000 S02/S02_000",
        "weld/3fa9c1 weld/b7e0d2 drill/0ab3cd drill/f1e2a3",
        "weld/take_1 weld/take_2 drill/train_1 drill/test_1",
        "part1/part1_000 part2/part2_000",
        "weld/motion_1 weld/motion_2 drill/motion_1 drill/motion_2",
        "gesture1/gesture1_1 gesture1/gesture1_2 gesture2/gesture2_1",
    ],
)
def test_class_folders_that_the_names_bear_out(tmp_path, load, names):
    dataset = load(write_all(tmp_path, *(f"{name}.pcap" for name in names.split())))
    assert set(dataset.labels) == {name.partition("/")[0] for name in names.split()}


@pytest.mark.parametrize(
    "folders",
    [
        *("S01 S02", "exp_1 exp_2", "0314 0315", "1m 2m", "node_A node_B", "ch1 ch6", "COM3 COM4"),
        *("user1 user2 user3_redo", "2.4GHz 5GHz", "March_3 March_4", "sit walk backup"),
        *("day_shift night_shift", "early late", "March April", "14-03 15-03", "10h00 11h00"),
        *("3-14-25 3-15-25", "monday_am monday_pm", "2025-03-14_fri 2025-03-15_sat"),
        *("today yesterday", "station1 station2"),
    ],
)
def test_numbered_folders_do_not_say_that_they_are_classes(tmp_path, load, folders):
    write_all(tmp_path, *(f"{folder}/{n}.pcap" for folder in folders.split() for n in (1, 2)))
    with pytest.raises(InputError, match=r"as well as classes.*'\{label\}/\*'.*--write-manifest"):
        load(tmp_path)
    assert set(load(tmp_path, pattern="{label}/*").labels) == set(folders.split())


def tree(folder, *forms):
    """Each <a|b> in a form stands for both."""
    parts = ([part.split("|") for part in re.split("[<>]", form)] for form in forms)
    names = ("".join(each) + ".pcap" for choices in parts for each in product(*choices))
    return write_all(folder, *names, packets=4)


@pytest.mark.parametrize(
    ("forms", "classes"),
    [
        (["<1|2>/<walk|sit>_<1|2>"], "sit walk"),
        (["1/foo_<1|2>", "2/bar_<1|2>"], "bar foo"),
        (["<1|2>/<7|8|9>_<1|2>"], "7 8 9"),
        (["hall/hall<foo|bar>T<1|2>", "yard/yard<foo|bar>T<1|2>"], "bar foo"),
        (["<hall|yard>/csi_<1|2>_A0<1|2>"], "A01 A02"),
        (["<hall|yard>/gesture<1|2>"], "gesture1 gesture2"),
        (["<hall|yard>/<sit_down|sit_up|walk>_<1|2>"], "sit_down sit_up walk"),
        (["<hall|yard>/<走|坐>_<1|2>"], "坐 走"),
        (["<empty_room|office>/<foo|bar>_<1|2>"], "bar foo"),
        (["<walk|sit>_<1|2>/data"], "sit walk"),
        (["<al|bo>_<walk|sit>/<1|2>"], "sit walk"),
        (["20250314_1200_foo/csi", "20250314_1210_bar/csi"], "bar foo"),
        (["<walk|sit>/<1|2>", "again/<walk|sit>/1"], "sit walk"),
        (["<first|second>_run/<foo|bar>_<1|2>"], "bar foo"),
        (["<clean|noisy>/<foo|bar>/<1|2>"], "bar foo"),
        (["<hall|yard>/<0|1|2>_people"], "0_people 1_people 2_people"),
        (["<1|3>_alldata/csi_a<1|2|10>_<1|2>"], "a1 a2 a10"),  # WiAR
        (["2018110<1|9>/user1/user1-<5|6>-<1|2>-1-1-r<1|2>"], "5 6"),  # Widar 3.0
        (["E0<1|2>/S0<1|2>/A0<1|2>/wifi-csi/frame00<1|2>"], "A01 A02"),  # MM-Fi
        (["<los|nlos>/input_161219_<al|bo>_<fall|pickup>_<1|2>"], "fall pickup"),
    ],
)
def test_whatever_else_could_be_the_classes_is_advised(tmp_path, load, forms, classes):
    with pytest.raises(InputError) as refusal:
        load(tree(tmp_path, *forms))
    patterns = re.findall("give --pattern '(.*?)'", str(refusal.value))
    assert tuple(classes.split()) in [load(tmp_path, pattern=each).labels for each in patterns]


@pytest.mark.parametrize(
    ("form", "classes"),
    [
        ("<m0|m1>/<1|2>", "m0 m1"),
        ("<S01|S02>/<sit|walk>/<1|2>", "sit walk"),
        ("user_U0<1|2>/<bar|foo>/<1|2>", "bar foo"),
        ("<empty|person1|person2>/<1|2>", "empty person1 person2"),
        ("<class1|class2>/<alice|bob>_<1|2>", "class1 class2"),
        ("<drill|weld>/<fast|slow>_<1|2>", "drill weld"),
        ("<sit|walk>/<alice|bob>/<1|2>", "sit walk"),
        ("<bar|foo>/2025-03-1<4|5>_<09|10>-<26|27>-53", "bar foo"),
        ("<bar|foo>/<21|22>_10_2024_<10|11>_<43|44>_45_csi", "bar foo"),
        ("<bar|foo>/user<1|2>_take<1|2>_pi<1|2>", "bar foo"),
        ("<bend|fall>/user_<1|2>_sample_<1|2>_A", "bend fall"),  # CSI-HAR
        ("<train|test>_amp/<001|002>/<a|b><0|1>", "001 002"),  # NTU-Fi
    ],
)
def test_class_folders_whose_takes_differ_in_other_ways(tmp_path, load, form, classes):
    assert load(tree(tmp_path, form)).labels == tuple(classes.split())


def test_folders_that_number_people_beside_the_class(tmp_path, load):
    write_all(tmp_path, *(f"{c}_user{n}/1.pcap" for c in ("drill", "weld") for n in (1, 2)))
    with pytest.raises(InputError, match=r"such as drill_user1, .* for drill, weld give"):
        load(tmp_path)


def test_coded_activities_in_the_names_below_a_site(tmp_path, load):
    names = (f"{s}/A0{c}_{n}.pcap" for s in ("hall", "yard") for c in (1, 2) for n in (1, 2))
    with pytest.raises(InputError, match="for A01, A02 give"):
        load(write_all(tmp_path, *names))


@pytest.mark.parametrize("folders", [("hall", "yard"), ("day1", "day2")])
def test_labels_under_another_name_below_a_site(tmp_path, load, folders):
    for number, folder in enumerate(folders):
        (tmp_path / folder).mkdir()
        csi = np.concatenate(STACK[2 * number :][:2])
        np.savez(tmp_path / folder / "1.npz", csi=csi, state=np.repeat(["foo", "bar"], 40))
    with pytest.raises(InputError, match="for bar, foo give --columns label=state"):
        load(tmp_path)
    assert load(tmp_path, columns="label=state").labels == ("bar", "foo")
    assert load(tmp_path, pattern="{label}/*").labels == folders


def test_a_log_under_another_name_below_a_site(tmp_path, load):
    for log in write_all(tmp_path, "hall/1.pcap", "yard/1.pcap").glob("*/1.pcap"):
        log.with_name("events.csv").write_text("start_s,stop_s,activity\n0,2,foo\n2,4,bar\n")
    with pytest.raises(InputError, match=r"events\.csv.*name each labels\.csv"):
        load(tmp_path)
    for log in list(tmp_path.glob("*/events.csv")):
        log.rename(log.with_name("labels.csv"))
    assert load(tmp_path).labels == ("bar", "foo")


def test_a_manifest_as_it_is_pasted(tmp_path, load):
    write_all(tmp_path, "1.pcap", "2.pcap", "3.pcap")
    rows = "file,label\n1.pcap,Pick.\0\n2.pcap,pick\n3.pcap,{}\n"
    (tmp_path / "labels.csv").write_text(f"```\n{rows.format('place')}```\n")
    with pytest.warns(CsiWarning, match="one class"):
        assert load(tmp_path).labels == ("pick", "place")
    (tmp_path / "labels.csv").write_text(rows.format("n/a"))
    with pytest.raises(InputError, match="line 4: the label is n/a"):
        load(tmp_path)


def test_a_log_with_a_spreadsheets_day_numbers(tmp_path, load):
    write_all(tmp_path, "1.pcap", "2.pcap")
    (tmp_path / "labels.csv").write_text("start,stop,label\n45730.3943,45730.3944,pick\n")
    with pytest.raises(InputError, match="line 2: its start is no date or Unix time"):
        load(tmp_path)


def test_a_missing_value_is_no_class_in_a_table(tmp_path, load):
    labels = np.repeat(["pick", "#N/A", "place"], 40)
    np.savez(tmp_path / "log.npz", csi=np.concatenate(STACK[:3]), label=labels)
    assert load(tmp_path).labels == ("pick", "place")


def test_numbered_classes_in_the_names_below_a_site(tmp_path, load):
    names = (f"{s}/gesture{c}_{n}.pcap" for s in ("hall", "yard") for c in (1, 2) for n in (1, 2))
    with pytest.raises(InputError, match=r"gesture2 give --pattern '\{group}/\{label}_\*'"):
        load(write_all(tmp_path, *names))
    assert load(tmp_path, pattern="{group}/{label}_*").labels == ("gesture1", "gesture2")


def test_csi_record_takes_no_label_that_would_be_a_day():
    check_classes(["part1", "part2"], [])
    with pytest.raises(InputError, match="for a day"):
        check_classes(["tuesday"], ["monday"])


def by_receivers(folder):
    write_all(folder, *(f"user{n}/{c}/x_rx{r}.pcap" for n in (1, 2) for c in "ab" for r in (1, 2)))


def by_a_log(folder):
    write(folder / "1.pcap", packets=100)
    write(folder / "2.pcap", packets=100, start_s=10.5, mark=1)
    rows = [f"{'=a' if at % 8 else 'b'},{START_NS // 10**9 + at}" for at in range(0, 20, 4)]
    (folder / "log.csv").write_text("\n".join(["label,time", *rows]))


def by_a_column(folder):
    write_log(folder / "log.csv", np.repeat(["a", "", "b", "a"], [40, 40, 40, 40]), day=[1] * 160)


def by_stacks(folder):
    folder.mkdir()
    parts = {
        "X_train": STACK[:9],
        "y_train": CLASSES[:9],
        "X_test": STACK[9:],
        "y_test": CLASSES[9:],
    }
    np.savez(folder / "a.npz", **parts)
    save(folder / "b_X.npy", STACK + 1)
    save(folder / "b_y.npy", CLASSES)


@pytest.mark.parametrize("make", [by_receivers, by_a_log, by_a_column, by_stacks])
@pytest.mark.parametrize("place", ["data/mine.csv", "elsewhere/mine.csv"])
def test_a_written_manifest_gives_the_same_data_set(tmp_path, load, cli, make, place):
    def content(dataset):
        fields = ({n: v for n, v in e.fields.items() if n != "recording"} for e in dataset.examples)
        found = zip(dataset.examples, fields, strict=True)
        return dataset.receivers, [(e.recording, e.label, e.span, each) for e, each in found]

    make(data := tmp_path / "data")
    before = content(load(data))
    assert cli("info", data, "--write-manifest", tmp_path / place).status == 0
    assert '"=' not in (tmp_path / place).read_text()
    assert content(load(data, manifest=str(tmp_path / place))) == before
    assert content(load(tmp_path / place)) == before
    assert "--overwrite" in cli("info", data, "--write-manifest", tmp_path / place).err


def test_a_refusal_leads_to_a_manifest_that_settles_it(tmp_path, load, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for mark, name in enumerate(f"{who}/{what}" for who in ("al", "bo") for what in ("x", "y")):
        for place, side in enumerate(("door", "desk")):
            write(tmp_path / f"my data/{name}/{side}.pcap", mark=2 * mark + place, start_s=9 * mark)
    command = re.search(r"csi-info (.* labels\.csv)", cli("info", "my data").err)[1]
    assert cli("info", *shlex.split(command)).status == 0
    with pytest.raises(InputError, match="line 2: the label is empty"):
        load("my data", manifest="labels.csv")
    assert list(map(len, recordings_in([tmp_path / "labels.csv"], DataOptions()))) == [2] * 4

    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text("utf-8-sig").splitlines()))
    assert "at the same time" in rows[0]["why"]
    with (tmp_path / "labels.csv").open("w") as file:
        (writer := csv.DictWriter(file, rows[0], delimiter=";")).writeheader()
        writer.writerows(row | {"label": row["file"].split("/")[2]} for row in rows)
    dataset = load("my data", manifest="labels.csv")
    assert (dataset.field("label"), dataset.receivers) == ([*"xyxy"], ("desk", "door"))


def test_a_written_manifest_has_the_recordings_that_nothing_labels(tmp_path, load, cli):
    write_all(tmp_path, "a/1.pcap", "b/1.pcap", "stray.pcap")
    cli("info", tmp_path, "--write-manifest", manifest := tmp_path / "labels.csv")
    with pytest.warns(CsiWarning, match="1 of 3 recordings are not listed"):
        assert load(manifest).labels == ("a", "b")
    manifest.write_text(manifest.read_text().replace('"stray.pcap",""', "stray.pcap,c"))
    assert load(tmp_path).labels == ("a", "b", "c")


def test_the_rows_of_a_recording_share_their_label(tmp_path, load):
    write_all(tmp_path, "1.pcap", "2.pcap")
    (tmp_path / "labels.csv").write_text("file,label,receiver,recording\n1,a,left,7\n2,b,right,7")
    with pytest.raises(InputError, match=r"line 3 labels recording 7 'b', but .*line 2"):
        load(tmp_path)


def test_shifts_in_folders_of_any_name_teach_no_motions(tmp_path):
    write_all(tmp_path, "montag/1.pcap", "dienstag/1.pcap", packets=600)
    with pytest.raises(InputError, match="such as dienstag, would name the motions"):
        csi_edge.teach(tmp_path)


def test_csi_info_gives_each_file_and_the_reasons(tmp_path, cli):
    by_receivers(tmp_path)
    (facts,) = json.loads(cli("info", tmp_path, "--json").out)["items"]
    rows = [(r["receiver"], r["recording"], r["label"], r["fields"]) for r in facts["inventory"]]
    assert rows[2:4] == [(name, 2, "b", {"user": "user1"}) for name in ("rx1", "rx2")]
    assert "receiver: the paths differ only in a name such as rx1" in cli("info", tmp_path).out


def test_without_a_model_the_clock_joins_receivers_but_not_copies(tmp_path):
    def joined():
        found = take_inventory(tmp_path, DataOptions()).recordings
        return [
            [file.receiver for file in each] for each in join_by_listening(found, DataOptions())
        ]

    write_all(tmp_path, "take_pi1.pcap", "take_pi2.pcap")
    write(tmp_path / "later.pcap", start_s=60, mark=2)
    assert joined() == [[None], ["pi1", "pi2"]]
    write(tmp_path / "take_pi2.pcap", mark=0)
    assert joined() == [[None]] * 3


def test_a_manifest_with_a_column_for_each_receiver(tmp_path, load):
    write_all(tmp_path, *(f"raw/{take}{side}.pcap" for take in "123" for side in "LR"))
    rows = [f"raw/{take}L.pcap,{'aab'[take - 1]},raw/{take}R.pcap" for take in (1, 2, 3)]
    (tmp_path / "manifest.csv").write_text("\n".join(["left_csv,label,right_csv", *rows]))
    dataset = load(tmp_path)
    assert (dataset.field("label"), dataset.receivers) == ([*"aab"], ("left", "right"))


def test_a_report_beside_the_recordings_is_none(tmp_path, load):
    write_log(tmp_path / "a/1.csv", [""] * 40)
    quoted = "".join(f"Row {n}: {', '.join(map(str, STACK[0, n]))}\n" for n in range(5))
    (tmp_path / "a/summary.txt").write_text("Packets: 40\nTones: 30\n" * 3 + quoted)
    with pytest.raises(InputError, match="quotes a few rows"):
        csi_edge.read(tmp_path / "a/summary.txt")
    assert len(take_inventory(tmp_path, DataOptions()).entries) == 1


def test_bursts_are_refused_with_a_rate_that_works(tmp_path, load):
    times_s = (5 * np.arange(20)[:, None] + np.arange(9) / 100).ravel()
    with pytest.raises(InputError, match="in bursts") as refusal:
        load(write_all(tmp_path, "a/1.pcap", "b/1.pcap", times_s=times_s), window="20s")
    rate_hz = float(re.search(r"--rate ([\d.]+)", str(refusal.value))[1])
    assert load(tmp_path, window="20s", rate_hz=rate_hz).labels == ("a", "b")


def frozen(**header):
    packets = stream(sequence=0, **header)
    return [(time_ns, packets[0][1]) for time_ns, _ in packets]


def test_dead_antennas_and_frozen_takes_are_left_out(tmp_path, load):
    for mark in range(3):
        write(tmp_path / f"a/{mark}.pcap", stream(mark=mark), frozen(core=1))
    write(tmp_path / "a/3.pcap", frozen())
    with pytest.warns(CsiWarning, match="is frozen"):
        dataset = load(tmp_path)
    assert (len(dataset), dataset.receivers, len(dataset.left_out)) == (3, ("10.10.10.10",), 1)


def test_one_order_of_parts_holds_for_a_set(tmp_path, load):
    turns = np.random.default_rng(0).random((40, 1)) + np.arange(52) / 50
    takes = [np.round(level * np.exp(2j * np.pi * turns)) for level in (900, 700, 100)]
    for number, csi in enumerate(takes):  # the last would pass for an ESP32's bytes
        save(tmp_path / f"a/{number}.npy", csi.view(float))
    weakest = load(tmp_path).recordings[2].streams[0].take(np.arange(40))
    np.testing.assert_array_equal(weakest @ [1, 1j], takes[2])


def test_folders_as_users_bring_them(real_data, cli):
    folder = real_data / "more_cases"
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        expected, target = case.get("set", case), case.get("set", {}).get("path", name)
        status, out, err = cli("info", folder / target, "--json")
        if status:
            assert case["may_refuse"] or expected.get("may_refuse"), err
            advice = expected.get("advice_must_name") or case.get("advice_must_name", "")
            assert advice in err and re.search(case.get("refusal_must_match", ""), err)
            if not advice.startswith("--columns"):
                continue
            status, out, err = cli("info", folder / target, "--json", *advice.split())
        (facts,) = json.loads(out)["items"]
        assert re.search(expected.get("must_warn", ""), err), name
        assert list(facts.get("classes", ())) == expected.get(
            "classes", list(facts.get("classes", ()))
        )
        if "set" in case:
            found = facts | {"receivers": len(facts["receivers"])}
            found["usable_subcarriers"] = facts["live_subcarriers"]
            for key in {"recordings", "receivers", "usable_subcarriers"} & expected.keys():
                assert found[key] == expected[key], name


folder_names = st.sampled_from(
    [
        "walk",
        "sit",
        "a",
        "b",
        "train",
        "test",
        "user1",
        "user2",
        "monday",
        "rx1",
        "rx2",
        "1",
        "x[",
        "{a}",
    ]
)
file_names = st.sampled_from(
    ["1", "2", "walk_1", "sit_1", "a-rx1", "a-rx2", "rx1", "al", "bo", "y"]
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.lists(folder_names, max_size=3), file_names), min_size=1, max_size=8))
def test_any_tree_is_listed_whole_or_refused_with_patterns_that_work(tmp_path_factory, paths):
    root = tmp_path_factory.mktemp("tree")
    files = {write(root.joinpath(*folders, f"{name}.pcap"), packets=2) for folders, name in paths}
    try:
        refusal = take_inventory(root, DataOptions()).why_no_labels
    except InputError as error:
        refusal = str(error)
    for pattern in re.findall("give --pattern '(.*?)'", refusal):
        assert take_inventory(root, DataOptions(pattern)).layout == "pattern"
    found = inventory_to_correct(root, DataOptions())
    assert {file.path for each in found.recordings for file in each} == files


def test_a_second_column_of_files_is_a_second_receiver(tmp_path, load):
    write_all(tmp_path, "1.pcap", "2.pcap", "3.pcap", "4.pcap")
    (tmp_path / "labels.csv").write_text("label,file,file2\na,1.pcap,2.pcap\nb,3.pcap,4.pcap\n")
    dataset = load(tmp_path)
    assert (len(dataset), dataset.receivers) == (2, ("file", "file2"))


@pytest.mark.parametrize("column", ["rssi", "RSSI (dBm)", "rss", "signal"])
def test_a_log_of_signal_strength_is_said_to_hold_no_csi(tmp_path, load, column):
    rows = "".join(f"{n},{-40 - n % 5},walk\n" for n in range(50))
    (tmp_path / "log.csv").write_text(f"time,{column},label\n{rows}")
    for path in (tmp_path, tmp_path / "log.csv"):
        with pytest.raises(InputError, match="holds no CSI"):
            load(path)
