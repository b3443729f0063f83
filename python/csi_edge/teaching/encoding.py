"""Choosing how a site's ticks become frames: the components that move, and the noise in them."""

from collections.abc import Sequence

import numpy as np

from csi_edge.cycles.frames import TINY, Doubles, Encoding, Flags, Floats, Frames, pieces, squares
from csi_edge.features.settings import FeatureSettings
from csi_edge.teaching.recorded import spread

COMPONENTS = 16  # for each receiver; twice as many if there is signal in those too
_FRAME_RATES_HZ = 14, 200  # the least lets a faint motion have two of 30 packets in each frame
_LEAST_CLEAR_RATE_HZ = 24  # a motion that is clear anyway is timed more finely
_SMOOTH = 8  # change over roughness, in the best components of a motion that is sampled well
_WINDOW = 12  # frames over which an energy is measured
_PIECES = 60  # of 40 windows each, from all over the recordings
_CALM = 0.2  # of the windows
_MOVING = 1.5  # times the energy of the noise


def ticks_per_frame(samples: Sequence[tuple[Floats, Flags]], rate_hz: float) -> int:
    """As many as can be averaged without blurring the motion in these bands of single ticks.

    Where the noise hides how smooth it is, as many as make it stand out most.
    """
    least, most = int(np.ceil(rate_hz / _FRAME_RATES_HZ[1])), int(rate_hz / _FRAME_RATES_HZ[0])
    if most <= least or not samples:
        return least
    choices = np.unique(np.geomspace(least, most, _SMOOTH).round().astype(int))
    clarities = np.zeros(len(choices))
    for n, ticks in enumerate(choices):
        parts = []
        for bands, heard in samples:
            shape = len(heard), heard.shape[1] // ticks, ticks
            weights = heard[:, : shape[1] * ticks].reshape(shape).astype(np.float32)
            sums = np.einsum(
                "rft,rftb->rfb", weights, bands[:, : shape[1] * ticks].reshape(*shape, -1)
            )
            parts.append((sums / weights.sum(axis=2).clip(1)[..., None], weights.sum(axis=2) > 0))
        windows = (_changes(parts, receiver) for receiver in range(len(parts[0][0])))
        best = [_components(each)[0][: COMPONENTS // 4].mean() for each in windows if each.any()]
        clarities[n] = max(best, default=0)
    is_clear = (clarities >= _SMOOTH) & (rate_hz / choices >= _LEAST_CLEAR_RATE_HZ)
    is_best = clarities >= (1 - _CALM) * clarities.max()
    return int(choices[is_clear if is_clear.any() else is_best].max())


def fit_encoding(
    runs: Sequence[tuple[Floats, Flags]], features: FeatureSettings, ticks: int, rate_hz: float
) -> Encoding:
    """`runs` are band amplitudes and their flags, at `rate_hz`, with `ticks` in each frame."""
    parts = [(b[:, p], h[:, p]) for b, h in runs for p in pieces(h.shape[1], 40 * _WINDOW)]
    parts = spread(parts, _PIECES)
    fitted = [_fit_receiver(_changes(parts, n)) for n in range(len(runs[0][0]))]
    basis, noise, usual = (np.array(each, np.float32) for each in zip(*fitted, strict=True))
    sums = sum(np.einsum("rt,rtb->rb", h.astype("f4"), b.astype("f4")) for b, h in parts)
    shape = (sums / np.maximum(sum(h.sum(axis=1) for _, h in parts), 1)[:, None]).astype("f4")
    if (sees := usual > 0).any():
        basis[~sees] = 0
    basis = basis if basis[..., COMPONENTS:].any() else basis[..., :COMPONENTS].copy()
    usual[~sees] = 2 * _MOVING * noise[~sees]
    return Encoding(features, ticks, rate_hz, basis, shape, noise, usual)


def _changes(parts: Sequence[tuple[Floats, Flags]], receiver: int) -> Floats:
    """(windows, frames, bands): the change of those frames that the receiver heard."""
    frames = [Frames(b[receiver].astype(np.float32), h[receiver][:, None]) for b, h in parts]
    change = np.concatenate([each.change[each.heard[:, 0]] for each in frames])
    return change[: len(change) // _WINDOW * _WINDOW].reshape(-1, _WINDOW, change.shape[1])


def _components(change: Floats) -> tuple[Doubles, Doubles]:
    """Those in which the change is smoothest: how it exceeds its roughness, and their axes.

    Most of a real radio's noise has one shape across the bands, so this whitens it first.
    """
    variances, axes = _principal(_roughness(change))
    # Removing the gain leaves one direction with no noise at all.
    whitening = axes / np.sqrt(np.maximum(variances, np.median(variances)) + TINY**2)
    variances, axes = _principal(_bounded(change @ whitening.astype(np.float32)))
    return variances[: 2 * COMPONENTS] + TINY, whitening @ axes[:, : 2 * COMPONENTS]


def _fit_receiver(change: Floats) -> tuple[Doubles, float, float]:
    """The basis, and the energies at rest and in motion. The latter is 0 if nothing moves."""
    if not change.any():
        return np.zeros((change.shape[2], min(change.shape[2], 2 * COMPONENTS))), 1, 0
    ratios, axes = _components(change)
    axes /= np.sqrt(ratios)
    basis = axes * _gains(ratios)
    # An echo turns, so it changes in two directions or more. A radio that switches its gain
    # changes in one. Windows with no more than that show what the components hold at rest.
    turning = np.sum(np.linalg.svd(change @ basis, compute_uv=False)[:, 1:] ** 2, axis=1)
    calm = change[turning <= np.quantile(turning, _MOVING * _CALM)]
    if np.sum((calm @ basis) ** 2) < _SMOOTH * np.sum((_roughness(calm) @ basis) ** 2):
        at_rest, turned = _principal(calm @ axes[:, :COMPONENTS])
        basis[:, :COMPONENTS] = (
            axes[:, :COMPONENTS] @ (turned * _gains(1 / (at_rest + TINY)))[:, ::-1]
        )
    basis[:, COMPONENTS:] *= ratios[COMPONENTS:].max(initial=0) > 2 * _MOVING

    energies = squares(change @ basis.astype(np.float32)).mean(axis=1)
    rough = squares(_roughness(change) @ basis.astype(np.float32)).mean(axis=1)
    # If the robot rests, the quietest windows are alike. If not, only roughness shows the noise.
    lowest, low = np.quantile(energies, [_CALM**2, _CALM])
    white = np.quantile(rough, 2 * _CALM)
    noise = (
        float(min(low, 2 * white if low < _MOVING * lowest else max(white, min(lowest, 2 * white))))
        + TINY
    )
    moving = energies[energies > _MOVING * noise]
    return basis, noise, float(np.median(moving)) if len(moving) > _CALM**2 * len(energies) else 0


def _gains(ratios: Doubles) -> Doubles:
    """For components of equal variance, which is these times that of their noise.

    Each is weighted by its share of signal. The strongest must not drown the others, since few
    components are soon alike by chance.
    """
    return np.asarray(np.sqrt(np.maximum(1 - _MOVING / ratios, _CALM**2)) * ratios ** (_CALM / 2))


def _roughness(windows: Floats) -> Floats:
    """Third differences pass white noise whole, and smooth motion barely."""
    return np.asarray(np.diff(windows, 3, axis=1) / np.float32(np.sqrt(20)))


def _bounded(change: Floats) -> Floats:
    """A passer-by must not claim the components."""
    energies = squares(change) + np.float32(TINY**2)
    shares = np.minimum(1, np.quantile(energies, 1 - _CALM / 4) / energies)
    return np.asarray(change * np.sqrt(shares)[..., None])


def _principal(windows: Floats | Doubles) -> tuple[Doubles, Doubles]:
    """The variances, largest first, and their axes."""
    rows = windows.reshape(-1, windows.shape[2])
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
    return variances[::-1].clip(0), axes[:, ::-1]
