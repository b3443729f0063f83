import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import csi_edge
from csi_edge.cli.commands import COMMANDS
from csi_edge.datasets.simulator import SMALL, write_dataset


class Export(NamedTuple):
    data: Path
    run: Path
    folder: Path


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A small MSPoolNet trained on simulated motions, in every format. Tests must not change it."""
    root = tmp_path_factory.mktemp("exported")
    export = Export(root / "data", root / "run", root / "out")
    write_dataset(export.data, SMALL, per_class=12, seed=0)
    training = [export.data, "-o", export.run, "--model", "mspoolnet", "--epochs", 25]
    assert COMMANDS["train"](list(map(str, [*training, "--threads", 1]))) == 0
    formats = "native,onnx,tflite" if find_spec("litert_torch") else "native,onnx"
    exporting = [export.run, "--format", formats, "-o", export.folder]
    assert COMMANDS["export"](list(map(str, exporting))) == 0
    return export


@pytest.fixture
def folder(exported, tmp_path):
    """A copy of the export that a test may damage."""
    return Path(shutil.copytree(exported.folder, tmp_path / "out"))


@pytest.fixture(params=[".csi", ".onnx", ".tflite"])
def model_path(request, folder):
    if request.param == ".tflite":
        pytest.importorskip("litert_torch")
    return folder / f"model{request.param}"


@pytest.fixture
def old_runtime_logits(tmp_path):
    """Run a .tflite file through csi_edge.load on tflite-runtime 2.14 and NumPy 1."""
    if not (python := os.environ.get("CSI_EDGE_TFLITE_PYTHON")):
        pytest.skip("CSI_EDGE_TFLITE_PYTHON does not name a Python with tflite-runtime 2.14")
    # The package alone: its site-packages holds NumPy 2, and an editable one is in several places.
    package = tmp_path / "path" / "csi_edge"
    for place in csi_edge.__path__:
        skipped = shutil.ignore_patterns("export", "firmware_tools", "__pycache__")
        shutil.copytree(place, package, ignore=skipped, dirs_exist_ok=True)
    script = (
        "import sys, numpy, csi_edge; model = csi_edge.load(sys.argv[1]);"
        "assert model.backend.isa.startswith('tflite-runtime 2.14');"
        "numpy.save('logits.npy', model.logits(numpy.load('windows.npy')))"
    )

    def run(path, windows):
        np.save(package.with_name("windows.npy"), windows)
        subprocess.run([python, "-c", script, path], cwd=package.parent, check=True)
        return np.load(package.with_name("logits.npy"))

    return run
