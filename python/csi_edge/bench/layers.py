"""Where in the network int8 drifts away from its float twin."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csi_edge.bench.parity import relative_error
from csi_edge.runtime import NetworkModel
from csi_edge.runtime.stock import StockBackend

WINDOWS = 8


class LayerLoss(NamedTuple):
    layer: str
    error: float  # of its output, relative to float's
    added: float  # over the worst layer before it; the one just before may be a side branch


def unique_names(names: Iterable[str]) -> Iterator[str]:
    """Number the repeats: a stage comes again in each block, and a recurrent layer each step."""
    counts: Counter[str] = Counter()
    for name in names:
        counts[name] += 1
        yield name if counts[name] == 1 else f"{name}#{counts[name]}"


def layer_losses(model: NetworkModel, twin: NetworkModel, windows: NDArray[Any]) -> list[LayerLoss]:
    errors: dict[str, list[float]] = {}
    for window in windows[:: -(-len(windows) // WINDOWS)]:
        found, expected = _layer_outputs(model, window), _layer_outputs(twin, window)
        for name in expected:
            if name in found:
                errors.setdefault(name, []).append(relative_error(found[name], expected[name]))
    means = [float(np.mean(values)) for values in errors.values()]
    added = np.diff(np.maximum.accumulate(means), prepend=0)
    return list(map(LayerLoss, errors, means, added.tolist()))


def _layer_outputs(model: NetworkModel, window: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
    backend: Any = model.backend
    if isinstance(backend, StockBackend):
        return backend.layer_outputs(window)
    return dict(zip(unique_names(backend.stage_names), backend.stage_outputs(window), strict=True))
