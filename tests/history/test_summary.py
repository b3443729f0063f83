import csv
import random
import shutil

import pytest

from csi_edge.history.overview import overview
from csi_edge.history.reading import reading
from csi_edge.live import Deviation, SignalLost, SignalRestored, Unknown
from tests.history.cells import MIDNIGHT, cycles, keeping, query, store, summary, table, wait_until

HOUR, DAY = 3600, 86_400


@pytest.fixture
def path(tmp_path):
    """An hour at 10 s, half an hour of no signal, and on the next day an hour at 12 s."""
    t = MIDNIGHT + 6 * HOUR
    messages = [
        *cycles(360, t),
        Deviation(t + 17, "slow", "B", t + 10, t + 16, 0.3, "30% slow"),
        Deviation(t + 3610, "aborted", "A", t + 3605, t + 3608, 0.3, "aborted at 30%"),
        Unknown(t + 3700, t + 3690, t + 3699, "like no class"),
        SignalLost(t + 2 * HOUR - 600, ("pi",), "no packets"),
        SignalRestored(t + 2 * HOUR + 1200, ("pi",)),
        *cycles(300, t + DAY, period=12, duration=8),
    ]
    return store(tmp_path / "cell.db", messages)


def test_totals_and_hours(cli, path):
    found = summary(cli, path)
    assert (found["kind"], found["events"], found["unknowns"]) == ("history", 660, 1)
    assert found["deviations"] == {"slow": 1, "aborted": 1}
    assert found["moving_s"] == 360 * 6 + 3 + 300 * 8
    assert found["cycle"] == {"median": 10, "min": 10, "max": 12}
    assert [
        (each["label"], each["events"], each["cycle"]["median"]) for each in found["labels"]
    ] == [
        ("A", 330, 20),
        ("B", 330, 20),
    ]
    assert [
        (p["start"], p["events"], p["signal_losses"], p["lost_s"])
        for p in found["periods"]
        if p["events"] or p["lost_s"]
    ] == [
        ("2026-03-02T06:00+00:00", 360, 0, 0),
        ("2026-03-02T07:00+00:00", 0, 1, 600),
        ("2026-03-02T08:00+00:00", 0, 0, 1200),
        ("2026-03-03T06:00+00:00", 300, 0, 0),
    ]
    text = cli("info", path, "--by", "day").out.splitlines()
    assert text[-1].split()[:6] == ["2026-03-03", "300", "300", "12.0", "1", "0:59:56"]
    assert summary(cli, path, "--since", "2026-03-03")["events"] == 300


def test_a_break_does_not_move_the_cycle_time(cli, tmp_path):
    path = store(tmp_path / "cell.db", cycles(50) + cycles(50, MIDNIGHT + 2000))
    assert summary(cli, path)["cycle"] == {"median": 10, "min": 10, "max": 1510}


def test_hours_and_days_are_local(cli, tmp_path, zone):
    zone("IST-5:30")
    path = store(tmp_path / "india.db", cycles(360, MIDNIGHT + 18 * HOUR))
    days = summary(cli, path, "--by", "day")["periods"]
    assert [(day["start"], day["events"]) for day in days] == [
        ("2026-03-02", 180),
        ("2026-03-03", 180),
    ]

    zone("CET-1CEST,M3.5.0,M10.5.0/3")  # summer time ends on 25 October 2026
    path = store(tmp_path / "europe.db", cycles(720, MIDNIGHT + 237 * DAY))
    hours = [hour["start"][11:] for hour in summary(cli, path)["periods"]]
    assert hours == ["02:00+02:00", "02:00+01:00"]


def test_a_history_is_read_while_it_is_written_and_after_a_power_cut(cli, tmp_path):
    (tmp_path / "pi").mkdir()
    with keeping(tmp_path / "pi/cell.db") as history:
        history.send(cycles(400))
        wait_until(lambda: not history.backlog)
        assert summary(cli, tmp_path / "pi/cell.db")["events"] == 400
        shutil.copytree(tmp_path / "pi", tmp_path / "cut")
    assert summary(cli, tmp_path / "cut/cell.db")["events"] == 400
    assert summary(cli, store(tmp_path / "cut/cell.db", cycles(401)))["events"] == 401


