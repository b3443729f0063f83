from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning
from csi_edge.training.cautions import find_cautions
from csi_edge.training.checkpoint import data_digest
from csi_edge.training.splits import Splitter


def load(data, **options):
    return load_dataset(data[0], DataOptions(pattern=data[2], **options))


def recordings(examples):
    return {example.recording for example in examples}


@pytest.mark.filterwarnings("ignore::csi_edge.errors.CsiWarning")
def test_no_protocol_puts_a_recording_or_its_copy_on_two_sides(data):
    (data[0] / "fast_bo_7.npy").write_bytes((data[0] / "fast_ann_0.npy").read_bytes())
    dataset = load(data, window="16")
    assert len(dataset.examples) > 2 * len(recordings(dataset.examples))
    splitter = Splitter(dataset, 0.2, seed=3)
    for split in (splitter.held_out(0.2), *splitter.k_fold(4), *splitter.leave_one_out("person")):
        sides = [recordings(side) for side in (split.train, split.validation, split.test)]
        assert all(sides)
        assert sum(map(len, sides)) == len(recordings(dataset.examples))


def test_folds_are_stratified_and_follow_the_seed(data):
    dataset = load(data)
    first, again, other = (list(Splitter(dataset, 0.2, seed).k_fold(5)) for seed in (0, 0, 1))
    assert first == again != other
    for split in first:
        assert Counter(example.label for example in split.test) == {"fast": 2, "slow": 2}
    assert len({example.key for split in first for example in split.test}) == 20


def counts(split):
    return [Counter(e.label for e in side) for side in (split.train, split.validation, split.test)]


@pytest.mark.parametrize(("takes", "sides"), [(3, [3, 0, 0]), (5, [4, 0, 1]), (20, [14, 3, 3])])
def test_scarce_examples_go_to_training(make_data, takes, sides):
    make_data(periods={"rare": 11}, people=["ann"], takes=takes)
    dataset = load(make_data())
    split = Splitter(dataset, 0.15, 0).held_out()
    assert [side["rare"] for side in counts(split)] == sides
    assert any("labelled rare" in text for text in find_cautions([split], dataset)) == (takes == 3)


def segments(folder, rows, packets):
    np.save(folder / "log.npy", 1 + np.random.default_rng(0).random((packets, 16)))
    lines = [f"log.npy,{label},{start},{stop}" for label, start, stop in rows]
    (folder / "manifest.csv").write_text("\n".join(["file,label,start_packet,stop_packet", *lines]))
    return load_dataset(folder)


@pytest.mark.parametrize("seed", range(3))
def test_most_segments_of_one_long_recording_are_trained_on(tmp_path, seed):
    labels = np.random.default_rng(seed).permutation(np.arange(68) % 8)
    dataset = segments(tmp_path, [(c, 30 * n, 30 * n + 20) for n, c in enumerate(labels)], 2100)
    split = Splitter(dataset, 0.15, seed).held_out()
    assert len(split.train) >= 48
    assert all(len(side) == 8 for side in counts(split))
    assert "split by time" in find_cautions([split], dataset)[0]


def packets_of(examples, first_of=lambda example: 0):
    return {first_of(e) + packet for e in examples for packet in range(*e.span)}


def assert_apart(dataset, first_of=lambda example: 0):
    splitter = Splitter(dataset, 0.15, 0)
    for split in splitter.held_out(), *splitter.k_fold(3):
        sides = [packets_of(s, first_of) for s in (split.train, split.validation, split.test)]
        assert len(split.train) > len(dataset) / 4
        assert split.test
        assert sum(map(len, sides)) == len(set().union(*sides))


def test_sliding_segments_share_no_packet_across_a_split(tmp_path):
    assert_apart(
        segments(tmp_path, [("ab"[n // 100], 10 * n, 10 * n + 40) for n in range(200)], 2040)
    )


def test_clips_that_slide_over_one_capture_share_no_packet_across_a_split(tmp_path):
    rng = np.random.default_rng(0)
    capture = 1 + rng.random((2040, 16))
    for first in range(0, 2000, 10):
        np.save(
            tmp_path / f"{'ab'[first // 1000]}_{rng.integers(10**6)}_{first}.npy",
            capture[first:][:40],
        )
    dataset = load_dataset(tmp_path, pattern="{label}_{name}_{first}.npy")
    assert_apart(dataset, lambda example: int(example.fields["first"]))


@pytest.mark.parametrize(
    ("layout", "options"),
    [("{side}/{label}/{n}.npy", {}), ("{side}/{label}_{n}.npy", {"pattern": "{label}_{take}.npy"})],
)
@pytest.mark.parametrize(
    "sides", [("train", "val", "test"), ("Train", "Testing"), ("train", "val")]
)
def test_a_data_sets_own_split_is_kept(tmp_path, layout, options, sides):
    rng = np.random.default_rng(0)
    for side, label, n in product(sides, "ab", range(6)):
        path = tmp_path / layout.format(side=side, label=label, n=n)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, 1 + rng.random((20, 8)))
    split = Splitter(load_dataset(tmp_path, **options), 0.15, 0).held_out()
    found = [{e.file.split("/")[0] for e in s} for s in (split.train, split.validation, split.test)]
    assert found == [{sides[0]}, {sides[-2]}, {sides[-1]}]
    assert len(split.test) == 12


def test_a_value_to_test_on_is_found_as_where_finds_it(make_data):
    dataset = load(make_data(people=["Loc1", "Loc2"]))
    split = Splitter(dataset, 0.15, 0).held_out_values("Person", ["1"])
    assert {example.fields["person"] for example in split.test} == {"Loc1"}


def test_a_class_that_only_the_test_side_has_is_named(make_data):
    make_data(periods={"odd": 11}, people=["bo"])
    with pytest.warns(CsiWarning, match="person=bo: no training recording is labelled odd"):
        list(Splitter(load(make_data()), 0.15, 0).leave_one_out("person"))


def test_the_data_digest_sees_every_receiver(tmp_path):
    samples = np.random.default_rng(0).random((3, 40, 8)) + 1
    np.save(tmp_path / "a_1.npy", samples[0])
    digests = set()
    for second in samples[[1, 1, 2]]:
        np.save(tmp_path / "a_2.npy", second)
        digests.add(data_digest(load([tmp_path, "", "{label}_{receiver}.npy"])))
    assert len(digests) == 2


def cautions_with(dataset, change):
    examples = tuple(change(n, example) for n, example in enumerate(dataset.examples))
    dataset = replace(dataset, examples=examples)
    return find_cautions(list(Splitter(dataset, 0.15, 0).k_fold(5)), dataset)


def test_classes_recorded_in_blocks_are_noticed_and_interleaved_ones_are_not(data):
    dataset = load(data)
    [caution] = cautions_with(dataset, lambda n, e: replace(e, fields={}, start_ns=n))
    assert "labels coincide with recording time" in caution
    in_turns = cautions_with(
        dataset, lambda n, e: replace(e, fields={}, start_ns=n % 10 * 2 + n // 10)
    )
    assert in_turns == []


def test_an_ignored_field_is_named_but_not_a_counter_or_one_left_out(data):
    dataset = load(data)
    [caution] = cautions_with(dataset, lambda n, example: example)
    assert "share their person with" in caution
    by_person = list(Splitter(dataset, 0.15, 0).leave_one_out("person"))
    assert find_cautions(by_person, dataset) == []


def test_a_field_that_gives_the_label_away_is_named(data):
    [caution] = cautions_with(load(data), lambda n, e: replace(e, fields={"day": str(n // 5)}))
    assert "each value of day has one label only" in caution
