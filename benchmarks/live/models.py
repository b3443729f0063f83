"""The models that these benchmarks run, trained and exported with default options."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from csi_edge.datasets.simulator import Setup, write_dataset


def add_work_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work", type=Path, help="keep the trained models here for the next call")


@contextlib.contextmanager
def work_folder(args: argparse.Namespace) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        yield args.work or Path(scratch)


def trained(folder: Path, data: Path, *options: object, python: str = sys.executable) -> Path:
    """The int8 model file, which the csi-edge of `python` makes unless `folder` has it."""
    if found := _model_in(folder):
        return found
    with tempfile.TemporaryDirectory() as run:
        training = ["train", data, "-o", run, "--threads", 1, *options]
        subprocess.run(
            [python, "-m", "csi_edge", *map(str, training)], stdout=sys.stderr, check=True
        )
        # Its status is 1 for a model that is barely trained, which still does for timing.
        subprocess.run([python, "-m", "csi_edge", "export", run, "-o", folder], stdout=sys.stderr)
    if found := _model_in(folder):
        return found
    raise SystemExit("the export failed")


def simulated(
    folder: Path, setup: Setup, per_class: int = 30, *options: object, python: str = sys.executable
) -> Path:
    if found := _model_in(folder):
        return found
    with tempfile.TemporaryDirectory() as data:
        return trained(
            folder, write_dataset(data, setup, per_class, seed=0), *options, python=python
        )


def _model_in(folder: Path) -> Path | None:
    return next((p for p in (folder / "model.csi", folder / "model.onnx") if p.exists()), None)