def test_an_empty_history(cli, tmp_path):
    path = store(tmp_path / "a b?#%.db", [])
    assert summary(cli, path)["periods"] == table(cli, path) == []
    assert cli("info", path).status == 0


def test_csv_by_hour_and_by_event(cli, path):
    first = [row for row in table(cli, path) if row["hour"] == "2026-03-02T06:00+00:00"]
    assert [(row["label"], row["events"], row["cycle_median_s"], row["slow"]) for row in first] == [
        ("", "360", "10.0", "1"),
        ("A", "180", "20.0", "0"),
        ("B", "180", "20.0", "1"),
    ]
    rows = table(cli, path, "--by", "event")
    assert len(rows) == 660 + 4 and rows == sorted(rows, key=lambda row: row["start"])
    assert [row["detail"] for row in rows if row["type"] == "deviation"][-1] == "aborted at 30%"


def test_labels_stay_text(cli, tmp_path):
    labels = ["=1+1", " @SUM(A1)", "-2", 'a,"b"\nc', "007", "größe\x1b[2J"]
    path, target = store(tmp_path / "cell.db", cycles(6, labels=labels)), tmp_path / "cell.csv"
    assert cli("info", path, "--by", "event", "--csv", target).status == 0
    with target.open(encoding="utf-8-sig", newline="") as file:
        found = [row[2] for row in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)]
    assert found[1:] == ["'=1+1", "' @SUM(A1)", "'-2", *labels[3:]]
    assert "\x1b" not in cli("info", path).out
    assert "--overwrite" in cli("info", path, "--csv", target).err
    assert cli("info", path, "--csv", path, "--overwrite").status == 2


def test_what_cannot_be_read_gets_one_line(cli, path, tmp_path):
    (text := tmp_path / "notes.txt").write_text("1,2\n")
    query(foreign := tmp_path / "foreign.db", "CREATE TABLE events (mine)")
    query(shutil.copy(path, newer := tmp_path / "newer.db"), "PRAGMA user_version = 3")
    query(shutil.copy(path, edited := tmp_path / "edited.db"), "UPDATE hours SET events = 'x'")
    cases = {
        (foreign,): "not a history",
        (newer,): "version 3",
        (edited,): "cannot be read",
        (text, "--by", "day"): "is not a history",
        (path, path, "--csv"): "one history",
        (path, "--by", "event"): "--csv",
        (path, "--since", "3/4/2026"): "YEAR-MONTH-DAY",
    }
    for arguments, cause in cases.items():
        outcome = cli("info", *arguments)
        assert outcome.status == 2 and cause in outcome.err and outcome.err.count("\n") == 1


def test_damage_gives_a_summary_or_one_line(cli, path, tmp_path):
    content, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(content[: rng.choice([len(content), rng.randrange(16, len(content))])])
        for _ in range(200):
            damaged[rng.randrange(15, len(damaged))] = rng.randrange(256)
        (tmp_path / "damaged.db").write_bytes(damaged)
        outcome = cli("info", tmp_path / "damaged.db", *rng.choice([(), ("--json",), ("--csv",)]))
        assert outcome.status in (0, 2)
        refused += outcome.status == 2
    assert refused


def test_the_pages_overview(path):
    with reading(path) as database:
        found = overview(database, MIDNIGHT + DAY + 7 * HOUR, "", "shift")
        week = overview(database, MIDNIGHT + DAY + 7 * HOUR, "B", "week")["trend"]
    assert (found["cell"]["events"], found["cell"]["total"]) == (300, 660)
    assert [(each["label"], each["total"]) for each in found["labels"]] == [("A", 330), ("B", 330)]
    assert [seconds for _, seconds, _ in found["trend"]] == [12] * 299
    assert found["trend"][-1][0] == found["events"][1]["start"]  # the last has no cycle time yet
    assert [each["table"] for each in found["findings"]][:2] == ["signal_losses", "unknowns"]
    assert week == [(MIDNIGHT + 6 * HOUR, 6, True), (MIDNIGHT + DAY + 6 * HOUR, 8, False)]
