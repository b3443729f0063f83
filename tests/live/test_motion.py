"""Fitting the motion detector, and the fragments that training adds."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from csi_edge import InputError
from csi_edge._streams import MotionMeter
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.datasets.simulator import write_dataset
from csi_edge.events.fitting import fit_profile
from csi_edge.events.motion import continued, motion_levels
from csi_edge.features.spec import InputSpec, MeterSettings
from csi_edge.schema import from_json
from csi_edge.training.fragments import fragment_features
from tests.live.shifts import SETUP, TRUE

METER = MeterSettings(tuple(range(64)), step=1, lag=4, smoothing=9)


def fitted(path, **options):
    dataset = load_dataset(path, DataOptions(**options))
    spec = fit_spec(dataset)
    return dataset, replace(spec, scene=fit_profile(dataset, dataset.examples, spec))


def noise(size):
    return (1 + size * np.random.default_rng(0).standard_normal((2, 300, 64))).astype(np.float32)


@pytest.mark.parametrize("size", [0.001, 0.2])
def test_noise_steps_and_held_packets_are_no_motion(size):
    found = noise(size)
    found[:, 100:] += np.sin(np.arange(64) / 9, dtype=np.float32) / 2
    found[:, 200:] = found[:, 200:250].repeat(2, axis=1)
    assert np.nanmax(motion_levels(found, METER)) < 0.1


def test_a_ripple_is_motion_in_any_chunks():
    ripple = np.sin(np.arange(300)[:, None] / 3 + np.arange(64) / 9, dtype=np.float32)
    found = noise(0.02) + ripple / 10
    levels, meter = motion_levels(found, METER), MotionMeter(METER.columns, 4, 9)
    assert min(levels[10:]) > 0.5
    parts = np.array_split(found, 41, axis=1)
    chunked = [level for part in parts for level in meter.push(part.copy())]
    assert np.array_equal(chunked, levels, equal_nan=True)


def test_a_rest_is_continued_by_mirroring():
    assert continued(np.arange(2, 11), 5, 8).tolist() == [6, 7, 6, 5, 6, 7, 6, 5, 6]
    assert continued(np.arange(3), 5, 6).tolist() == [5, 5, 5]


def test_a_class_of_rest_is_found_by_its_data(tmp_path):
    write_dataset(tmp_path, replace(SETUP, classes=("Arc", "Silence")), per_class=6)
    scene = fitted(tmp_path)[1].scene
    assert list(scene.motions.lengths) == ["Arc"] and scene.motions.lead[1] == 0
    assert scene.least_peak is None and scene.moving == ("Arc",)


def test_segments_of_a_long_recording_are_centred(capture):
    motions = fitted(capture.parent)[1].scene.motions
    assert motions.lead[1] == -0.5
    for true in TRUE:
        least, most = motions.lengths[true.label]
        assert least - 10 <= (true.end - true.start) * SETUP.rate_hz <= most + 10


def test_real_activities_without_rests_get_no_detector_and_no_fragments(real_data):
    dataset, spec = fitted(real_data / "esp32_stability", axes="st", where=("session=D2",))
    assert spec.scene.motions is None
    assert len(fragment_features(dataset, dataset.examples, spec, 10, 0)) == 0


def test_fragments_hold_less_motion_than_whole_takes(takes):
    dataset, spec = fitted(takes)
    spec = replace(spec, features=replace(spec.features, scaling="centered"))
    fragments = fragment_features(dataset, dataset.examples, spec, 30, seed=0)
    assert fragments.shape == (30, *spec.feature_shape)
    assert np.array_equal(fragments, fragment_features(dataset, dataset.examples, spec, 30, 0))

    meter = replace(spec.scene.meter, columns=tuple(range(spec.feature_shape[2])))

    def moving_ticks(window):
        levels = motion_levels(np.exp(window), meter)
        return np.count_nonzero(np.array(levels) > spec.scene.motions.threshold)

    counts = [moving_ticks(window) for window in fragments]
    whole = [moving_ticks(window) for window in dataset.features(dataset.examples[::5], spec)]
    assert min(counts) < 5 and np.median(counts) < 0.75 * np.median(whole)


@pytest.mark.parametrize(
    "damage",
    [
        lambda scene: scene["motions"].update(pause=10**9),
        lambda scene: scene["motions"].update(lengths={}),
        lambda scene: scene["motions"].update(lead=(1e200, 0.0)),
        lambda scene: scene["meter"].update(columns=(999,)),
        lambda scene: scene["meter"].update(step=0),
        lambda scene: scene.update(shapes=((1.0,),)),
    ],
)
def test_a_model_file_cannot_hold_an_absurd_detector(model, damage):
    stored = asdict(model.spec)
    assert from_json(InputSpec, stored, "spec") == model.spec
    damage(stored["scene"])
    with pytest.raises(InputError):
        from_json(InputSpec, stored, "spec")
