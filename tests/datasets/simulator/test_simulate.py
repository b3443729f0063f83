import csv
import json
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import csi_edge
from csi_edge.atomic import holding
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.simulator import SMALL, Setup, Shift, recordings, write_dataset, write_shift
from csi_edge.datasets.simulator.faults import perform_badly
from csi_edge.datasets.simulator.motions import perform
from csi_edge.formats.subcarriers import usable

QUICK = "--task", "motions", "--rate", 10, "--bandwidth", 20


def levelled(block):
    """Log amplitudes of some live 20 MHz subcarriers, less each packet's gain: (R, T, tones)."""
    amplitude = np.linalg.norm(block.samples[:, :, np.r_[1:27, 38:64]], axis=-1)
    return np.log(amplitude / np.sqrt(np.mean(amplitude**2, axis=-1, keepdims=True)) + 0.1)


def manifest(folder):
    return list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))


@pytest.mark.parametrize(("task", "packets"), [("digits", 450), ("motions", 360)])
def test_a_data_set_loads_without_options_in_the_papers_shape(cli, tmp_path, task, packets):
    outcome = cli("simulate", tmp_path, "--task", task, "--per-class", 1)
    assert (outcome.status, "simulated" in outcome.out) == (0, True)
    dataset = load_dataset(tmp_path)
    assert dataset.labels == Setup(task).labels
    assert sorted(dataset.field_names) == ["placement", "speed"]
    assert fit_spec(dataset, dataset.examples).input_shape == (2, packets, 256)
    assert json.loads((tmp_path / "simulation.json").read_text())["simulated"] is True


@pytest.mark.parametrize("bandwidth", [20, 40, 80])
def test_packets_have_a_pis_flaws(tmp_path, bandwidth):
    setup = replace(SMALL, bandwidth_mhz=bandwidth, classes=("Silence",), rate_hz=30)
    write_dataset(tmp_path, setup, per_class=1)
    streams = csi_edge.read(tmp_path / "Silence/Silence_000.pcap").streams
    assert [(s.receiver, s.channel) for s in streams] == [
        (address, f"36/{bandwidth}") for address in setup.addresses
    ]
    csi, good = streams[0].csi, usable(streams[0])
    constant = np.ptp(np.abs(csi), axis=0) == 0
    assert (constant.sum(), (constant & good).sum()) == (8 if bandwidth == 20 else 10, 0)
    assert np.abs(csi[:, constant]).max() > 30_000
    gain = np.linalg.norm(csi[:, good], axis=1)
    assert gain.max() > 1.3 * gain.min()
    assert abs(np.mean(csi[:, 5] / np.abs(csi[:, 5]))) < 0.2
    assert 0.5e6 < np.std(np.diff(streams[0].time_ns)) < 5e6


def test_a_seed_fixes_every_byte_and_more_takes_keep_the_earlier_ones(tmp_path):
    def content(name, **options):
        return (write_dataset(tmp_path / name, SMALL, **options) / "Arc/Arc_001.pcap").read_bytes()

    assert (
        content("a", per_class=2) == content("b", per_class=3) != content("c", per_class=2, seed=1)
    )


def test_speeds_and_placements_are_balanced_and_classes_interleaved():
    takes = list(recordings(SMALL, per_class=9, placements=3))
    cells = Counter((take.event.label, take.event.speed, take.placement) for take in takes)
    assert (len(cells), set(cells.values())) == (27, {1})
    takes.sort(key=lambda take: take.block.time_ns.min())
    assert tuple(take.event.label for take in takes) == SMALL.labels * 9


def test_another_seed_is_the_same_room_and_another_room_is_not():
    def accuracy(setup):
        known, new = (list(recordings(s, 6, seed)) for seed, s in enumerate((SMALL, setup)))
        traits = [np.array([levelled(t.block).std(1).ravel() for t in ts]) for ts in (known, new)]
        nearest = np.linalg.norm(traits[1][:, None] - traits[0], axis=-1).argmin(1)
        pairs = zip(nearest, new, strict=True)
        return np.mean([known[index].event.label == take.event.label for index, take in pairs])

    assert accuracy(SMALL) == 1
    assert accuracy(replace(SMALL, room=3)) < 0.9


def test_a_shift_moves_during_its_events_and_only_then():
    shift = Shift(SMALL, seconds=200)
    signal = np.concatenate([levelled(block) for block in shift.blocks()], axis=1)
    departure = np.abs(signal - signal[:, :50].mean(1, keepdims=True)).mean((0, 2))
    moving = np.zeros(2000, bool)
    for event in shift.events():
        span = slice(int(event.start_s * 10), int(event.stop_s * 10) + 1)
        moving[span] = True
        assert departure[span].mean() > 1.5 * departure[:50].mean()
    assert 0.3 < moving.mean() < 0.7
    assert departure[~moving].max() < 1.5 * departure[:50].mean()
    assert list(replace(shift, idle=True).events()) == []


