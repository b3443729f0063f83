"""Parts, in cells that wait, fill pallets and have neighbours, and on radios that misbehave."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import csi_edge
from csi_edge.datasets.simulator import Setup, Shift, write_shift
from tests.teaching.cell import messages_of, of_type, packets_of, shift
from tests.teaching.test_teaching import arrays, save

ONE_RADIO = Setup("motions", receivers=1, classes=("Triangle",))
WORK = Shift(ONE_RADIO, 150, in_order=True, speed_m_s=0.25)
TENDING = replace(WORK, seconds=200, wait_s=5)


@pytest.fixture(scope="module")
def tending(tmp_path_factory):
    return csi_edge.teach(write_shift(tmp_path_factory.mktemp("tending"), TENDING))


def assert_counted(model, work):
    messages = messages_of(model, work)
    parts, true = of_type(messages, "part"), work.timed_events()
    assert [each.good for each in parts] == [True] * len(true)
    assert [each.end for each in parts] == pytest.approx([end for *_, end in true], abs=1)
    assert of_type(messages, "deviation") == []


def test_a_wait_of_varying_length_is_within_the_part(tending):
    [program] = tending.programs()
    assert (program["program"], program["count"]) == ("A+B", len(TENDING.timed_events()))
    starts = [start for _, start, _ in TENDING.timed_events()]
    assert program["cycle_time_s"] == pytest.approx(np.median(np.diff(starts)), rel=0.15)
    assert [each["after"] for each in program["waits"]] == ["A", "B"]
    assert_counted(tending, replace(TENDING, seconds=90, seed=1))


def test_a_jam_is_a_stall_that_is_told_while_it_lasts(tending):
    jammed = replace(TENDING, seconds=70, wait_s=120, seed=4)
    messages = messages_of(tending, jammed, predictions=True)
    deviation, part = of_type(messages, "deviation")[0], of_type(messages, "part")[0]
    assert (deviation.kind, part.good) == ("stalled", False) and deviation.time < part.end - 5
    waiting = [e for e in of_type(messages, "prediction") if abs(e.time - deviation.time) < 2]
    assert {each.state for each in waiting} == {"rest"}


@pytest.mark.parametrize(
    "conditions",
    [
        {"places": 12, "seconds": 260},
        {"neighbour_m": 2.5, "seconds": 300},
        {"wild": 0.03, "bursts": True, "setup": replace(ONE_RADIO, rate_hz=100)},
    ],
    ids=["pallet", "neighbour", "wild bursts"],
)
def test_each_pass_is_a_good_part(tmp_path, conditions):
    work = replace(WORK, **conditions)
    assert_counted(csi_edge.teach(write_shift(tmp_path, work)), replace(work, seconds=80, seed=1))


@pytest.mark.parametrize(
    ("classes", "seconds"), [(("Arc", "Elbow"), 200), (("Rectangle", "SLFW", "Triangle"), 400)]
)
def test_slow_faint_motions_on_one_narrow_link_are_each_taught(tmp_path, classes, seconds):
    work = Shift(replace(ONE_RADIO, bandwidth_mhz=20, classes=classes), seconds, seed=1)
    true = Counter(label for label, *_ in work.timed_events())
    found = csi_edge.teach(write_shift(tmp_path, work)).programs()
    assert sorted(each["count"] for each in found) == sorted(true.values())


def test_motions_without_rests_are_parted_where_the_arm_is_at_home(tmp_path):
    work = Shift(Setup("motions", room=8, bandwidth_mhz=40), 1200, seed=8, rests=False)
    true = Counter(label for label, *_ in work.timed_events())
    found = csi_edge.teach(write_shift(tmp_path, work)).programs()
    assert sorted(each["count"] for each in found) == sorted(true.values())


def test_one_motion_of_several_that_are_too_faint_gives_no_model(tmp_path):
    cell = Setup("motions", room=24, bandwidth_mhz=20, classes=("Arc", "Elbow", "SLFW"))
    with pytest.raises(csi_edge.InputError, match="so there is no model"):
        csi_edge.teach(write_shift(tmp_path, Shift(cell, 400, seed=4, rests=False)))


def test_an_override_is_slow_and_nothing_else_and_is_then_told_once(tending):
    messages = messages_of(tending, replace(WORK, seconds=190, speed_m_s=0.09))
    deviations = of_type(messages, "deviation")
    assert {each.kind for each in deviations} == {"slow"}
    assert [each.good for each in of_type(messages, "part")] == [False] * len(deviations)
    assert [each.repeated for each in deviations] == [n >= 5 for n in range(len(deviations))]
    assert len(of_type(messages, "program_changed")) == 1 < len(deviations) - 5


def test_a_skipped_motion_is_a_deviation(tmp_path):
    program = shift(170, in_order=True)
    model = csi_edge.teach(write_shift(tmp_path, program), names=program.setup.classes)
    messages = messages_of(model, shift(65, classes=("Arc", "Triangle"), in_order=True))
    assert {each.description for each in of_type(messages, "deviation")} == {"skipped SLFW"}
    assert {(e.program, e.good) for e in of_type(messages, "part")} == {
        ("Arc+SLFW+Triangle", False)
    }


def test_the_cycle_time_joins_passes_or_says_what_does_repeat(tmp_path):
    work = replace(WORK, rests=False, seconds=90)
    file, true = write_shift(tmp_path, work), work.timed_events()
    seconds = true[1][1] - true[0][1]
    [program] = csi_edge.teach(file, cycle_time=2 * seconds).programs()
    assert program["count"] == len(true) // 2
    with pytest.raises(csi_edge.InputError, match="what does repeat takes"):
        csi_edge.teach(file, cycle_time=seconds / 3)


def test_a_motion_named_rest_is_reported(model):
    named = csi_edge.teach([], start_from=model, names="empty,rest,idle")
    assert len(of_type(messages_of(named, shift(60)), "event")) == len(shift(60).timed_events())


def test_an_update_keeps_the_link_the_mode_and_the_previous_file(cli, model, tmp_path):
    file, link = tmp_path / "cell.csi", tmp_path / "link.csi"
    file.write_bytes(model.path.read_bytes())
    file.chmod(0o600)
    link.symlink_to(file)
    outcome = cli("teach", "--from", link, "-o", link, "--forget", "Arc", "--no-moved", "--json")
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o600
    assert set(csi_edge.load(file).labels) == {"SLFW", "Triangle"}
    assert csi_edge.load(json.loads(outcome.out)["previous"]).labels == model.labels
    assert "no 'Arc' to forget" in cli("teach", "--from", link, "-o", link, "--forget", "Arc").err


def test_moved_radios_are_drift_and_not_the_robots_fault(model):
    messages = messages_of(model, packets_of(shift(70, placement=1)))
    assert of_type(messages, "deviation") == []
    assert "channel's shape" in of_type(messages, "drift")[0].differences[0]


def test_a_sender_that_switches_antennas_is_no_robot(tmp_path):
    samples, time_ns = arrays(Shift(replace(ONE_RADIO, bandwidth_mhz=20), 60, idle=True))
    setting = np.arange(samples.shape[1]) // 9 % 4
    ripple = 1 + 0.4 * np.cos(0.17 * np.arange(64) + 1.57 * setting[:, None])
    with pytest.raises(csi_edge.InputError, match="nothing repeats"):
        csi_edge.teach(save(tmp_path / "steps.npz", samples * ripple[..., None], time_ns))


@pytest.mark.parametrize("still", ["pi_clean", "pi_fast", "esp32c6_noisy", "esp32_bursty"])
def test_a_real_still_room_is_refused(real_data, still):
    with pytest.raises(csi_edge.InputError, match="nothing repeats"):
        csi_edge.teach(real_data / f"stills/{still}.npz")


@pytest.mark.parametrize("receiver", "012")
@pytest.mark.parametrize("digit", ["digit4_arm2", "digit6_arm1"])
def test_a_real_arm_is_taught_from_any_one_receiver(real_data, digit, receiver):
    thirds = sorted(real_data.glob(f"robot_arm/{digit}_third?.npz"))
    assert [each["count"] for each in csi_edge.teach(thirds, receivers=receiver).programs()] == [3]
