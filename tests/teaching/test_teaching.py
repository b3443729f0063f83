import json
import shutil
from collections import Counter
from dataclasses import replace
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import pytest

import csi_edge
from csi_edge.datasets.simulator import Setup, Shift, write_dataset, write_shift
from tests.teaching.cell import SETUP, TAUGHT_SHIFT, assert_all_found, messages_of, of_type, shift


def counts(model):
    return {each["label"]: each["count"] for each in model.summary()}


def save(path, samples, time_ns):
    np.savez(path, csi=samples.astype(np.float32).view(np.complex64)[..., 0], time_ns=time_ns)
    return path


def arrays(shift):
    blocks = list(shift.blocks())
    return np.hstack([b.samples for b in blocks]), np.hstack([b.time_ns[0] for b in blocks])


def test_each_motion_is_found_with_its_count_and_duration(model):
    events = list(TAUGHT_SHIFT.events())
    assert counts(model) == Counter(event.label for event in events)
    for each in model.summary():
        seconds = [e.stop_s - e.start_s for e in events if e.label == each["label"]]
        assert each["duration_s"] == pytest.approx(np.median(seconds), rel=0.05)
        assert each["fast_below_s"] < min(seconds) < max(seconds) < each["slow_above_s"]


@pytest.mark.parametrize(
    "conditions",
    [{"rests": False}, {"faults": 0.15}, {"setup": replace(SETUP, echo_db=-10, rate_hz=60)}],
    ids=["without rests", "among faults", "weak and fast"],
)
def test_the_motions_are_found_in_harder_shifts(tmp_path, conditions):
    taught = replace(TAUGHT_SHIFT, **conditions)
    good = [event.label for event, fault in taught.cycles() if not fault]
    model = csi_edge.teach(write_shift(tmp_path, taught), names=list(dict.fromkeys(good)))
    other = replace(taught, seconds=70, seed=2, faults=0)
    assert_all_found(messages_of(model, other), other)


