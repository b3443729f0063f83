"""Each way to install, in a clean environment outside the checkout. Run by `make test-install`."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.wheels

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "tests/fixtures/v1/motionnet/model.csi"


def built(kind, folder):
    subprocess.run([sys.executable, "-m", "build", f"--{kind}", "-o", folder, ROOT], check=True)
    return str(next(folder.iterdir()))


@pytest.mark.parametrize("route", ["wheel", "sdist", "git"])
def test_the_base_install_predicts_and_the_train_extra_does_the_job(route, tmp_path):
    source = f"git+{ROOT.as_uri()}" if route == "git" else built(route, tmp_path / "dist")
    venv.create(tmp_path / "env", with_pip=True)

    def run(program, *arguments, status=0):
        command = [tmp_path / "env/bin" / program, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    run("pip", "install", source)
    assert "torch" not in run("pip", "freeze")
    run("csi-simulate", "data", "--task", "motions", "--bandwidth", 20, "--per-class", 6)
    recording = next(tmp_path.glob("data/Arc/*.pcap"))
    assert json.loads(run("csi-predict", MODEL, recording, "--json"))["predictions"][0]["label"]
    assert "p99" in run("csi-bench", MODEL)
    assert "[train]" in run("csi-train", "data", "-o", "run", status=2)

    # By name: pip finds the project installed, and adds only what the extra lacks.
    run("pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", "csi-edge[train]")
    run("csi-train", "data", "-o", "run", "--epochs", 20)
    run("csi-export", "run", "--quantize", "int8", "-o", "out")
    assert "unseen" in run("csi-bench", "out/model.csi", "--data", "data")
