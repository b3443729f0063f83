"""For commands that run a model: starting quickly, and reading data as its training data was."""

import argparse
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from csi_edge.cli.options.data import data_options

if TYPE_CHECKING:
    from csi_edge.datasets.options import DataOptions
    from csi_edge.runtime import Model


@contextmanager
def starting_up() -> Iterator[None]:
    """Imports are most of a short command's time. What they make lives until the end, so the
    collector need not search it, now or on exit, and nothing here needs BLAS's pool of threads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def model_data_options(args: argparse.Namespace, model: "Model") -> "DataOptions":
    return data_options(args, model.data_options)
