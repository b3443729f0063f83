"""The latest ticks of all receivers, from which windows are gathered."""

import numpy as np
from numpy.typing import NDArray

from csi_edge.features.samples import as_complex
from csi_edge.streams.timing import Rows, Ticks


class History:
    """A ring of raw rows. It holds the ticks from `first` up to, but without, `end`."""

    def __init__(self, capacity: int) -> None:
        self.end = 0
        self._capacity = capacity
        self._rows: Rows = np.empty(0)
        self._near = np.zeros(capacity, bool)

    @property
    def first(self) -> int:
        return max(0, self.end - self._capacity)

    def append(self, rows: Rows, near: NDArray[np.bool_]) -> None:
        if not self.end:
            self._rows = np.zeros((len(rows), self._capacity, *rows.shape[2:]), rows.dtype)
        if rows.dtype != self._rows.dtype:
            self._rows, rows = as_complex(self._rows), as_complex(rows)
        places = np.arange(self.end, self.end + len(near)) % self._capacity
        self._rows[:, places], self._near[places] = rows, near
        self.end += len(near)

    def take(self, ticks: Ticks) -> Rows:
        """(receivers, ticks, subcarriers), as a model takes it."""
        return self._rows.take(ticks % self._capacity, axis=1)

    def coverage(self, first: int, stop: int) -> float:
        """The share of these ticks at which every receiver had a packet near."""
        measured = self._near[np.arange(max(first, self.first), stop) % self._capacity]
        return np.count_nonzero(measured) / (stop - first)
