"""Each way to install, in a clean environment outside the checkout. Run by `make test-install`."""

import json
import subprocess
import sys
import venv
from functools import partial
from pathlib import Path

import pytest

pytestmark = pytest.mark.wheels

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "tests/fixtures/v1/motionnet/model.csi"


def run_in(folder, program, *arguments, status=0):
    command = [folder / "env/bin" / program, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def base_install(source, folder):
    """Checks that it predicts, and returns what runs its programs."""
    venv.create(folder / "env", with_pip=True)
    run = partial(run_in, folder)
    run("pip", "install", source)
    assert "torch" not in run("pip", "freeze")
    run("csi-simulate", "data", "--task", "motions", "--bandwidth", 20, "--per-class", 6)
    recording = next(folder.glob("data/Arc/*.pcap"))
    assert json.loads(run("csi-predict", MODEL, recording, "--json"))["predictions"][0]["label"]
    assert "p99" in run("csi-bench", MODEL)
    assert "[train]" in run("csi-train", "data", "-o", "run", status=2)
    return run


def test_a_git_url_installs(tmp_path):
    base_install(f"git+{ROOT.as_uri()}", tmp_path)


def test_the_wheel_of_the_sdist_installs_and_the_train_extra_does_the_job(tmp_path):
    # With no options, `build` makes the sdist and then the wheel from it, as pip would.
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path / "dist", ROOT], check=True)
    run = base_install(next(tmp_path.glob("dist/*.whl")), tmp_path)
    # By name: pip finds the project installed, and adds only what the extra lacks.
    run("pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", "csi-edge[train]")
    run("csi-train", "data", "-o", "run", "--epochs", 20)
    run("csi-export", "run", "--quantize", "int8", "-o", "out")
    assert "unseen" in run("csi-bench", "out/model.csi", "--data", "data")
