import json
import resource
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

from csi_edge.errors import CsiWarning, InputError
from csi_edge.history import writer
from csi_edge.history.clips import ClipFolder, clip_name, list_clips
from csi_edge.history.database import MB, HistoryDatabase
from csi_edge.history.summary import summarise_history
from csi_edge.history.writer import HistoryWriter
from csi_edge.live import Deviation, Drift, Prediction, SignalLost, SignalRestored, Unknown
from tests.history.cells import (
    MIDNIGHT,
    Keeper,
    cycles,
    keeping,
    query,
    size_on_disk,
    store,
    stored_events,
    wait_until,
)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "RETRY_S", 0.02)
    return tmp_path / "cell.db"


@contextmanager
def no_file_may_pass(size):
    """The kernel then refuses writes as a full disk does, which only root could make."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_each_kind_of_message_has_its_rows(path):
    t = MIDNIGHT
    messages = [
        *cycles(3),
        Deviation(t + 27, "slow", "A", t + 20, t + 26, 0.4, "40% slow"),
        Prediction(t + 28, "unknown", 0, "rest", {}),
        Unknown(t + 35, t + 30, t + 34, "like no class"),
        SignalLost(t + 40, ("pi",), "no packets"),
        SignalRestored(t + 70, ("pi",)),
        Drift(t + 75, ("pi: weaker",)),
        *cycles(1, t + 80),
    ]
    store(path, messages)
    assert query(path, f"SELECT start - {t}, label, cycle_s, cell_cycle_s FROM events") == [
        (0, "A", None, None),
        (10, "B", None, 10),
        (20, "A", 20, 10),
        (80, "A", None, None),  # cycles may have gone unseen
    ]
    assert query(path, "SELECT label, kind, description FROM deviations") == [
        ("A", "slow", "40% slow")
    ]
    assert query(path, "SELECT end - start, reason FROM unknowns") == [(4, "like no class")]
    assert query(path, "SELECT end - start, receivers FROM signal_losses") == [(30, '["pi"]')]
    ((notice,),) = query(path, "SELECT message FROM notices")
    assert json.loads(notice)["differences"] == ["pi: weaker"]
    assert query(path, "PRAGMA user_version") == [(2,)]
    assert [each.name for each in path.parent.iterdir()] == [path.name]


def test_an_event_that_comes_again_is_stored_and_counted_once(path):
    store(path, cycles(500))
    with pytest.warns(CsiWarning, match="500 events were left out"):
        store(path, cycles(700, labels="XY"))  # as by a model whose motions have got names
    assert stored_events(path) == summarise_history(path)["events"] == 700


def test_a_label_that_is_not_utf8_is_stored(path):
    store(path, cycles(1, labels=["caf\udce9"]))
    assert query(path, "SELECT label FROM events") == [("caf\\udce9",)]


def test_the_oldest_rows_make_room_and_their_sums_stay(path):
    messages, sizes = cycles(70_000), []
    with keeping(path, history_bytes=4 * MB) as history:
        for first in range(0, len(messages), 1000):
            history.send(messages[first : first + 1000])
            wait_until(lambda: sizes.append(size_on_disk(path)) or history.backlog < 0.1)
    assert 2 * MB < max(sizes) <= 4 * MB
    kept = [start for (start,) in query(path, "SELECT start FROM events")]
    assert 20_000 < len(kept) < 70_000 and kept == [each.start for each in messages[-len(kept) :]]
    assert summarise_history(path)["events"] == 70_000

    store(path, messages[:5])  # of an hour whose other rows are gone
    assert summarise_history(path)["events"] == 70_000


def test_a_budget_is_remembered_and_can_be_lowered(path):
    store(path, cycles(60_000), history_bytes=900 * MB)
    store(path, [])
    assert summarise_history(path)["budget_bytes"] == 900 * MB and stored_events(path) == 60_000
    before = size_on_disk(path)
    store(path, [], history_bytes=4 * MB)
    assert size_on_disk(path) <= 2 * MB < before and summarise_history(path)["events"] == 60_000


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_full_disk_is_reported_and_nothing_is_lost_once_there_is_room(path, from_the_start):
    messages = cycles(3000)
    with no_file_may_pass(0 if from_the_start else 100_000):
        history = Keeper(path, is_live=True)
        history.send(messages)
        wait_until(lambda: history.problem)
        problem, backlog = history.problem, history.backlog
    assert f"cannot write {path}" in problem and backlog == 0
    wait_until(lambda: not history.problem and not history.writer.waiting_rows)
    history.close()
    assert stored_events(path) == summarise_history(path)["events"] == 3000


def test_rows_past_the_queue_are_counted_and_the_rest_is_told_at_the_end(path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAITING_ROWS", 10)
    with pytest.warns(CsiWarning, match="10 rows were not stored"), no_file_may_pass(0):
        history = Keeper(path, is_live=True)
        history.send(cycles(25))
        history.close()
    assert history.dropped()["history rows"] == 15 + 1  # and the one of their state


def test_a_disk_that_hangs_holds_nobody_up_and_shows(path, monkeypatch):
    answers, write = threading.Event(), HistoryDatabase.write
    monkeypatch.setattr(HistoryDatabase, "write", lambda *args: answers.wait(30) and write(*args))
    monkeypatch.setattr(writer, "_STUCK_S", 0.05)
    with keeping(path) as history:
        history.send(cycles(2))
        wait_until(lambda: "does not answer" in history.problem)
        history.send(cycles(5))
        assert history.writer.read(lambda _: "read", 0.01) is None
        answers.set()
    assert stored_events(path) == 5


def test_a_reader_that_never_ends_cannot_make_the_log_outgrow_the_budget(path):
    with keeping(path, history_bytes=4 * MB) as history:
        with closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM events").fetchall()
            history.send(cycles(15_000))
            wait_until(lambda: "keeps a transaction open" in history.problem)
            assert size_on_disk(path) <= 4 * MB
        wait_until(lambda: not history.problem)
    assert stored_events(path) == 15_000


def test_a_history_that_is_deleted_begins_again(path):
    messages = cycles(5)
    with keeping(path) as history:
        history.send(messages[:2])
        wait_until(lambda: not history.backlog)
        path.unlink()
        history.send(messages[2:])
    assert stored_events(path) == 3


def test_a_second_writer_is_refused(path):
    with keeping(path), pytest.raises(InputError, match="another command is writing"):
        HistoryWriter(path, {})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("x"), "is not a history"),
        (lambda path: query(path, "CREATE TABLE events (mine)"), "not a history of csi-live"),
        (lambda path: query(store(path, []), "PRAGMA user_version = 7"), "version 7.*version 2"),
        (lambda path: path.write_bytes(b"SQLite format 3\0" * 99), "cannot keep a history there"),
    ],
)
def test_other_files_are_refused_and_left_as_they_are(path, make, cause):
    make(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        HistoryWriter(path, {})
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_clips_keep_to_their_budget_and_only_clips_are_deleted(tmp_path):
    (tmp_path / "mine.pcap.gz").write_bytes(bytes(50_000))
    names = [clip_name(MIDNIGHT + number, "slow") for number in range(8)]
    for some in (names[:5], names[5:]):  # with a restart in between
        folder = ClipFolder(tmp_path, 25_000)
        assert all(folder.add(name, bytes(8000)) for name in some)
    assert not folder.add(names[0], bytes(30_000))
    assert list(list_clips(tmp_path)) == names[-3:] and (tmp_path / "mine.pcap.gz").exists()
    ClipFolder(tmp_path, 0)
    assert len(list_clips(tmp_path)) == 3


def test_a_day_of_unknowns_writes_about_one_budget_and_leaves_room_for_a_deviation(tmp_path):
    folder, written = ClipFolder(tmp_path, 40 * 4096), 0
    for moment in range(0, 86_400, 60):
        if folder.is_allowed(MIDNIGHT + moment, is_deviation=False):
            written += folder.add(clip_name(MIDNIGHT + moment, "unknown"), bytes(4096))
        assert folder.is_allowed(MIDNIGHT + moment, is_deviation=True)
    assert 40 <= written <= 60


def test_a_clip_that_goes_while_the_folder_is_listed_is_left_out(tmp_path):
    kept, gone = clip_name(1e9, "slow"), clip_name(2e9, "slow")
    (tmp_path / kept).write_bytes(b"clip")
    (tmp_path / gone).symlink_to(tmp_path / "nothing")  # listed, and then not found
    assert list(list_clips(tmp_path)) == [kept]
