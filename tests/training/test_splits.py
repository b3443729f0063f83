from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning
from csi_edge.training.cautions import find_cautions
from csi_edge.training.fingerprint import data_digest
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


def test_three_recordings_a_class_go_one_to_each_side(make_data):
    split = Splitter(load(make_data(people=["ann"], takes=3)), 0.15, 0).held_out(0.15)
    for side in split.train, split.validation, split.test:
        assert [example.label for example in side] == ["fast", "slow"]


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
    return find_cautions(list(Splitter(dataset, 0.15, 0).k_fold(5)), dataset.field_names)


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
    assert find_cautions(by_person, dataset.field_names) == []


def test_a_field_that_gives_the_label_away_is_named(data):
    [caution] = cautions_with(load(data), lambda n, e: replace(e, fields={"day": str(n // 5)}))
    assert "each value of day has one label only" in caution
