import argparse
import gzip
import json
import pickle
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

import csi_edge
from csi_edge.cli.options.data import add_data_options, data_options
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import as_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import CsiWarning, InputError
from csi_edge.features.spec import FrameSource, InputSpec
from csi_edge.schema import from_json
from tests.datasets.captures import NEIGHBOUR, ROUTER, marks, numbers, stream, write, write_all

pytestmark = pytest.mark.filterwarnings("error::csi_edge.errors.CsiWarning")


def all_windows(dataset):
    return dataset.windows(dataset.examples, fit_spec(dataset))


def test_the_spec_comes_from_the_training_examples_alone(tmp_path, load):
    for mark, (packets, rate) in enumerate([(38, 10), (40, 10), (44, 10), *[(100, 20)] * 4]):
        write(tmp_path / f"a/{mark}.pcap", packets=packets, rate=rate, mark=mark)
    dataset = load(tmp_path)
    spec = fit_spec(dataset, dataset.examples[:3])
    assert (spec.input_shape, spec.rate_hz, spec.shortest) == ((1, 40, 64), 10, 38)
    assert (spec.sources, spec.radio_channels) == ((FrameSource(ROUTER, 0x88),), ("36/20",))
    assert from_json(InputSpec, json.loads(json.dumps(asdict(spec))), "spec") == spec
    short, _, long, fast, *_ = map(numbers, dataset.windows(dataset.examples, spec))
    assert short == [[0, *range(38), 37]]
    assert long == [list(range(2, 42))]
    assert fast == [list(range(10, 90, 2))]


def test_a_busy_neighbour_in_one_recording_is_not_taken(tmp_path, load):
    write_all(tmp_path, "a/0.pcap", "a/1.pcap")
    noisy = stream(400, rate=100, mark=9, transmitter=NEIGHBOUR)
    write(tmp_path / "a/2.pcap", stream(mark=2), noisy, stream(20, 5, mark=8, frame_type=0x80))
    assert [marks(window) for window in all_windows(load(tmp_path))] == [[0], [1], [2]]
    only = {"pattern": "{label}/{take}.pcap", "where": ("take=2",)}
    assert marks(all_windows(load(tmp_path, transmitter="02-00-00-00-00-02", **only))[0]) == [9]
    assert marks(all_windows(load(tmp_path, frame_type=0x80, **only))[0]) == [8]
    with pytest.raises(
        InputError, match=r"0\.pcap: holds no frames from 02:00:00:00:00:02; it has"
    ):
        load(tmp_path, transmitter=NEIGHBOUR)


def test_receivers_cores_and_strays(tmp_path, load):
    nine, ten = {"receiver": "10.0.0.9"}, {"receiver": "10.0.0.10"}
    streams = stream(mark=3, **ten), stream(mark=1, **nine), stream(mark=2, core=1, **nine)
    for name in ("a/1.pcap", "a/2.pcap"):
        write(tmp_path / name, *streams, stream(1, receiver="10.0.0.1"))
    write(tmp_path / "a/3.pcap", **nine)
    with pytest.warns(CsiWarning) as caught:
        dataset = load(tmp_path)
        by_place, by_name = (load(tmp_path, receivers=r) for r in [("3", "1"), ("10.0.0.9",)])
    assert "3.pcap: has 1 receiver (10.0.0.9), but 3 receivers" in str(caught[0].message)
    assert dataset.receivers == ("10.0.0.9", "10.0.0.9/1.0", "10.0.0.10")
    assert [marks(all_windows(d)[0]) for d in (dataset, by_place, by_name)] == [
        [1, 2, 3],
        [3, 1],
        [1, 2],
    ]


def test_long_recordings_give_several_windows_of_one_group(tmp_path, load):
    dataset = load(write_all(tmp_path, "a/1.pcap", "a/2.pcap", "a/3.pcap", packets=64), window="2s")
    assert [numbers(w)[0][0] for w in all_windows(dataset)] == [2, 22, 42] * 3
    assert len({example.key for example in dataset.examples}) == 9
    assert len(set(dataset.split_groups())) == 3


def test_one_recording_a_class_is_split_by_time(tmp_path, load):
    write_all(tmp_path, "a/1.pcap", "b/1.pcap", packets=2000)
    with pytest.warns(CsiWarning, match="cut into windows of 100"):
        dataset = load(tmp_path)
    with pytest.warns(CsiWarning, match="split by time"):
        groups = dataset.split_groups()
    assert (len(groups), len(set(groups))) == (40, 20)
    assert groups[::2] == groups[1::2]


def test_a_copy_in_another_container_is_the_same_recording(tmp_path, load):
    write_all(tmp_path, "a/1.pcap", "a/2.pcap")
    (tmp_path / "a/3.pcap.gz").write_bytes(gzip.compress((tmp_path / "a/1.pcap").read_bytes()))
    with pytest.warns(CsiWarning, match=r"3\.pcap\.gz is a copy of a/1\.pcap"):
        first, second, copy = load(tmp_path).split_groups(at_least=2)
    assert first == copy != second


