"""The wheels in dist/, installed for a real ARM Python. Run by `make test-wheels`."""

import json
from functools import cache
from pathlib import Path

import pytest

from csi_edge.cli.commands import COMMANDS
from csi_edge.datasets.simulator import SMALL, write_dataset
from pi_wheels.build import newest_wheel
from pi_wheels.emulate import EmulatedPi
from pi_wheels.targets import CPUS, TARGETS
from tests.wheels.answers import answers

pytestmark = pytest.mark.wheels

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/fixtures"
BOARDS = [
    (name, cpu)
    for name, target in TARGETS.items()
    for cpu in CPUS
    if CPUS[cpu].architecture == target.architecture
]
# Boards that share a path run the same code, so the oldest of them stands for all.
PATHS = sorted({(name, CPUS[cpu].isa): (name, cpu) for name, cpu in reversed(BOARDS)}.values())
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
def jobs(tmp_path_factory):
    """Command lines by name: on models that are exported here, and on every stored one."""
    folder = tmp_path_factory.mktemp("wheels")
    data = write_dataset(folder / "data", SMALL, per_class=12, seed=0)

    def run(verb, *arguments):
        assert COMMANDS[verb](list(map(str, arguments))) == 0

    lines = {}
    for model in MODELS:
        run("train", data, "-o", folder / "runs" / model, "--model", model, "--epochs", 25)
        run("export", folder / "runs" / model, "-o", folder / model)
        file, recordings = folder / model / "model.csi", sorted(data.glob("*/*.pcap"))[::6]
        lines[f"predict {model}"] = "predict", file, *recordings
        lines[f"bench {model}"] = "bench", file, "--runs", 3, "--check"
    for expected in STORED.glob("v*/expected.json"):
        for model, recordings in json.loads(expected.read_text()).items():
            if model.endswith(".csi"):
                paths = [expected.parent / name for name in (model, *recordings)]
                lines[f"predict {paths[0].relative_to(STORED)}"] = "predict", *paths
    taught = STORED / "taught-v2"
    lines["follow"] = "predict", taught / "cell.csi", taught / "shift.pcap.gz", "--timeline"
    return {name: list(map(str, line)) for name, line in lines.items()}


def close_to(wanted):
    """Equal in all but floats."""
    if isinstance(wanted, dict):
        return {key: close_to(value) for key, value in wanted.items()}
    if isinstance(wanted, list):
        return list(map(close_to, wanted))
    return pytest.approx(wanted, abs=0.002) if isinstance(wanted, float) else wanted


@pytest.mark.parametrize(("name", "cpu"), PATHS)
def test_the_kernel_tests_pass(name, cpu):
    pi = installed(name)
    pi.python(cpu, "-c", REQUIREMENTS_MET)
    options = "-q", "--noconftest", "-p", "no:cacheprovider"
    tests = "tests/engine", "tests/formats/test_table_clocks.py"
    assert "skipped" not in pi.python(cpu, "-m", "pytest", *options, *tests, folder=ROOT)


@pytest.mark.parametrize(("name", "cpu"), BOARDS)
def test_a_pi_gives_the_answers_of_this_machine(name, cpu, jobs):
    program = "-m", "tests.wheels.answers", json.dumps(jobs)
    here, there = answers(jobs), json.loads(installed(name).python(cpu, *program, folder=ROOT))
    for model in MODELS:
        labels = {each["label"] for each in here[f"predict {model}"]["predictions"]}
        assert labels >= set(SMALL.labels)
        (wanted,), (found,) = (side.pop(f"bench {model}")["models"] for side in (here, there))
        assert found["isa"] == CPUS[cpu].isa
        assert wanted["scores"]
        for part, scores in wanted["scores"].items():
            for figure in ("accuracy", "agreement"):
                assert found["scores"][part][figure] == scores[figure]
    assert here["follow"]["timelines"][0]["events"]
    assert there == close_to(here)