def test_a_shift_of_a_month_starts_at_once():
    block = next(Shift(replace(SMALL, receivers=3, rate_hz=1000), 30 * 86_400).blocks())
    assert block.samples.shape == (3, 512, 64, 2)
    assert (np.diff(block.time_ns) > 0).all()


def test_a_shifts_manifest_labels_its_segments(cli, tmp_path):
    summary = json.loads(cli("simulate", tmp_path, *QUICK, "--shift", 120, "--json").out)
    rows = manifest(tmp_path)
    assert summary["events"] == len(rows) > 4
    assert [e.label for e in load_dataset(tmp_path).examples] == [row["label"] for row in rows]


def test_only_an_earlier_simulation_is_overwritten_and_only_when_asked(cli, tmp_path):
    assert cli("simulate", tmp_path, *QUICK, "--per-class", 2).status == 0
    assert "--overwrite" in cli("simulate", tmp_path, *QUICK, "--per-class", 1).err
    again = "simulate", tmp_path, *QUICK, "--per-class", 1, "--classes", "Arc", "--overwrite"
    assert cli(*again).status == 0
    assert [path.name for path in tmp_path.rglob("*.pcap")] == ["Arc_000.pcap"]
    (tmp_path / "Arc/mine.pcap").write_text("mine")
    assert "mine.pcap" in cli(*again).err
    assert (tmp_path / "Arc/mine.pcap").read_text() == "mine"


@pytest.mark.parametrize(
    "line",
    [
        "--per-class 0",
        "--seed -1",
        "--rate nan",
        "--receivers 0",
        "--placements 99",
        "--classes Arc",
        "--idle",
        "--shift inf",
        "--loss 0",
        "--echo 99",
        "--shift 60 --loss 20",
        "--shift 60 --faults 0.1 --fault-kinds late",
        "--shift 60 --per-class 3",
        "--shift 60 --task motions --classes Silence",
        "--shift 2000000 --rate 2000 --receivers 8",
    ],
)
def test_an_absurd_option_is_one_line(cli, tmp_path, line):
    outcome = cli("simulate", tmp_path, *line.split())
    assert (outcome.status, outcome.err.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])


def test_a_marker_that_a_kill_left_alone_can_be_overwritten(tmp_path):
    write_dataset(tmp_path, SMALL, per_class=1)
    for path in [*tmp_path.rglob("*.pcap"), tmp_path / "manifest.csv"]:
        path.unlink()
    write_dataset(tmp_path, SMALL, per_class=1, overwrite=True)
    assert (tmp_path / "manifest.csv").read_text().count("\n") == 1 + len(SMALL.labels)


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((path.read_bytes() if path.exists() else b"") + text.encode())


def add_listed_recording(folder):
    append(folder / "walking/mine.pcap", "mine")
    append(folder / "manifest.csv", "walking/mine.pcap,walking,low,0\n")


def change_one_byte(folder):
    content = bytearray((folder / "Arc/Arc_000.pcap").read_bytes())
    content[-1] ^= 1
    (folder / "Arc/Arc_000.pcap").write_bytes(content)


def link_to_own_copy(folder):
    (folder / "Arc").rename(folder.parent / "kept")
    (folder / "Arc").symlink_to(folder.parent / "kept")


def add_note_to_marker(folder):
    marker = folder / "simulation.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"note": "mine"}))


@pytest.mark.parametrize(
    "change",
    [
        add_listed_recording,
        change_one_byte,
        link_to_own_copy,
        add_note_to_marker,
        lambda folder: append(folder / "manifest.csv", "../elsewhere.pcap,walking,low,0\n"),
        lambda folder: append(folder / "Arc/deep/er/notes.txt", "mine"),
        lambda folder: append(folder / "shift.pcap", "mine"),
        lambda folder: (folder / "simulation.json").write_text("[]"),
    ],
)
def test_overwriting_never_deletes_what_somebody_added_or_changed(cli, tmp_path, change):
    def content():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    change(write_dataset(tmp_path / "set", SMALL, per_class=1))
    before = content()
    outcome = cli("simulate", tmp_path / "set", *QUICK, "--per-class", 1, "--overwrite")
    assert (outcome.status, content()) == (2, before)


