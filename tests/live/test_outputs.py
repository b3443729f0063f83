"""No output may hold up recognition, pass for healthy while it is stuck, or keep csi-live alive."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pytest

from benchmarks.live.process import LiveProcess
from csi_edge.firmware_tools import packet
from csi_edge.firmware_tools.envelope import Sealer
from csi_edge.live import Event, Prediction, SignalLost
from csi_edge.live.alarm import Alarm, NoCycleAlarm
from csi_edge.live.outputs import lines
from tests.firmware_tools.mosquitto import mosquitto  # noqa: F401
from tests.history.cells import cycles, query, stored_events, wait_until
from tests.live.shifts import LABELS, TRUE, seconds

QUICK = "--predictions", 2


@contextmanager
def running(*arguments, **streams):
    command = [sys.executable, "-m", "csi_edge", "live", *map(str, arguments)]
    # If the tests run under nohup, the command would rightly go on ignoring SIGHUP.
    hears_hangup = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=hears_hangup, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def small_pipe(full=False):
    reading, writing = os.pipe()
    size = fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    with open(reading, "rb") as reader, open(writing, "wb", 0) as writer:  # noqa: PTH123
        writer.write(b"\n" * size * full)
        yield reader, writer


def until(heard, topic, condition):
    found = []
    while not (found and found[-1][0] == topic and condition(found[-1][1])):
        found.append(heard.get(timeout=30))
    return found


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_with_stdout_and_stderr_stuck_all_else_goes_on(
    model_path,
    capture,
    mosquitto,  # noqa: F811
    tmp_path,
    stop,
):
    broker, history = mosquitto(), tmp_path / "cell.db"
    heard = broker.listen("csi-edge/#")
    options = "--stdin", *QUICK, "--mqtt", broker.url, "--history", history
    with (
        small_pipe(full=True) as (_, stuck),
        running(model_path, *options, stdin=subprocess.PIPE, stdout=stuck, stderr=stuck) as live,
    ):
        until(heard, "csi-edge/status", "online".__eq__)
        live.stdin.write(capture.read_bytes())
        live.stdin.flush()
        found = until(heard, "csi-edge/problems", lambda text: "nobody reads it" in text)
        live.send_signal(stop)
        assert live.wait(30) == 0
    found += until(heard, "csi-edge/status", "offline".__eq__)
    told = [json.loads(text)["label"] for topic, text in found if topic == "csi-edge/event"]
    assert told == [label for (label,) in query(history, "SELECT label FROM events")] == LABELS


def test_a_replay_waits_for_a_slow_pipe_and_loses_nothing(cli, model_path, capture, monkeypatch):
    expected = cli("live", model_path, "--file", capture, *QUICK).out.splitlines()
    monkeypatch.setattr(lines, "MAX_WAITING_BYTES", 2000)
    slow = "import sys, time; time.sleep(0.5); sys.stdout.write(sys.stdin.read())"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", slow], pipesize=4096, **pipes) as reader:
        monkeypatch.setattr(sys, "stdout", reader.stdin)
        assert cli("live", model_path, "--file", capture, *QUICK).status == 0
        found = reader.communicate()[0].splitlines()
    assert found[:-1] == expected[:-1] and json.loads(found[-1])["dropped"] == {}


def test_a_replay_that_waits_is_not_ok_and_still_ends(model_path, capture, mosquitto):  # noqa: F811
    broker = mosquitto()
    heard = broker.listen("csi-edge/#")
    options = "--file", *[capture] * 4, "--predictions", 15, "--mqtt", broker.url
    with small_pipe() as (reader, writer), running(model_path, *options, stdout=writer) as live:
        found = until(heard, "csi-edge/problems", lambda text: "stdout" in text)
        if [text for topic, text in found if topic == "csi-edge/signal"][-1] == "ok":
            found += until(heard, "csi-edge/signal", "lost".__eq__)
        assert 0 < sum(topic == "csi-edge/event" for topic, _ in found) < 4 * len(LABELS)
        live.terminate()
        assert live.wait(30) == 0
        writer.close()
        assert all(json.loads(line) for line in reader)  # no half line


def test_a_reader_that_leaves_ends_the_command(model_path, capture, tmp_path):
    options = "--file", capture, "--speed", 5, "--history", tmp_path / "cell.db"
    with running(model_path, *options, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as live:
        live.stdout.readline()
        live.stdout.close()
        assert (live.wait(30), live.stderr.read()) == (141, b"")


def test_live_predictions_are_dropped_before_events(monkeypatch):
    monkeypatch.setattr(lines, "MAX_WAITING_BYTES", 20_000)
    with small_pipe() as (reader, writer):
        with open(writer.fileno(), "w", closefd=False) as stream:
            monkeypatch.setattr(sys, "stdout", stream)
            output = lines.JsonLines(predictions=True, is_replay=False, on_failure=pytest.fail)
        for event in cycles(40):
            output.send([Prediction(event.time, "A", 1, "done", {})] * 10 + [event])
        dropped = output.dropped()["lines of stdout"]
        assert output.problem and dropped > 200
        found = [json.loads(reader.readline())["type"] for _ in range(440 - dropped)]
        assert found.count("event") == 40
        wait_until(lambda: not output.backlog)
        output.send([])
        assert not output.problem
        output.close()


def test_what_a_killed_process_has_told_is_in_its_history(model_path, packets, tmp_path):
    history, sealer = tmp_path / "cell.db", Sealer()
    with LiveProcess(model_path, *QUICK, "--history", history, "--timeout", 60) as live:
        live.send(sealer.seal(p, recorded=True) for p in packets if seconds(p) < TRUE[1].end + 3)
        wait_until(lambda: len(live.messages("event")) == stored_events(history) == 2)
    columns = "time", "label", "start", "end", "confidence"
    assert query(history, f"SELECT {', '.join(columns)} FROM events") == [
        tuple(each[name] for name in columns) for each in live.messages("event")
    ]
    # The recording is old, so after a restart no cycle has come for a long time.
    with LiveProcess(model_path, "--history", history, "--alarm", 3600) as again:
        wait_until(lambda: again.messages("alarm"))
    assert again.messages("alarm")[0]["last_event"] == live.messages("event")[1]["end"]


def rest(first, last):
    return [Prediction(moment, "unknown", 0, "rest", {}) for moment in range(first, last)]


def test_the_alarm_of_a_replay_goes_by_the_packets():
    messages = [*rest(0, 20), Event(20, "A", 15, 19, 1), *rest(21, 70), Event(70, "A", 65, 69, 1)]
    found = NoCycleAlarm(30).follow(messages, is_live=False)
    assert [m for m in found if isinstance(m, Alarm)] == [
        Alarm(50, True, 30, 19),
        Alarm(70, False, 30, 19),
    ]


def test_a_live_alarm_needs_no_packets_and_ignores_a_clock_that_is_set(monkeypatch):
    now, alarm = [0], NoCycleAlarm(30)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    jump = [*rest(0, 5), SignalLost(5, (), "the clock jumped"), *rest(9000, 9005)]
    assert alarm.follow(jump, is_live=True) == jump
    now[0] = 31
    assert [each.active for each in alarm.follow([], is_live=True)] == [True]
    assert alarm.follow([], is_live=True) == []


def test_a_file_on_stdin_is_a_replay_too(model_path, capture):
    small = "from csi_edge.live.outputs import lines; lines.MAX_WAITING_BYTES = 2000"
    script = f"{small}; from csi_edge.cli.commands import live; live()"
    command = [sys.executable, "-c", script, model_path, "--stdin", "--predictions", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pipesize": 4096}
    with capture.open("rb") as file, subprocess.Popen(command, stdin=file, **pipes) as live:
        next(line for line in live.stderr if b"nobody reads it" in line)
        found = [json.loads(line) for line in live.stdout]
    assert len(found) > 150 and found[-1]["dropped"] == {}


def test_a_clock_that_was_wrong_at_the_start_is_put_right(cli, model_path, capture, monkeypatch):
    monkeypatch.setattr(packet, "WALL_AT_BOOT_NS", packet.WALL_AT_BOOT_NS - 8 * 3600 * 10**9)
    assert cli("live", model_path, "--file", capture, *QUICK).status == 0
    assert packet.now_ns() / 1e9 == pytest.approx(time.time(), abs=60, rel=0)
