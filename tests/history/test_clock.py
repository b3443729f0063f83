"""A clock that is set while a history is being kept."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from csi_edge.firmware_tools import packet
from csi_edge.history.writer import Clip
from csi_edge.live import Deviation, Drift, SignalLost, SignalRestored, Unknown, states, wall_clock
from tests.history.cells import MIDNIGHT, Keeper, cycles, query, store, wait_until

DAY = 86_400
TABLES = "events", "deviations", "unknowns", "signal_losses", "notices", "hours"


class Pi:
    """It boots at MIDNIGHT by its own clock, and time passes as messages come."""

    def __init__(self, monkeypatch):
        self.uptime = self.slept = 0.0
        self.is_synchronised = False
        steady = SimpleNamespace(
            monotonic=lambda: self.uptime, time=lambda: packet.WALL_AT_BOOT_NS / 10**9 + self.uptime
        )
        monkeypatch.setattr(wall_clock, "time", steady)
        monkeypatch.setattr(states, "time", steady)
        monkeypatch.setattr(wall_clock, "is_synchronised", lambda: self.is_synchronised)
        monkeypatch.setattr(wall_clock, "_slept_s", lambda: self.slept)
        monkeypatch.setattr(packet, "follow_wall_clock", lambda: None)
        monkeypatch.setattr(packet, "WALL_AT_BOOT_NS", int(MIDNIGHT) * 10**9)

    @contextmanager
    def running(self, path):
        with Keeper(path, is_live=True) as self.history:
            yield self.history
            self.history.writer.close(30)

    def tell(self, messages):
        for each in messages:
            self.uptime = each.time - packet.WALL_AT_BOOT_NS / 10**9
            self.history.send([each])

    def step(self, seconds, by_server=False):
        packet.WALL_AT_BOOT_NS += seconds * 10**9
        self.is_synchronised = by_server
        self.history.send([])
        self.history.watch(None)


@pytest.fixture
def pi(monkeypatch):
    return Pi(monkeypatch)


def morning(t):
    """Over two hours, and more rows than one commit takes."""
    return [
        *cycles(800, t + 10),
        Deviation(t + 8007, "slow", "B", t + 8000, t + 8006, 0.4, "40% slow"),
        Unknown(t + 8015, t + 8010, t + 8014, "like no class"),
        Drift(t + 8016, ("pi: weaker",)),
    ]


def content(path):
    states = query(path, "SELECT start, end, state FROM states WHERE start < end ORDER BY 1, 2")
    return {table: query(path, f"SELECT * FROM {table}") for table in TABLES} | {"states": states}


@pytest.mark.parametrize("by_server", [False, True])
@pytest.mark.parametrize("step", [3 * DAY + 1234, -DAY, 20, -20])
def test_the_history_is_as_if_the_clock_had_been_right(pi, tmp_path, step, by_server):
    """An earlier run's rows lie among this one's, as after a power cut."""
    path, right = tmp_path / "cell.db", MIDNIGHT + step
    earlier = cycles(100, MIDNIGHT - 195.0, duration=3.0)
    later = [SignalRestored(right + 8021, ()), *cycles(2, right + 8030)]
    with pi.running(store(path, earlier)) as history:
        pi.tell(morning(MIDNIGHT))
        wait_until(lambda: not history.writer.waiting_rows)
        pi.uptime = 8020
        pi.step(step, by_server)
        history.send([SignalLost(MIDNIGHT + 8020, (), "the clock jumped")])
        pi.tell(later)
    pi.is_synchronised = True
    with pi.running(wanted := store(tmp_path / "wanted.db", earlier)):
        pi.tell([*morning(right), SignalLost(right + 8020, (), "the clock jumped"), *later])
    assert content(path) == content(wanted)


def test_pictures_follow_their_rows_even_if_they_are_stored_after_the_step(pi, tmp_path):
    path, starts = tmp_path / "cell.db", (MIDNIGHT + 10, MIDNIGHT + 20)
    before, after = (Clip(start, "unknown", None, list, lambda: b"drawn") for start in starts)
    with pi.running(path) as history:
        pi.tell(Unknown(start + 5, start, start + 4, "like no class") for start in starts)
        history.writer.add_clip(before)
        wait_until(lambda: not history.backlog)
        pi.step(DAY)
        history.writer.add_clip(after)
    assert query(path, "SELECT start FROM pictures") == [(start + DAY,) for start in starts]


@pytest.mark.parametrize("reason", ["synchronised", "slept", "replayed"])
def test_times_that_were_right_stay(pi, tmp_path, reason):
    pi.is_synchronised = reason == "synchronised"
    messages = cycles(3, MIDNIGHT - DAY * (reason == "replayed"))
    with pi.running(tmp_path / "cell.db") as history:
        history.send(messages)
        pi.slept = 3600 * (reason == "slept")
        pi.step(3600)
    assert content(tmp_path / "cell.db") == content(store(tmp_path / "wanted.db", messages))


def test_only_steps_up_to_the_first_synchronisation_move_rows(pi, tmp_path):
    with pi.running(tmp_path / "cell.db"):
        pi.tell(cycles(1))
        pi.step(DAY)
        pi.step(-3600, by_server=True)
        pi.step(500)
    assert query(tmp_path / "cell.db", "SELECT start FROM events") == [(MIDNIGHT + DAY - 3600,)]


def test_an_outage_goes_on_while_the_clock_is_set(pi, tmp_path):
    """As on a Pi that boots while the transmitter is off."""
    with pi.running(path := tmp_path / "cell.db") as history:
        pi.tell([SignalLost(MIDNIGHT + 10, (), "no packets")])
        for pi.uptime in range(11, 311):
            pi.step(DAY) if pi.uptime == 100 else history.send([])
        assert history.cell.states.now == MIDNIGHT + DAY + 310
        history.send([SignalRestored(MIDNIGHT + DAY + 310, ())])
    assert query(path, "SELECT min(start), sum(end - start) FROM states") == [
        (MIDNIGHT + DAY + 10, 300)
    ]
    assert query(path, "SELECT start, end - start FROM signal_losses") == [
        (MIDNIGHT + DAY + 10, 300)
    ]
