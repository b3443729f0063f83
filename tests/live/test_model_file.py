"""A model file that is replaced while csi-live runs."""

import shutil
from dataclasses import replace

import pytest

import csi_edge
from benchmarks.live.process import LiveProcess
from csi_edge.cli.commands import COMMANDS
from csi_edge.datasets.simulator import Shift, write_shift
from csi_edge.events.messages import ModelChanged
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.firmware_tools.sources import FileSource
from csi_edge.live import Event, Part, Recognizer, Unknown, session
from csi_edge.live.cell import StateChanged
from csi_edge.live.outputs.base import Output
from tests.history.cells import summary, wait_until
from tests.live.shifts import SETUP, of_type, packets_of, seconds

WORK = Shift(SETUP, 100, seed=6)
TRUE = WORK.timed_events()


@pytest.fixture(scope="module")
def renamed(taught, tmp_path_factory):
    path = tmp_path_factory.mktemp("renamed") / "cell.csi"
    assert COMMANDS["teach"](["--from", str(taught), "-o", str(path), "--names", "x,y,z"]) == 0
    return path


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_shift(tmp_path_factory.mktemp("work"), WORK)


class Collected(Output):
    name = "test"

    def __init__(self):
        self.messages = []

    def send(self, messages):
        self.messages += messages


class ReplacedAt:
    """In place of the watch on a file, so that the packets' clock decides when."""

    problem = ""

    def __init__(self, running, moment, recognizer):
        self._running, self._moment, self._recognizer = running, moment, recognizer

    def check(self):
        if self._running.now() < self._moment:
            return None
        found, self._recognizer = self._recognizer, None
        return found


def play(monkeypatch, capture, old, new, moment):
    monkeypatch.setattr(session, "_POLL_S", 0)
    monkeypatch.setattr(session, "_WATCH_S", 0)
    monkeypatch.setattr("csi_edge.firmware_tools.sources.files.MAX_BATCH", 16)
    old, new = (Recognizer(csi_edge.load(each), None, None, False, 0, True) for each in (old, new))
    with FileSource([capture]) as source:
        running = session.Session(old, source)
        running.model_file = ReplacedAt(running, moment, new)
        running.outputs.append(output := Collected())
        running.run(0)
    return output.messages


@pytest.mark.parametrize("second", range(20, 36, 2))
def test_no_cycle_is_lost_or_counted_twice(monkeypatch, capture, taught, renamed, second):
    found = play(monkeypatch, capture, taught, renamed, WORK.start_time + second)
    events, (changed,) = of_type(found, Event), of_type(found, ModelChanged)
    assert [each.start for each in events] == pytest.approx([e[1] for e in TRUE], abs=1, rel=0)
    assert len(of_type(found, Part)) == len(TRUE) and not of_type(found, Unknown)
    is_new = [each.label in "xyz" for each in events]
    assert is_new == [found.index(each) > found.index(changed) for each in events]
    assert all(new for e, new in zip(events, is_new, strict=True) if e.start > changed.time)
    assert changed.time < WORK.start_time + second + 20
    assert [each.state for each in of_type(found, StateChanged)][:2] == [None, "running"]
    assert found[-1].packets == 2 * WORK.frames


def test_a_network_takes_over_from_a_taught_model(monkeypatch, capture, taught, model_path):
    found = play(monkeypatch, capture, taught, model_path, WORK.start_time + 30)
    assert len(of_type(found, Event)) == len(TRUE)
    assert of_type(found, Event)[-1].label == TRUE[-1][0]


def test_a_model_that_does_not_fit_the_signal_never_takes_over(monkeypatch, taught, tmp_path):
    other = write_shift(tmp_path / "other", Shift(replace(SETUP, bandwidth_mhz=20), 400, seed=1))
    assert COMMANDS["teach"]([str(other), "-o", str(tmp_path / "other.csi")]) == 0
    capture = write_shift(tmp_path / "work", WORK)
    with pytest.warns(csi_edge.CsiWarning, match="the old model stays in use.*subcarriers"):
        found = play(monkeypatch, capture, taught, tmp_path / "other.csi", 0)
    assert len(of_type(found, Event)) == len(TRUE) and not of_type(found, ModelChanged)


def test_a_damaged_file_is_reported_and_the_next_one_taken_up(cli, taught, renamed, tmp_path):
    path, sealer = shutil.copy(taught, tmp_path / "cell.csi"), Sealer()
    options = "--events-only", "--status", 0.2, "--timeout", 60, "--history", tmp_path / "cell.db"

    def problem():
        return [each["problems"].get("model") for each in live.messages("status")][-1:]

    def send(since, until):
        chosen = (each for each in packets_of(WORK) if since <= seconds(each) < until)
        live.send(sealer.seal(each, recorded=True) for each in chosen)

    with LiveProcess(path, *options) as live:
        path.write_bytes(renamed.read_bytes()[:1000])
        wait_until(lambda: any(problem()))
        assert "does not load" in problem()[0]
        send(0, middle := TRUE[1][2] + 2)
        shutil.copy(renamed, path)
        next(line for line in live.process.stderr if b"takes over" in line)
        send(middle, 2e9)
        assert not live.stop()["problems"]
    is_new = [each["label"] in "xyz" for each in live.messages("event")]
    assert len(is_new) == len(TRUE) and is_new == sorted(is_new) and 2 <= is_new.index(True) <= 3
    assert summary(cli, tmp_path / "cell.db")["parts"] == len(TRUE)
