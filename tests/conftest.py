import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from csi_edge.cli.commands import COMMANDS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "program" in item.fixturenames:
            item.add_marker(pytest.mark.programs)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("train", data, "-o", run)`."""

    def run(verb, *arguments):
        capsys.readouterr()
        try:
            status = COMMANDS[verb]([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def program():
    """The only way to an outside program: `program("tcpdump")` is its path, or skips the test."""

    def find(name):
        # Debian leaves sbin out of an ordinary user's PATH.
        beside = (str(Path(folder).parent / "sbin") for folder in os.get_exec_path())
        folders = os.pathsep.join([*os.get_exec_path(), *beside])
        return shutil.which(name, path=folders) or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("CSI_EDGE_DATA")):
        pytest.skip("CSI_EDGE_DATA does not name a folder of real recordings")
    return Path(folder)