def test_failed_takes_are_left_out_but_short_classes_are_not(tmp_path, load):
    write_all(tmp_path, "long/1.pcap", "long/2.pcap", "long/3.pcap", "long/4.pcap", packets=60)
    write(tmp_path / "long/cut.pcap", packets=5, mark=5)
    write(tmp_path / "long/holes.pcap", times_s=[0, 0.1, 0.2, 0.3, 5.7, 5.8, 5.9], mark=6)
    write(tmp_path / "long/wide.pcap", width=128, mark=7)
    write(tmp_path / "short/1.pcap", packets=8, mark=8)
    with pytest.warns(CsiWarning):
        dataset = load(tmp_path)
    assert dataset.field("label") == ["long"] * 4 + ["short"]
    assert [line.split("/")[-1] for line in dataset.left_out] == [
        "wide.pcap: has 128 subcarriers, but 64 are needed",
        "cut.pcap: lasts 5 packets, where 60 are usual",
        "holes.pcap: is mostly gaps between packets",
    ]


def save_matrices(folder, *shapes):
    (folder / "a").mkdir()
    for seed, shape in enumerate(shapes):
        np.save(folder / f"a/{seed}.npy", 1 + np.random.default_rng(seed).random(shape))
    return folder


def test_matrices_need_no_options(tmp_path, load):
    dataset = load(save_matrices(tmp_path, (30, 12), (30, 12)))
    spec = fit_spec(dataset)
    assert (spec.rate_hz, spec.features.columns) == (None, tuple(range(12)))
    assert (all_windows(dataset)[1, 0] == np.load(tmp_path / "a/1.npy").astype(np.float32)).all()
    assert fit_spec(load(tmp_path, packet_rate_hz=100, rate_hz=50)).packets == 15
    with pytest.raises(InputError, match="needs packet times"):
        load(tmp_path, window="1s")
    with pytest.raises(InputError, match="amplitudes only"):
        dataset.features(
            dataset.examples,
            replace(spec, features=replace(spec.features, signal="sanitized_phase")),
        )


def test_transposed_matrices_are_noticed(tmp_path, load):
    dataset = load(save_matrices(tmp_path, (12, 30), (12, 31), (12, 32)))
    assert (fit_spec(dataset).input_shape, dataset.options.axes) == ((1, 31, 12), "st")


def test_the_other_files_settle_a_shape_that_is_in_doubt(tmp_path, load):
    dataset = load(save_matrices(tmp_path, (30, 40), (33, 40), (45, 40)))
    assert (len(dataset.examples), fit_spec(dataset).subcarriers) == (3, 40)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 1e300])
def test_one_impossible_value_is_reported_and_never_trained_on(tmp_path, load, value):
    matrix = np.load(save_matrices(tmp_path, (30, 12), (30, 12)) / "a/0.npy")
    matrix[7, 3] = value
    np.save(tmp_path / "a/0.npy", matrix)
    with pytest.warns(CsiWarning, match=r"0\.npy"):
        dataset = load(tmp_path)
    features = dataset.features(dataset.examples, fit_spec(dataset))
    assert np.abs(features).max() < 5


def test_workers_need_neither_the_files_nor_a_copy_of_the_samples(tmp_path, load):
    dataset = load(write_all(tmp_path, "a/1.pcap", packets=400), window="40s")
    (tmp_path / "a/1.pcap").unlink()
    expected, spec = all_windows(dataset), fit_spec(dataset)
    shared, whole = pickle.dumps((dataset, spec)), pickle.dumps(dataset.in_memory())
    assert len(whole) > expected.nbytes
    assert sys.platform != "linux" or len(shared) < expected.nbytes / 4
    worker = (
        "import pickle, sys; dataset, spec = pickle.load(sys.stdin.buffer);"
        "sys.stdout.buffer.write(dataset.windows(dataset.examples, spec))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", worker], input=shared) == expected.tobytes()
    )
    del dataset
    assert (all_windows(pickle.loads(whole)) == expected).all()


def test_a_label_that_the_model_lacks(tmp_path, load):
    dataset = load(write_all(tmp_path, "idle/1.pcap", "wave/1.pcap"))
    spec = replace(fit_spec(dataset), labels=("Wave", "Idle"))
    assert dataset.targets(dataset.examples, spec).tolist() == [1, 0]
    with pytest.raises(InputError, match="label 'idle', but the model knows only Wave"):
        dataset.targets(dataset.examples, replace(spec, labels=("Wave",)))


