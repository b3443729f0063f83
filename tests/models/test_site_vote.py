import pytest
import torch

from csi_edge.models.network import spec_of_shape, training_windows
from csi_edge.models.registry import build_network

SHAPE, CLASSES = (2, 40, 36), 3
TARGETS = torch.arange(30) % CLASSES


def windows_at(site, seed):
    """Only the static channel tells these classes apart."""
    at_site, noise = (torch.Generator().manual_seed(each) for each in (site, 100 + seed))
    room = torch.randn(1, SHAPE[0], 1, SHAPE[2], generator=at_site)
    poses = 0.1 * torch.randn(CLASSES, SHAPE[0], 1, SHAPE[2], generator=at_site)
    return room + poses[TARGETS] + 0.05 * torch.randn(len(TARGETS), *SHAPE, generator=noise)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = build_network("motionnet", spec_of_shape(SHAPE, CLASSES)).eval().requires_grad_(False)
    for weights in network.ensemble.parameters():  # the towers say nothing
        weights.zero_()
    network.fit_without_gradients(
        training_windows(network, windows_at(0, 0), TARGETS, torch.arange(30))
    )
    return network


def test_at_its_site_the_static_channel_decides(network):
    assert torch.equal(network(windows_at(0, 1)).argmax(1), TARGETS)


def test_at_another_site_it_has_no_say(network):
    assert network(windows_at(1, 1)).abs().max() < 0.01 * network(windows_at(0, 1)).abs().max()


def test_a_receiver_that_was_moved_leaves_the_vote_to_the_other(network):
    windows = windows_at(0, 1)
    windows[:, 1] = windows_at(1, 1)[:, 1]
    assert torch.equal(network(windows).argmax(1), TARGETS)


def test_one_frozen_window_a_class_can_be_fitted():
    network = build_network("motionnet", spec_of_shape(SHAPE, CLASSES)).eval()
    frozen = torch.zeros(CLASSES, *SHAPE)
    network.fit_without_gradients(
        training_windows(network, frozen, TARGETS[:CLASSES], TARGETS[:CLASSES])
    )
    assert network(frozen).isfinite().all()


def test_it_tells_which_bands_moved_fast_and_which_slowly():
    """Each band swings as far in both classes, and the sum over bands is as fast."""

    def windows(seed):
        generator = torch.Generator().manual_seed(seed)
        phases = torch.rand(30, 1, 1, 12, generator=generator).repeat_interleave(3, 3)
        fast = (torch.arange(36) < 18) ^ (TARGETS[:, None, None, None] == 0)
        turns = torch.arange(512)[:, None] / torch.where(fast, 32, 64) + phases
        return 0.1 * torch.sin(2 * torch.pi * turns)

    network = build_network("motionnet", spec_of_shape((1, 512, 36), 2)).eval()
    described = training_windows(network, windows(0), TARGETS, TARGETS).summaries
    spectra = described[:, 0, -network.site.octaves * 12 :].view(30, -1, 12)
    # Twice the frequency gives steps of four times the energy.
    lower_half = (spectra[:, 0, :6] - spectra[:, 0, 6:]).mean(1).exp()
    assert lower_half.tolist() == pytest.approx([4 if t else 0.25 for t in TARGETS], rel=0.02)


def test_the_embeddings_vote_at_any_site():
    def at_a_new_site():
        swell = torch.linspace(0.02, 0.4, SHAPE[1])[:, None]
        envelopes = torch.stack([swell, swell.flip(0), swell * 0 + 0.02])[TARGETS, None]
        return 3 * torch.randn(SHAPE[0], 1, SHAPE[2]) + envelopes * torch.randn(30, *SHAPE)

    torch.manual_seed(0)
    network = build_network("motionnet", spec_of_shape(SHAPE, CLASSES)).requires_grad_(False)
    for _ in range(30):  # batch norm learns the frames' sizes
        network.classify(network.front_end(at_a_new_site()))
    for tower in network.eval().ensemble.towers:
        tower.head.weight.zero_(), tower.head.bias.zero_()
    network.fit_without_gradients(
        training_windows(network, at_a_new_site(), TARGETS, torch.arange(30))
    )
    assert torch.equal(network(at_a_new_site()).argmax(1), TARGETS)


def test_repeats_of_a_few_windows_from_a_new_site_do_not_widen_the_reach():
    """It stays under the distance from one class to the next at the old site."""
    rows, old = torch.arange(60) % CLASSES, windows_at(0, 0)
    features = torch.cat([old, windows_at(1, 0)[rows]])
    targets, takes = torch.cat([TARGETS, rows]), torch.cat([torch.arange(30), 30 + rows])
    network = build_network("motionnet", spec_of_shape(SHAPE, CLASSES)).eval()
    windows = training_windows(network, features, targets, takes)
    network.fit_without_gradients(windows)
    static = network.site.static[0]
    points = (windows.summaries[:2, 0, : len(static.origin)] - static.origin) @ static.whitening.T
    assert network.site.reach[0] < torch.dist(*points)
