import numpy as np
import pytest
from matplotlib.figure import Figure

import csi_edge
from csi_edge.formats import Capture, Stream
from csi_edge.formats.subcarriers import grouped_tones


def swinging(seconds, moving, rate_hz=100, timed=True):
    """A reflection at 12 Hz during `moving`, under a gain and phase that change every packet."""
    random, t = np.random.default_rng(0), np.arange(seconds * rate_hz)[:, None] / rate_hz
    reflection = 0.3 * np.exp(2j * np.pi * (12 * t + np.arange(30) / 10))
    csi = (
        1 + reflection * ((moving[0] <= t) & (t < moving[1])) + random.normal(0, 0.01, (len(t), 30))
    )
    csi *= random.uniform(1, 9, t.shape) * np.exp(6j * random.random(t.shape))
    time_ns = (t[:, 0] * 1e9).astype(np.int64) + 17 * 10**17 if timed else None
    return Stream(csi=csi.astype(np.complex64), tones=grouped_tones(20), time_ns=time_ns)


def drawn(picture, stream, **options):
    """The image with NaN where it is grey, and the middle of each column and row."""
    ax = picture(stream, Figure().add_subplot(), **options)
    image = ax.images[0].get_array().filled(np.nan)
    x, y = (
        np.linspace(*limits, 2 * count + 1)[1::2]
        for limits, count in zip((ax.get_xlim(), ax.get_ylim()), image.shape[::-1], strict=True)
    )
    return image, x, y


@pytest.mark.parametrize(
    ("seconds", "stretch"), [(20, {}), (20, {"start": 9, "end": 14}), (900, {})]
)
def test_the_spectrogram_shows_when_and_how_fast(seconds, stretch):
    image, x, y = drawn(csi_edge.plot.spectrogram, swinging(seconds, (11, 12)), **stretch)
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert (x[column], y[row]) == (pytest.approx(11.5, abs=0.6), pytest.approx(12, abs=0.7))
    assert image[row, column] > image[row, x < 10].max() + 20


def test_the_heat_map_shows_the_motion_and_not_the_gain():
    capture = Capture("two", "", (swinging(1, (0, 0)), swinging(20, (11, 12))))
    image, x, y = drawn(csi_edge.plot.heatmap, capture, start=8, end=99)
    change = np.abs(image).mean(axis=0)
    assert change[(x > 11.05) & (x < 11.95)].min() > 5 * change[(x < 10.95) | (x > 12.05)].max()
    assert (x[0], x[-1], y[0], y[-1]) == pytest.approx((8, 20, -28, 28), abs=0.5)


@pytest.mark.parametrize("name", ["heatmap", "spectrogram"])
def test_gaps_packet_numbers_and_refusals(name):
    picture, stream = getattr(csi_edge.plot, name), swinging(10, (1, 2))
    stream.time_ns[500:] += 5 * 10**9
    image, x, _ = drawn(picture, stream)
    assert np.isnan(image[:, (x > 5.5) & (x < 9.5)]).all()
    assert np.isfinite(image[:, (x < 4.5) | (x > 10.5)]).all()
    stream.time_ns[500:] += 10**16  # a clock that was set while recording
    assert drawn(picture, stream)[0].size < 10**6
    assert drawn(picture, swinging(10, (1, 2), timed=False), start=300)[1][-1] > 990
    with pytest.raises(csi_edge.InputError, match="from 30 to 40: the stream lasts 10 s"):
        drawn(picture, swinging(10, (1, 2)), start=30, end=40)
    with pytest.raises(csi_edge.InputError, match=r"a capture of `csi_edge\.read`, not 'a'"):
        drawn(picture, "a")
