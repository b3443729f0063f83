"""What a model never saw gets no label."""

from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest

import csi_edge
from csi_edge.closed_form.calibration import calibrate
from csi_edge.closed_form.novelty import Observed
from csi_edge.features.noise import QUIET, USUAL, noise_levels
from csi_edge.runtime.confidence import Confidence
from tests.training.conftest import PATTERN, write_recordings


def observed(count, seed, spread=0.2, stranger=False):
    """Three classes at corners of an embedding. Strangers get as sure an answer, from elsewhere."""
    rng, targets = np.random.default_rng(seed), np.arange(count) % 3
    embeddings = np.eye(16)[targets + 5 * stranger] + spread * rng.normal(size=(count, 16)) / 4
    logits = 4 * np.eye(3)[targets] + spread * rng.normal(size=(count, 3))
    arrays = logits, embeddings, np.full((count, 1), 0.05)
    return Observed(*(each.astype(np.float32) for each in arrays), targets)


def withheld(confidence, windows):
    probabilities = confidence.checked_probabilities(*windows[:3])
    assert np.array_equal(probabilities.argmax(1), windows.logits.argmax(1))
    return np.mean(probabilities.max(1) < confidence.threshold)


def test_a_sure_answer_far_from_the_training_examples_is_withheld():
    confidence = calibrate(observed(60, 0), observed(30, 1), Confidence())
    assert withheld(confidence, observed(300, 2)) < 0.03
    assert withheld(confidence, observed(300, 2, stranger=True)) == 1


@pytest.mark.parametrize("held_out", [observed(30, 1), None])
def test_a_window_noisier_than_any_in_training_is_withheld(held_out):
    confidence, fresh = calibrate(observed(60, 0), held_out, Confidence()), observed(30, 2)
    assert withheld(confidence, fresh._replace(noise_levels=1.2 * fresh.noise_levels)) < 0.1
    assert withheld(confidence, fresh._replace(noise_levels=2 * fresh.noise_levels)) == 1


@pytest.mark.parametrize(
    "damage", [{"examples": "no base64"}, {"counts": (1, 1, 1)}, {"centre": ()}, {"margin_unit": 0}]
)
def test_a_damaged_check_is_refused(damage):
    check = calibrate(observed(60, 0), None, Confidence()).novelty
    with pytest.raises(csi_edge.InputError, match="novelty check"):
        replace(check, **damage)


WIDTHS = 16, 6


def measured(count, seed, spreads=(0.2, 0.2, 0.2), motion_shift=0, familiarity=1):
    """As the default model gives them: an embedding, the motion, and the site's familiarity."""
    rng, windows = np.random.default_rng(seed), observed(count, seed, spread=0)
    corners = np.hstack([windows.embeddings, np.eye(6)[windows.targets] + motion_shift])
    scatter = np.take(spreads, windows.targets)[:, None] * rng.normal(size=corners.shape) / 4
    outputs = np.c_[corners + scatter, np.full(count, familiarity)]
    return windows._replace(embeddings=outputs.astype(np.float32))


def local_confidence(**options):
    known, held_out = measured(60, 0, **options), measured(30, 1, **options)
    return calibrate(known, held_out, Confidence(), measure_widths=WIDTHS)


@pytest.mark.parametrize("familiarity", [0.1, 0.55, 1])
def test_the_local_scale_matches_its_definition(familiarity):
    check = local_confidence(spreads=(0.1, 0.3, 0.6)).novelty
    windows = measured(30, 2, (0.5,) * 3, familiarity=familiarity)
    examples = np.frombuffer(b64decode(check.examples), np.int8).reshape(60, -1)
    points = (windows.embeddings[:, :-1] - check.centre) * check.local.scales
    alike = windows.targets[:, None] == np.repeat(range(3), check.counts)
    parts = np.split(points[:, None] - examples, WIDTHS[:1], axis=2)
    of_embedding, of_motion = (
        np.log(np.where(alike, np.linalg.norm(part, axis=2) / radii, np.inf).min(1))
        for part, radii in zip(parts, np.reshape(check.local.radii, (2, -1)), strict=True)
    )
    at_own_site = np.interp(familiarity, [0.4, 0.7], [0, 1])
    share = at_own_site * check.local.motion_share
    distance = (1 - share) * of_embedding + share * of_motion - 0.3 * (1 - at_own_site)
    np.testing.assert_allclose(
        check.novelty(windows.logits, windows.embeddings),
        distance / check.distance_unit - 1,
        atol=1e-3,
    )


