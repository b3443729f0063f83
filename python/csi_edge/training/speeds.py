"""Finding classes that differ only in speed, which stretching in time would turn into each other.

A quick classifier learns the windows as they are. Two classes differ in speed if it takes faster
windows of one for the other, and slower windows of the other for the one.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from csi_edge.closed_form.kernel_ridge import NO_CLASS, Array, distances, likeness, wanted_scores
from csi_edge.training.augmentation import LARGEST_STRETCH, take_mirrored

# Either class may be stretched towards the other, so twice the stretch still blurs them.
_FACTORS = 1 + LARGEST_STRETCH, 1 + 2 * LARGEST_STRETCH
_LEAST_SHARE, _LEAST_WINDOWS = 0.25, 3  # of a class, that must change sides
_MOST_WINDOWS = 600
_PARTS = 16  # of a window
_RIDGE = 0.1


def differ_in_speed(inputs: Tensor, targets: Tensor) -> bool:
    """Of windows (B, C, T, F), in which each class has its own number."""
    rows = (targets != NO_CLASS).nonzero()[:, 0]
    rows = rows[torch.linspace(0, len(rows) - 1, min(len(rows), _MOST_WINDOWS)).long()]
    if inputs.ndim != 4 or inputs.shape[2] < 2 * _PARTS:
        return False
    inputs, (_, truth, counts) = inputs[rows], np.unique(targets[rows], False, True, True)
    known = _activity(inputs, 1)
    unit = max(float(np.median(distances(known, known))), 1e-6)
    inverse = np.linalg.inv(likeness(distances(known, known) / unit) + _RIDGE * np.eye(len(known)))
    weights = inverse @ wanted_scores(truth, len(counts))

    def confusion(factor: float) -> Array:
        """[true][answered] counts, with each window left out of the fit that answers it."""
        alike = likeness(distances(_activity(inputs, factor), known) / unit)
        own_part = (alike * inverse).sum(1) / inverse.diagonal()
        answers = (alike @ weights - own_part[:, None] * weights).argmax(1)
        return np.asarray(np.eye(len(counts))[truth].T @ np.eye(len(counts))[answers])

    enough = confusion(1) + np.maximum(_LEAST_SHARE * counts, _LEAST_WINDOWS)[:, None]
    np.fill_diagonal(enough, np.inf)
    return any(((confusion(f) >= enough) & (confusion(1 / f) >= enough).T).any() for f in _FACTORS)


def _activity(windows: Tensor, factor: float) -> Array:
    """The log energy of the changes, by lag and part, were the windows `factor` times as fast."""
    length = windows.shape[2]
    places = (torch.linspace(-0.5, 0.5, length) * factor + 0.5).expand(len(windows), -1)
    windows, lag, energies = take_mirrored(windows, places), max(2, length // 128), []
    while lag <= length // 8:
        changes = (windows[:, :, lag:] - windows[:, :, :-lag]).square().mean((1, 3))
        energies.append(functional.adaptive_avg_pool1d(changes, _PARTS))
        lag *= 2
    logs = (torch.cat(energies, 1) + 1e-9).log()
    return (logs - logs.mean(1, keepdim=True)).numpy()  # the strength depends on the spot
