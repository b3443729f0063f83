"""The wheels in dist/, installed for a real ARM Python. Run by `make test-wheels`."""

import json
from functools import cache
from pathlib import Path

import pytest

from csi_edge.cli.commands import COMMANDS
from pi_wheels.build import newest_wheel
from pi_wheels.emulate import EmulatedPi
from pi_wheels.targets import CPUS, TARGETS

pytestmark = pytest.mark.wheels

ROOT = Path(__file__).parents[2]
BOARDS = [
    (name, cpu)
    for name, target in TARGETS.items()
    for cpu in CPUS
    if CPUS[cpu].architecture == target.architecture
]
MODELS = ("motionnet", "mspoolnet")
REQUIREMENTS_MET = """
from importlib.metadata import requires, version
from packaging.requirements import Requirement
for needed in map(Requirement, requires("csi-edge")):
    assert needed.marker or version(needed.name) in needed.specifier, needed
"""


@cache
def installed(name):
    pi = EmulatedPi(TARGETS[name], ROOT / "build/pi")
    pi.install_wheel(newest_wheel(pi.target, ROOT / "dist"))
    pi.install("pytest")
    return pi


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Simulated recordings, and both native models as exported on this machine."""
    folder = tmp_path_factory.mktemp("wheels")

    def run(verb, *arguments):
        assert COMMANDS[verb](list(map(str, arguments))) == 0

    run("simulate", folder / "data", "--task", "motions", "--per-class", 6, "--seed", 0)
    for model in MODELS:
        training = "--model", model, "--epochs", 12, "--rate", 10
        run("train", folder / "data", "-o", folder / f"{model}-run", *training)
        # So short a training need not beat guessing, and the tests compare machines.
        run("export", folder / f"{model}-run", "--min-accuracy", 0, "-o", folder / model)
    return folder


@pytest.mark.parametrize(("name", "cpu"), BOARDS)
def test_the_kernel_tests_pass(name, cpu):
    pi = installed(name)
    pi.python(cpu, "-c", REQUIREMENTS_MET)
    options = "-q", "--noconftest", "-p", "no:cacheprovider", "-k", "not portable"
    assert "skipped" not in pi.python(cpu, "-m", "pytest", *options, "tests/engine", folder=ROOT)


@pytest.mark.parametrize(("name", "cpu"), BOARDS)
@pytest.mark.parametrize("model", MODELS)
def test_a_model_exported_here_gives_the_same_labels(name, cpu, model, exported, cli):
    def on_pi(*arguments):
        return json.loads(installed(name).python(cpu, "-m", "csi_edge", *arguments, "--json"))

    file, recordings = exported / model / "model.csi", sorted(exported.glob("data/*/*.pcap"))[::6]
    here = json.loads(cli("predict", file, *recordings, "--json").out)["predictions"]
    there = on_pi("predict", file, *recordings)["predictions"]
    assert len({prediction["label"] for prediction in here}) > 2
    for wanted, found in zip(here, there, strict=True):
        assert found["label"] == wanted["label"]
        assert found["confidence"] == pytest.approx(wanted["confidence"], abs=0.01)
    (report,) = on_pi("bench", file, "--runs", "3", "--check")["models"]
    (host,) = json.loads(cli("bench", file, "--runs", 3, "--json").out)["models"]
    assert report["isa"] == CPUS[cpu].isa
    assert host["scores"]
    for name, scores in host["scores"].items():
        assert report["scores"][name]["accuracy"] == scores["accuracy"]
