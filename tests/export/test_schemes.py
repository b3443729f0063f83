import numpy as np
import pytest

from csi_edge.export.schemes import Layer, choose

LAYERS = [
    Layer("first", 5000, 900, channels=2),
    Layer("second", 5000, 900, channels=16),
    Layer("third", 5000, 900, channels=None),
    Layer("light", 5000, 20, channels=None),
    Layer("tiny", 10, 900, channels=None),
    Layer("head", 5000, 1, channels=None),
]
CALIBRATION = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32)


def chosen(lossy):
    """The "model" names the layers that compute in int8, and each lossy one adds 10% of error."""

    def quantize(computed, stored):
        assert {*computed, *stored} == {layer for layer in LAYERS if layer.name != "tiny"}
        return " ".join(layer.name for layer in computed).encode()

    def open_runner(content):
        return lambda features: features * 1.1 ** len(lossy & set(content.decode().split()))

    return choose(LAYERS, quantize, open_runner, b"", CALIBRATION)


@pytest.mark.parametrize(
    ("lossy", "computed"),
    [
        (set(), b"second third light"),
        ({"light"}, b"second third"),
        ({"second"}, b"third"),
        ({"third"}, b""),
    ],
)
def test_layers_go_back_to_float_until_the_error_is_small(lossy, computed):
    content, sentence = chosen(lossy)
    assert content == computed
    if computed:
        assert f"5 store their weights in int8 and {len(computed.split())} compute in" in sentence
    else:
        assert sentence == "no layer computes in int8; 5 of 6 only store their weights so"


def test_a_deep_network_keeps_its_later_layers_in_int8():
    layers = [Layer(str(number), 5000, 900, channels=16) for number in range(8)]

    def open_runner(content):
        return lambda features: features * (1 + 0.015 * len(content))

    def quantize(computed, stored):
        return "".join(layer.name for layer in computed).encode()

    assert choose(layers, quantize, open_runner, b"", CALIBRATION)[0] == b"67"
