"""Adapting the default model to a few takes, on a simulated arm in two rooms."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import csi_edge
from csi_edge.closed_form import adaptation
from csi_edge.closed_form.adaptation import adapt
from csi_edge.closed_form.old_site import OldSite
from csi_edge.datasets.simulator import Shift, write_dataset
from csi_edge.firmware_tools.sources import FileSource
from csi_edge.live import Degraded, Drift
from examples.scoring import Interval
from tests.fixtures.test_stored_formats import STORED
from tests.live.conftest import model_path, takes  # noqa: F401
from tests.live.shifts import (
    LABELS,
    LEFT,
    RIGHT,
    SETUP,
    SHIFT,
    labels,
    of_type,
    packets_of,
    patched,
    recognise,
    write,
)

NEW_ROOM = replace(SETUP, room=9)


@pytest.fixture(scope="module")
def model(model_path):  # noqa: F811
    return csi_edge.load(model_path)


@pytest.fixture(scope="module")
def recorded(model, tmp_path_factory):
    def record(setup, per_class, seed):
        folder = write_dataset(
            tmp_path_factory.mktemp("takes"), setup, per_class, seed, placements=1
        )
        return csi_edge.load_dataset(folder, spec=model.spec)

    return record


@pytest.fixture(scope="module")
def rooms(recorded):
    """Takes that no model has seen."""
    return {"old": recorded(SETUP, 6, 11), "new": recorded(NEW_ROOM, 6, 12)}


def right(model, data, label=None):
    chosen = [each for each in data.examples if label in (None, each.label)]
    answers = [model.predict(window).label for window in data.windows(chosen, model.spec)]
    return np.mean([answer == each.label for answer, each in zip(answers, chosen, strict=True)])


@pytest.mark.parametrize("per_class", [1, 3])
def test_takes_teach_the_new_room_and_the_old_one_keeps_its_answers(
    model, recorded, rooms, per_class
):
    adapted, classes = adapt(model, recorded(NEW_ROOM, per_class, 1))
    assert right(model, rooms["new"]) < 0.7 < right(adapted, rooms["new"])
    old = rooms["old"].windows(rooms["old"].examples, model.spec)
    np.testing.assert_allclose(adapted.probabilities(old), model.probabilities(old), atol=0.02)
    assert [each.takes for each in classes] == [per_class] * 3
    assert [each.expected is None for each in classes] == [per_class == 1] * 3
    assert right(pickle.loads(pickle.dumps(adapted)), rooms["new"]) == right(adapted, rooms["new"])


def test_live_events_come_in_the_new_room_and_without_a_receiver(model, recorded):
    adapted = adapt(model, recorded(NEW_ROOM, 3, 1)).model
    packets = packets_of(shift := Shift(NEW_ROOM, 90, seed=5))
    true = [Interval(*each).label for each in shift.timed_events()]
    found = recognise(adapted, packets)[0]
    assert (labels(found), of_type(found, Drift)) == (true, [])
    found = recognise(adapted, [p for p in packets if p.receiver == LEFT])[0]
    assert of_type(found, Degraded) and len(labels(found)) > len(true) / 2
    assert set(labels(found)) <= set(true)


def test_a_class_is_added_from_its_own_takes_alone(model, recorded, rooms):
    elbow = replace(SETUP, classes=("Elbow",))
    adapted, classes = adapt(model, recorded(elbow, 3, 1))
    assert adapted.labels == (*model.labels, "Elbow")
    assert [(each.takes, each.is_added) for each in classes] == [(0, False)] * 3 + [(3, True)]
    assert right(adapted, recorded(elbow, 6, 2)) > 0.8
    assert right(adapted, rooms["old"]) == right(model, rooms["old"])
    shift = Shift(replace(SETUP, classes=("Arc", "Elbow")), 60, seed=5)
    true = [Interval(*each).label for each in shift.timed_events()]
    assert labels(recognise(adapted, packets_of(shift))[0]) == true


def test_classes_without_takes_keep_their_answers(model, recorded, rooms):
    adapted = adapt(model, recorded(replace(NEW_ROOM, classes=("Arc",)), 3, 1)).model
    assert right(adapted, rooms["new"], "Arc") > 0.8
    assert right(adapted, rooms["new"]) >= right(model, rooms["new"])
    assert right(adapted, rooms["old"]) == right(model, rooms["old"])


def test_it_can_be_repeated_within_a_bounded_size(model, recorded, rooms, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "MOST_WINDOWS", 24)
    third, sizes, adapted = replace(SETUP, room=10), [], model
    for seed, setup in enumerate([NEW_ROOM, third, third, third]):
        adapt(adapted, recorded(setup, 2, seed)).model.save(tmp_path / "model.csi")
        adapted = csi_edge.load(tmp_path / "model.csi")
        sizes.append(sum(len(each.arrays.get("points", ())) for each in adapted.native_file.stages))
        if seed == 1:
            assert (
                min(right(adapted, each) for each in (*rooms.values(), recorded(third, 4, 9))) > 0.7
            )
    assert sizes[0] < sizes[1] == sizes[2] == sizes[3]


def test_takes_that_are_given_again_count_once(model, recorded):
    once = adapt(model, data := recorded(NEW_ROOM, 2, 1))
    twice = adapt(once.model, data)
    assert sum(twice.model.description.confidence.novelty.counts) == 2 * len(data)
    assert [each.expected for each in twice.classes] == [each.expected for each in once.classes]


def test_the_anchors_are_training_windows_with_their_classes(model, takes):  # noqa: F811
    data, site = csi_edge.load_dataset(takes), OldSite.of(model.native_file.stages[-1])
    _, measures = model.backend.logits_and_embeddings(data.windows(data.examples, model.spec))
    points = (measures[:, :-1] - site.origin) * site.scales
    apart = np.linalg.norm(site.anchors.points[:, None] - points, axis=2)
    assert np.median(apart.min(1)) < 0.1
    assert (
        np.mean(data.targets(data.examples, model.spec)[apart.argmin(1)] == site.anchors.targets)
        > 0.95
    )


@pytest.mark.parametrize("name", ["motionnet", "antennas"])
def test_a_stored_model_of_version_2_is_adapted(tmp_path, name):
    stored = csi_edge.load(STORED / "v2" / name / "model.csi")
    for path in (STORED / "v2/recordings").glob("*.npz" if name == "antennas" else "*.pcap"):
        (tmp_path / path.name).symlink_to(path)
    data = csi_edge.load_dataset(tmp_path, spec=stored.spec, pattern="{label}_{take}.*")
    assert right(adapt(stored, data).model, data) == 1


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("v2/motionnet/model.onnx", "--format native"),
        ("v1/mspoolnet/model.csi", "csi-train --from"),
    ],
)
def test_other_models_are_refused_with_the_way_out(rooms, path, advice):
    with pytest.raises(csi_edge.InputError, match=advice):
        adapt(csi_edge.load(STORED / path), rooms["new"])


@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
def test_the_command_takes_over_the_new_site_without_pytorch(cli, model, tmp_path):
    """The new site has its own transmitter, channel and receivers."""
    names = {LEFT: "10.0.0.1", RIGHT: "10.0.0.2"}

    def moved(packets):
        packets = patched(patched(packets, 4, b"\2\0\0\0\0\x99"), 14, b"\x2e\xd8")
        return [each._replace(receiver=names[each.receiver]) for each in packets]

    folder, new = (
        write_dataset(tmp_path / "takes", NEW_ROOM, 3, 1, placements=1),
        tmp_path / "m.csi",
    )
    for path in folder.glob("*/*.pcap"):
        with FileSource([path]) as source:
            write(path, moved([packet for batch in source for packet in batch]))
    arguments = "teach", folder, "--from", model.path, "-o", new
    run = "import runpy, sys; sys.modules['torch'] = None; "
    run += "runpy.run_module('csi_edge', run_name='__main__')"
    printed = subprocess.check_output([sys.executable, "-c", run, *arguments], text=True)
    assert "expected now" in printed and "too few" not in printed

    shift = Shift(NEW_ROOM, 60, seed=5)
    found = recognise(csi_edge.load(new), moved(packets_of(shift)))[0]
    assert labels(found) == [Interval(*each).label for each in shift.timed_events()]
    assert not of_type(found, Drift)
    assert labels(recognise(csi_edge.load(new), packets_of(SHIFT))[0]) == LABELS
    assert cli("info", new).status == cli("bench", new, "--runs", 3).status == 0

    assert "exists already" in cli(*arguments).err
    assert "taught cycles" in cli(*arguments, "--overwrite", "--names", "a").err
    again = json.loads(cli("teach", folder, "--from", new, "-o", new, "--json").out)
    assert [each["takes"] for each in again["classes"]] == [3, 3, 3]
    assert csi_edge.load(again["previous"]).labels == model.labels
    assert csi_edge.teach(folder, start_from=model).spec == csi_edge.load(new).spec