def test_the_command_prints_draws_and_lists_what_it_found(cli, capture, tmp_path):
    out, picture, table = (tmp_path / name for name in ("m.csi", "m.svg", "m.csv"))
    line = "teach", capture, "-o", out, "--plot", picture, "--write-manifest", table
    outcome = cli(*line, "--names", "pick,<b>,place")
    assert outcome.status == 0 and "3 motions" in outcome.out and "A---" in outcome.out
    titles = [each.text for each in ElementTree.parse(picture).findall(".//{*}title")]
    assert {title.split(",")[0] for title in titles} == {"pick", "<b>", "place"}
    words = [each.text for each in ElementTree.parse(picture).findall(".//{*}text")]
    assert words[:5] == ["pick", "<b>", "place", "? like no motion", "deviation"]
    assert f"{datetime.fromtimestamp(TAUGHT_SHIFT.start_time // 60 * 60 + 60):%X}" in words
    dataset = csi_edge.load_dataset(table)
    assert (len(dataset.labels), len(dataset)) == (3, len(list(TAUGHT_SHIFT.events())))
    before = out.read_bytes()
    assert "--overwrite" in cli(*line).err and out.read_bytes() == before
    assert cli("teach", "--from", out, "-o", out, "--names", "a,b,c").status == 0
    assert csi_edge.load(out).labels == ("a", "b", "c")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("CAPTURE --names a,b", "2 names for 3 motions"),
        ("CAPTURE --names a,unknown,c", "other than 'unknown'"),
        ("CAPTURE --tolerance nan", "tolerance"),
        ("CAPTURE --plot a.png", "SVG"),
        ("CAPTURE --write-manifest CAPTURE --overwrite", "no recording's"),
        ("CAPTURE --from CAPTURE", "not a model"),
        ("missing.pcap", "missing.pcap"),
        ("", "name the recordings"),
    ],
)
def test_bad_input_is_one_line_and_no_model(cli, capture, tmp_path, line, cause):
    words = [capture if word == "CAPTURE" else word for word in line.split()]
    outcome = cli("teach", *words, "-o", tmp_path / "m.csi")
    assert (outcome.status, outcome.err.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert cause in outcome.err


@pytest.mark.parametrize("options", [{}, {"walkers_per_hour": 300}], ids=["rest", "passers-by"])
def test_nothing_repeats_while_the_arm_rests(cli, tmp_path, options):
    file = write_shift(tmp_path / "shift", shift(150, idle=True, **options))
    outcome = cli("teach", file, "-o", tmp_path / "m.csi")
    assert (outcome.status, "nothing repeats" in outcome.err) == (2, True)
    assert not (tmp_path / "m.csi").exists()


def test_nothing_repeats_in_noise_or_in_copies_of_a_recording(tmp_path):
    noise = np.random.default_rng(0).integers(-500, 500, (1, 3000, 52, 2))
    once = write_shift(tmp_path / "once", shift(32))
    copies = [shutil.copy(once, tmp_path / f"{n}.pcap") for n in range(3)]
    for files in (save(tmp_path / "noise.npz", noise, np.arange(3000) * 33_000_000), copies):
        with pytest.raises(csi_edge.InputError, match="nothing repeats"):
            csi_edge.teach(files)


@pytest.mark.parametrize("folder", ["nm_user3_rm3", "walking_user1_rm1", "sitdown_user4_rm4"])
def test_nothing_repeats_in_a_real_empty_room_or_a_person(real_data, folder):
    with pytest.raises(csi_edge.InputError, match="nothing repeats"):
        csi_edge.teach(real_data / "fition" / folder)


def test_a_real_robots_lap_is_taught_from_two_recordings_and_timed_in_a_third(
    cli, real_data, tmp_path
):
    *taught, third = sorted((real_data / "mobile_csi/dataset").glob("1 - */*.dat"))
    model = csi_edge.teach(taught, tmp_path / "car.csi")
    [found] = json.loads(cli("predict", model.path, third, "--timeline", "--json").out)["timelines"]
    assert found["classes"][0]["duration"]["median"] == pytest.approx(29.61, rel=0.01)
    other = next((real_data / "mobile_csi/dataset").glob("2 - */*.dat"))
    assert (model.predict_file(third).label, model.predict_file(other).label) == ("A", "unknown")


@pytest.mark.parametrize(("program", "lap_s"), [("3", 21.87), ("8", 32.12)])
def test_a_real_robot_that_is_still_settling_is_followed_and_timed(real_data, program, lap_s):
    first, *taught = sorted((real_data / "mobile_csi/dataset").glob(f"{program} - */*.dat"))
    model = csi_edge.teach(taught)
    assert [each["duration_s"] for each in model.summary()] == [pytest.approx(lap_s, rel=0.01)]
    messages = messages_of(model, csi_edge.read(first).streams, predictions=True)
    predictions = of_type(messages, "prediction")
    assert {each.likely for each in predictions if each.time > predictions[0].time + 10} == {"A"}
    assert of_type(messages, "deviation") == []


def test_one_labelled_example_a_class_is_enough(tmp_path):
    folder = write_dataset(tmp_path, replace(SETUP, idle_class=True), per_class=1)
    with pytest.warns(csi_edge.CsiWarning, match="nothing moves.*idle"):
        model = csi_edge.teach(folder, tolerance=3)  # the examples are all at the lowest speed
    assert_all_found(messages_of(model, shift()), shift())


def test_three_clips_add_a_motion_and_the_old_ones_stay(model, tmp_path):
    new = shift(60, classes=("Elbow",))
    samples, time_ns = arrays(new)
    for number, event in enumerate(list(new.events())[:3]):
        clip = slice(round((event.start_s - 1.5) * 30), round((event.stop_s + 1.5) * 30))
        save(tmp_path / f"{number}.npz", samples[:, clip], time_ns[clip])
    with pytest.warns(csi_edge.CsiWarning, match="stand in"):
        larger = csi_edge.teach(tmp_path, start_from=model, names="Elbow")
    assert counts(larger) == counts(model) | {"Elbow": 3}
    other = shift(110, 3, classes=("Elbow", "Arc"), in_order=True)
    assert_all_found(messages_of(csi_edge.teach([], start_from=larger, tolerance=2), other), other)
    with pytest.raises(csi_edge.InputError, match="nothing new repeats"):
        csi_edge.teach(write_shift(tmp_path / "known", shift()), start_from=model)


def test_after_a_move_a_motion_gets_its_own_name_back_or_a_new_one(model, tmp_path):
    moved = shift(placement=1)
    assert of_type(messages_of(model, moved), "event") == []
    first = write_shift(tmp_path / "a", shift(200, 4, classes=("Arc", "Triangle"), placement=1))
    with pytest.warns(csi_edge.CsiWarning, match="not seen.*SLFW"):
        renewed = csi_edge.teach(first, start_from=model, moved=True)
    other = shift(classes=("Arc", "Triangle"), placement=1)
    said = [each.label for each in of_type(messages_of(renewed, other), "event")]
    pairs = set(zip(said, (label for label, *_ in other.timed_events()), strict=True))
    back = {(label, true) for label, true in pairs if label in model.labels}
    assert back and all(label == true for label, true in back)


def test_files_that_were_recorded_together_are_the_receivers_of_one_recording(tmp_path):
    samples, time_ns = arrays(shift(150))
    files = [
        save(tmp_path / f"cell_{name}.npz", samples[[n]], time_ns)
        for n, name in enumerate(("left", "right"))
    ]
    model = csi_edge.teach(files)
    assert model.spec.receivers == ("left", "right")
    assert sum(counts(model).values()) <= len(list(shift(150).events()))


def test_a_receiver_that_cannot_see_the_arm_is_left_out_and_wild_packets_are_mended(tmp_path):
    taught, rng = shift(150, in_order=True), np.random.default_rng(0)
    samples, time_ns = arrays(taught)
    samples[1] = arrays(replace(taught, idle=True))[0][1]
    samples[0, ::40] = samples[0, ::40] * rng.uniform(0, 1, samples[0, ::40].shape)
    with pytest.warns(csi_edge.CsiWarning, match="no movement shows there: receiver 1"):
        model = csi_edge.teach(save(tmp_path / "a.npz", samples, time_ns), names=SETUP.classes)
    assert_all_found(messages_of(model, csi_edge.read(tmp_path / "a.npz").streams), taught)


def test_without_moved_a_changed_room_never_costs_the_old_motions(model, tmp_path):
    drifted = shift(130, 6, classes=("Elbow",), drift_rad=0.15)
    added = counts(csi_edge.teach(write_shift(tmp_path / "new", drifted), start_from=model))
    assert added == counts(model) | {"A": len(list(drifted.events()))}


def test_motions_that_are_fairly_alike_throughout_stay_apart(tmp_path):
    digits = Shift(Setup("digits", room=11, classes=("5", "9")), 200, seed=3)
    found = sorted(counts(csi_edge.teach(write_shift(tmp_path, digits))).values())
    assert found == sorted(Counter(event.label for event in digits.events()).values())


def test_noise_that_flickers_beside_a_cycle_does_not_lose_its_motion(tmp_path):
    narrow = Shift(Setup("motions", bandwidth_mhz=20, classes=("Arc", "SLFW")), 150)
    assert counts(csi_edge.teach(write_shift(tmp_path, narrow))) == {"A": 5, "B": 5}
