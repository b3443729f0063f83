"""Whether a receiver's samples are of the kind that a model can answer."""

import warnings

import numpy as np

from csi_edge.errors import CsiWarning, InputError, blaming
from csi_edge.features.samples import as_complex
from csi_edge.features.spec import InputSpec
from csi_edge.streams.store import StoredStream

_PACKETS = 16
_FAINT = 0.12  # of the level that the strongest sixth of the columns reach
_MOSTLY = 0.4
_MISFIT, _FIT = 0.05, 0.98  # shares of the model's columns


def check_samples(track: StoredStream, spec: InputSpec) -> None:
    """Refuses what would only get a made-up label, and warns of what may."""
    name = track.file + f": receiver {track.receiver}" * (len(spec.receivers) > 1)
    with blaming(name):
        if all((block[:] == block[:1]).all() for block in track.blocks):
            raise InputError("has no signal: every packet is the same")
        if not spec.features.remove_gain:  # then its columns were not chosen for being live
            return
        if not (track.info.chip and spec.radio_channels):
            _check_order(track, spec)
    rows = track.take(np.linspace(0, len(track) - 1, _PACKETS).astype(np.intp))
    levels = np.abs(as_complex(rows)).mean(axis=0)
    strong = np.sort(levels)[-1 - len(levels) // 6]
    if (faint := np.mean(levels[list(spec.features.columns)] < _FAINT * strong)) > _MOSTLY:
        warnings.warn(
            f"{name}: {faint:.0%} of the model's subcarriers hold only noise, so the answer means "
            "little; are its frames narrower than in training?",
            CsiWarning,
            stacklevel=2,
        )


def _check_order(track: StoredStream, spec: InputSpec) -> None:
    """Some readers save matrices in wire order, and others with DC in the middle."""
    from csi_edge.streams.mask import live_columns

    live = np.zeros(spec.subcarriers, bool)
    live[list(live_columns([(track.info, track.sample())]))] = True
    columns = list(spec.features.columns)
    if np.mean(~live[columns]) > _MISFIT and np.mean(np.fft.fftshift(live)[columns]) > _FIT:
        raise InputError(
            "has the two halves of its subcarriers the other way round from the training data; "
            "swap them with numpy.fft.fftshift"
        )