def test_a_class_whose_takes_repeat_closely_allows_less_than_one_whose_takes_vary():
    confidence = local_confidence(spreads=(0.05, 1, 1))
    fresh = measured(300, 2, spreads=(1, 1, 1))
    tight, loose = (Observed(*(each[fresh.targets == n] for each in fresh)) for n in (0, 1))
    assert withheld(confidence, tight) > 0.9
    assert withheld(confidence, loose) < 0.05


def test_a_strange_motion_counts_only_at_the_site_of_training():
    confidence = local_confidence(spreads=(0.6,) * 3)
    here, elsewhere = (measured(90, 2, (0.6,) * 3, 1, familiarity) for familiarity in (1, 0.1))
    assert withheld(confidence, here) == 1
    assert withheld(confidence, elsewhere) == 0


@pytest.mark.parametrize(
    "damage",
    [
        {"radii": (1.0,)},
        {"radii": (0.0,) * 120},
        {"scales": ()},
        {"embedding_width": 0},
        {"embedding_width": sum(WIDTHS)},
        {"familiarity_at": -1},
        {"motion_share": 2},
    ],
)
def test_a_damaged_local_scale_is_refused(damage):
    check = local_confidence().novelty
    with pytest.raises(csi_edge.InputError, match="novelty check"):
        replace(check, local=replace(check.local, **damage))


def test_a_familiarity_beyond_the_networks_outputs_is_refused():
    check, windows = local_confidence().novelty, measured(3, 2)
    with pytest.raises(csi_edge.InputError, match="does not fit"):
        check.novelty(windows.logits, windows.embeddings[:, :-1].copy())


def test_every_runtime_embeds_alike_and_withholds_noise(tmp_path):
    pytest.importorskip("litert_torch")
    folder = write_recordings(tmp_path / "data", takes=10)
    data = csi_edge.load_dataset(folder, pattern=PATTERN)
    with pytest.warns(csi_edge.CsiWarning, match="share their person"):
        run = csi_edge.train(data, "mspoolnet", tmp_path / "run", epochs=15, settings={"depth": 1})
    export = csi_edge.export_model(run, tmp_path / "out", "none", "native,onnx,tflite")
    window = np.load(folder / "slow_bo_0.npy")[None]
    noise = np.random.default_rng(0).normal(size=(20, *window.shape, 2)).view(complex)[..., 0]
    models = [csi_edge.load(file.path) for file in export.files]
    for model in models:
        assert model.embed(noise).shape == (20, 80)
        np.testing.assert_allclose(model.embed(window), models[0].embed(window), atol=1e-3)
        assert model.predict(window).label == "slow"
        assert {model.predict(each).label for each in noise} == {"unknown"}


def test_a_fast_motion_that_fills_more_of_the_window_is_not_taken_for_noise():
    rng = np.random.default_rng(0)

    def levels(moving_packets, quantile):
        strength = np.where(np.arange(150) < moving_packets, 0.1, 0.02)[:, None]
        windows = 1 + strength * rng.normal(size=(20, 1, 150, 30))
        return noise_levels(windows.astype(np.float32), range(30), quantile)

    trained = observed(20, 0)._replace(noise_levels=levels(60, USUAL))
    [limit] = calibrate(trained, None, Confidence()).novelty.noise_limits
    assert levels(100, QUIET).max() < limit < levels(150, QUIET).min()
