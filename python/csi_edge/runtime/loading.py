"""Opening a model file as the kind of model that it holds."""

import os
from pathlib import Path

from csi_edge.errors import InputError, blaming
from csi_edge.runtime.container import TAUGHT, read_model
from csi_edge.runtime.model import Model
from csi_edge.runtime.network import NetworkModel

MAX_THREADS = 256


def load(path: str | os.PathLike[str], threads: int = 1) -> Model:
    """Open a `.csi`, `.onnx` or `.tflite` file written by csi-export or csi-teach."""
    if not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
    file = read_model(path)
    with blaming(Path(path)):
        if file.description.model == TAUGHT:
            from csi_edge.runtime.taught import TaughtModel

            return TaughtModel(Path(path), file)
        return NetworkModel.of(Path(path), file, threads)
