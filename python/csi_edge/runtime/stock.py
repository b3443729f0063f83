"""What the ONNX and TFLite backends share: our preprocessing in front of a stock runtime."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import InputError
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec


class StockBackend(ABC):
    isa: str  # the runtime's name and version, since it chooses the instruction set itself
    stage_names = ("preprocess", "network")

    def __init__(self, spec: InputSpec, takes: list[Any], gives: list[Any]) -> None:
        """`takes` and `gives` are the shapes of the network's inputs and outputs."""
        self._widths = [shape[-1] for shape in gives if shape and isinstance(shape[-1], int)]
        wanted = [[1, width] for width in (len(spec.labels), *self._widths[1:2])]
        if takes != [[1, *spec.feature_shape]] or gives != wanted:
            raise InputError(f"the network maps {takes} to {gives}, against its description")
        self._spec = spec

    @abstractmethod
    def _run(self, features: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """(1, C, T, F) -> logits (1, classes) and, but in version 1, the embedding (1, width)."""

    @abstractmethod
    def layer_outputs(self, window: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        """The dequantised output of each layer that has weights, in running order."""

    def logits(self, windows: NDArray[Any]) -> NDArray[np.float32]:
        return self._outputs(windows)[0]

    def logits_and_embeddings(
        self, windows: NDArray[Any]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        if len(self._widths) == 1:
            raise InputError("this file gives no embedding; export its run again")
        logits, embeddings = self._outputs(windows)
        return logits, embeddings

    def _outputs(self, windows: NDArray[Any]) -> list[NDArray[np.float32]]:
        outputs = [np.empty((len(windows), width), np.float32) for width in self._widths]
        # One at a time, so that the features are still in the cache when the network reads them.
        for index, window in enumerate(windows):
            for output, row in zip(outputs, self._run(self._features(window)), strict=True):
                output[index] = row
        if not all(np.isfinite(output).all() for output in outputs):
            raise InputError("the network's output is not finite: the window is out of its range")
        return outputs

    def stage_seconds(self, window: NDArray[Any]) -> list[float]:
        start = time.perf_counter()
        features = self._features(window)
        middle = time.perf_counter()
        self._run(features)
        return [middle - start, time.perf_counter() - middle]

    def _features(self, window: NDArray[Any]) -> NDArray[np.float32]:
        return extract(window[None], self._spec.features)


@contextmanager
def refusals_of(runtime: str) -> Iterator[None]:
    """Stock runtimes raise many types of exception, with no common base, for a bad model."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{runtime} cannot run it: {' '.join(str(error).split())}") from error
