"""The tutorials, run from their own text.

Stand-ins take the place of the hardware and of the reader's addresses. Options that a test appends
shorten a job, and override those of the page.
"""

import json
import re
import shlex
import socket
import subprocess
import sys
from collections import Counter
from itertools import chain, islice, repeat
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest

from csi_edge.datasets.simulator import Setup, Shift, write_shift
from csi_edge.firmware_tools.pi.system import ROOT_VARIABLE
from csi_edge.firmware_tools.pi.units import STATE_FOLDER
from csi_edge.firmware_tools.recording import recorder
from tests.firmware_tools.conftest import StandInPi
from tests.firmware_tools.esp32 import StandInBoard, channel, rows
from tests.pages import ROOT, commands

pytestmark = pytest.mark.filterwarnings("ignore::csi_edge.errors.CsiWarning")

FREE_PORT = "--web", "127.0.0.1:0"
MOTIONS = {"pick": "slow", "place": "fast"}  # the stand-in board's


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(ROOT_VARIABLE, str(tmp_path / "pi"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def run(cli):
    """Returns what a command printed, once it has succeeded."""

    def succeed(*words):
        outcome = cli(*words)
        assert outcome.status == 0, outcome
        return outcome.out

    return succeed


def replaced(words, old, new):
    assert any(str(old) in word for word in words)
    return [word.replace(str(old), str(new)) for word in words]


def service(pi, verb):
    """What systemd would start."""
    unit = (pi.root / f"etc/systemd/system/csi-{verb}.service").read_text()
    return shlex.split(re.search("^ExecStart=.* -m csi_edge (.*)", unit, re.MULTILINE)[1])


def test_a_pi_monitors_a_cell(run, tmp_path):
    page = commands(ROOT / "docs/tutorial-pi.md")
    setup, traffic, doctor, place, record, teach, name, monitor, summarise = page
    pi = StandInPi(tmp_path / "pi")
    cell = Setup("motions", receivers=1, classes=("Arc", "SLFW", "Triangle"))
    shifts = Shift(cell, 300, seed=1), Shift(cell, 120, 2, faults=0.3, fault_kinds=("stalled",))
    monday, tuesday = (("--file", write_shift(f"radio{s.seed}", s)) for s in shifts)

    run(*setup)
    assert pi.state("collect") == "01"
    with socket.socket(type=socket.SOCK_DGRAM) as device:
        device.bind(("127.0.0.1", 0))
        device.settimeout(60)
        run(*replaced(traffic, "192.0.2.7:9", "{}:{}".format(*device.getsockname())))
        run(*service(pi, "traffic"), "--seconds", 0.1)
        assert device.recv(2000)
    assert re.search("^ok +traffic .* 30 Hz", run(*doctor, *tuesday), re.MULTILINE)
    run(*place, *tuesday, *FREE_PORT)

    run(*record, *monday)
    assert "3 motions" in run(*teach)
    run(*name)
    in_order = dict.fromkeys(event.label for event in shifts[0].events())
    names = dict(zip(in_order, name[-1].split(","), strict=True))

    run(*monitor)
    printed = run(*replaced(service(pi, "live"), STATE_FOLDER, tmp_path), *tuesday, *FREE_PORT)
    messages = [json.loads(line) for line in printed.splitlines()]
    cycles = [(names[event.label], fault) for event, fault in shifts[1].cycles()]
    faulty = [(label, fault.kind) for label, fault in cycles if fault]
    assert [m["label"] for m in messages if m["type"] == "event"] == [c[0] for c in cycles]
    assert [(m["label"], m["kind"]) for m in messages if m["type"] == "deviation"] == faulty != []
    summary = run(*replaced(summarise, STATE_FOLDER, tmp_path))
    for label, count in Counter(label for label, _ in cycles).items():
        assert re.search(rf"^{label} +{count} ", summary, re.MULTILINE)


class Arm:
    """A simulated arm beside a stand-in board. Time passes only as the board prints its rows."""

    RATE_HZ = 50

    def __init__(self, board):
        self.board, self.sent = board, 0
        self._take, self._script = None, self.perform("idle")

    def perform(self, label):
        """A second of rest, two of the motion, and rest from then on."""
        second = self.RATE_HZ
        return chain(repeat(None, second), repeat(MOTIONS.get(label), 2 * second), repeat(None))

    def play(self, motions):
        for motion in motions:
            csi = channel(1, self.sent, motion, self.RATE_HZ)
            self.board.write(*rows(csi, self.sent, self.RATE_HZ))
            self.sent += 1

    def recorder_clock(self):
        """Plays a little of the take that is open, so takes are whole however slow the machine."""
        take = next(Path("data/.unfinished").glob("*.pcap"), None)
        if take != self._take:
            self._take, self._script = take, self.perform(take and take.name.split("_")[0])
        self.play(islice(self._script, 3))
        return self.sent / self.RATE_HZ


def test_two_esp32_boards_recognise_motions(run, tmp_path, monkeypatch, request):
    doctor, record, train, export, live = commands(ROOT / "docs/tutorial-esp32.md")
    board = StandInBoard(tmp_path / "ttyUSB0")
    request.addfinalizer(board.unplug)
    doctor, record, live = (replaced(c, "/dev/ttyUSB0", board.path) for c in (doctor, record, live))

    with board.printing(rows(channel(2000), rate_hz=Arm.RATE_HZ), pause_s=0.02):
        checks = run(*doctor, "--seconds", 1)
    assert re.findall("^(ok|warning|failed) ", checks, re.MULTILINE) == ["ok"] * 3

    arm = Arm(board)
    monkeypatch.setattr(recorder, "time", SimpleNamespace(monotonic=arm.recorder_clock))
    run(*record, "--takes", 6, "--seconds", 4, "--pause", 0.2)
    run(*train, "--epochs", 30, "--threads", 1)
    run(*export)

    command = [sys.executable, "-m", "csi_edge", *live, *FREE_PORT, "--timeout", "60"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            address = process.stderr.readline().removeprefix("serving ").strip()
            assert b"<html" in build_opener(ProxyHandler({})).open(address, timeout=60).read()
            for label in ("idle", "place", "pick"):
                arm.play(islice(arm.perform(label), 8 * Arm.RATE_HZ))
        finally:
            process.terminate()
        messages = [json.loads(line) for line in process.stdout]
    assert [m["label"] for m in messages if m["type"] == "event"] == ["place", "pick"]


def test_the_notebook_compares_networks():
    names = {"__name__": "notebook"}
    for cell in json.loads((ROOT / "examples/compare_networks.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    report = names["report"]
    assert report.results[2].accuracy > 2 * report.chance
    assert "share their speed" in report._repr_html_()
    assert names["export"].passed