def test_hidden_files_outlive_an_overwrite(tmp_path):
    write_dataset(tmp_path, SMALL, per_class=1)
    append(tmp_path / "Arc/.notes", "mine")
    write_shift(tmp_path, Shift(SMALL, 5), overwrite=True)
    left = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*"))
    assert left == ["Arc", "Arc/.notes", "manifest.csv", "shift.pcap", "simulation.json"]


def test_a_folder_that_another_command_holds_is_refused(cli, tmp_path):
    with holding(tmp_path):
        assert "another command" in cli("simulate", tmp_path, *QUICK, "--per-class", 1).err


def test_faults_are_in_the_manifest_and_lie_beyond_every_good_cycle(cli, tmp_path):
    line = "--shift 900 --classes SLRL --no-rests --faults 0.4 --rate 1 --loss 0.25"
    assert cli("simulate", tmp_path, *QUICK, *line.split()).status == 0
    rows, seconds = manifest(tmp_path), {}
    assert all(a["stop"] == b["start"] for a, b in pairwise(rows))
    for row in rows:
        seconds.setdefault(row["fault"], []).append(float(row["stop"]) - float(row["start"]))
    assert set(seconds) == {"none", "slow", "fast", "stalled", "aborted", "off_path"}
    assert min(seconds["slow"]) > 1.24 * max(seconds["none"])
    assert max(seconds["fast"]) < min(seconds["none"]) / 1.24
    for stream in csi_edge.read(tmp_path / "shift.pcap").streams:
        assert len(stream.csi) == pytest.approx(0.75 * 900, rel=0.07)


@pytest.mark.parametrize("label", ["Arc", "Elbow", "8"])
def test_each_fault_does_to_the_path_what_its_truth_says(label):
    def performed(kind):
        return perform_badly(label, "low", kind, np.random.default_rng(1))

    good = perform(label, "low", np.random.default_rng(1))
    detour, _ = performed("off_path")
    assert np.linalg.norm(detour.poses - good.poses, axis=1).max() == pytest.approx(0.02)
    stall, fault = performed("stalled")
    during = stall.offsets_at(fault.at * good.duration_s + np.array([0.05, 0.95]))
    assert stall.duration_s - good.duration_s == pytest.approx(1)
    assert np.array_equal(*during) and during.any()
    assert np.abs(performed("aborted")[0].poses[-1] - good.poses[0]).max() < 1e-9


def test_walkers_drift_and_a_weak_echo_change_the_signal_as_they_say():
    def signal(setup=SMALL, **options):
        blocks = Shift(setup, 100, **options).blocks()
        return np.concatenate([levelled(block) for block in blocks], axis=1)

    quiet = signal(idle=True)
    by_walkers = np.abs(signal(idle=True, walkers_per_hour=200) - quiet).mean((0, 2))
    assert 0.05 < np.mean(by_walkers > 0.01) < 0.6 and np.median(by_walkers) == 0
    by_drift = signal(idle=True, drift_rad=0.3) - quiet
    assert by_drift.mean(1).std() > 2 * by_drift.std(1).mean()
    weak = replace(SMALL, echo_db=-12)
    ratio = (signal(weak) - signal(weak, idle=True)).std() / (signal() - quiet).std()
    assert ratio == pytest.approx(10 ** (-12 / 20), rel=0.25)


def test_waits_and_a_real_arms_speed_change_only_the_timing():
    plain = Shift(SMALL, 120, in_order=True)
    quick, waiting = replace(plain, speed_m_s=0.29), replace(plain, wait_s=4)
    durations = [
        [e.stop_s - e.start_s for e in each.events()][:6] for each in (plain, quick, waiting)
    ]
    assert durations[1] == pytest.approx(np.array(durations[0]) / 2)
    waits = np.subtract(durations[2], durations[0])
    assert 0.4 <= waits.min() < waits.max() - 1 < 3


def test_wild_packets_bursts_and_a_neighbour_show_in_a_still_room():
    def first_block(**options):
        return next(Shift(SMALL, 60, idle=True, **options).blocks())

    def steps(block):
        amplitudes = np.hypot(*np.moveaxis(block.samples[0, :, 1:27].astype(float), -1, 0))
        amplitudes /= amplitudes.mean(axis=1, keepdims=True)
        return np.linalg.norm(np.diff(amplitudes, axis=0), axis=1)

    calm = steps(first_block())
    assert 0.02 < np.mean(steps(first_block(wild=0.05)) > 3 * calm.max()) < 0.15
    beside, alone = (first_block(neighbour_m=each).samples.astype(float) for each in (1.5, 0))
    assert 0.005 < np.std(beside - alone) / np.std(alone) < 0.1
    intervals = np.diff(first_block(bursts=True).time_ns[0])
    assert intervals.min() > 0 and 1.4 < intervals.std() / intervals.mean() < 2