def parse(*arguments, remembered=None):
    parser = argparse.ArgumentParser()
    add_data_options(parser)
    return data_options(parser.parse_args(arguments), remembered)


def test_a_model_remembers_how_to_read_but_not_what_was_selected():
    typed = parse(
        "--pattern", "{label}/*", "--where", "a=1", "--axes", "st", "--frame-type", "0x88"
    )
    remembered = from_json(DataOptions, json.loads(json.dumps(asdict(typed))), "options")
    assert (remembered, typed.frame_type) == (typed, 0x88)
    assert parse("--axes", "ts", remembered=typed) == DataOptions(pattern="{label}/*", axes="ts")


@pytest.mark.parametrize(
    "arguments",
    [
        "--rate=0",
        "--rate=nan",
        "--window=0",
        "--window=1.5",
        "--transmitter=me",
        "--frame-type=999",
    ],
)
def test_absurd_options(arguments):
    with pytest.raises(InputError):
        parse(arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rate_hz": 1000}, "only repeat packets"), ({"window": "60s"}, "no recording has over 40")],
)
def test_options_that_do_not_suit_the_recordings(tmp_path, load, options, message):
    with pytest.raises(InputError, match=message):
        load(write_all(tmp_path, "a/1.pcap"), **options)


def test_fition(real_data, load):
    pattern = "{label}_user{person}_rm{room}_{take}.pcap"
    dataset = load(real_data / "fition", pattern=pattern, where=("person=3",))
    assert [dataset.field("label").count(label) for label in dataset.labels] == [12] * 6
    assert set(fit_spec(dataset).features.columns) == set(range(134, 189)) - {153, 160, 181}


def test_mobile_csi(real_data, load):
    dataset = load(real_data / "mobile_csi", window="12s")
    assert (len(dataset.examples), len(dataset.labels)) == (120, 8)
    assert fit_spec(dataset).feature_shape == (1, 360, 200)


def test_esp32_stability(real_data, load):
    dataset = load(real_data / "esp32_stability")
    assert (len(dataset.recordings), len(dataset.labels)) == (32, 10)
    assert sum(map(len, dataset.labelled)) == 192
    assert fit_spec(dataset).feature_shape == (1, 139, 56)


def test_a_data_set_takes_keywords_and_is_a_short_sequence(tmp_path):
    write_all(tmp_path, *(f"{label}_{take}.pcap" for label in "abc" for take in range(3)))
    keywords = {"pattern": "{label}_{take}.pcap", "window": 10, "rate": 5, "receivers": [1]}
    dataset = csi_edge.load_dataset(str(tmp_path), where="label!=c", **keywords)
    features, target = dataset[-1]
    assert (len(dataset), features.shape[:2], features.dtype, target) == (12, (1, 10), "float32", 1)
    assert [target for _, target in dataset] == [0] * 6 + [1] * 6
    assert dataset[np.arange(12) % 6 == 0].examples == dataset[::6].examples
    assert repr(dataset).endswith(": 12 windows of 6 recordings; classes a, b; fields take>")
    with pytest.raises(InputError, match="no data option 'windwo'; there are pattern"):
        csi_edge.load_dataset(tmp_path, windwo=10)


def test_a_window_is_the_same_in_every_subset(tmp_path, load):
    for mark, (label, packets) in enumerate([("a", 30), ("a", 30), ("b", 40), ("c", 44)]):
        write(tmp_path / f"{label}/{mark}.pcap", packets=packets, mark=mark)
    dataset = load(tmp_path)
    subset = dataset[np.array(dataset.field("label")) != "a"][1:]
    np.testing.assert_array_equal(subset[0][0], dataset[3][0])
    assert subset.labels[subset[0][1]] == dataset.labels[dataset[3][1]] == "c"
    assert as_dataset(subset, DataOptions()).labels == ("c",)


def test_options_come_too_late_for_a_loaded_data_set(tmp_path, load):
    dataset = load(write_all(tmp_path, "a/1.pcap", "b/1.pcap"), window="20")
    assert as_dataset(dataset, DataOptions(window="20")) is dataset
    for call in (csi_edge.train, csi_edge.evaluate):
        for keywords in ({"options": DataOptions(window="30")}, {"where": "label=a"}):
            with pytest.raises(InputError, match="is already loaded"):
                call(dataset, out=tmp_path / "out", **keywords)


def test_keywords_take_what_the_commands_take():
    typed = "--receivers", "a, b", "--packet-rate", "50", "--frame-type", "0x88", "--chip", "4339"
    for keywords in (
        {"receivers": "a, b", "packet_rate": "50", "frame_type": "0x88", "chip": 4339},
        {
            "receivers": ["a", "b"],
            "packet_rate_hz": np.int64(50),
            "frame_type": 136,
            "chip": "4339",
        },
    ):
        assert DataOptions().with_keywords(keywords) == parse(*typed)
