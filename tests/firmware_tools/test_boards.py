import itertools
import json
import os
import queue
import subprocess
import sys
import termios
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import csi_edge
from csi_edge import CsiWarning, InputError
from csi_edge.firmware_tools import packet
from csi_edge.firmware_tools.packet import SECOND, now_ns
from csi_edge.firmware_tools.recording.folder import GrowingPcap
from csi_edge.firmware_tools.recording.recorder import Recorder
from csi_edge.firmware_tools.sources import PipeSource, SerialSource, UdpSource, boards
from csi_edge.firmware_tools.sources.board_output import BoardClock, BoardOutput
from csi_edge.firmware_tools.sources.boards import PortName
from csi_edge.formats.nexmon import PacketDecoder
from tests.firmware_tools.esp32 import BOOT, SENDER, StandInBoard, channel, rows
from tests.firmware_tools.traffic import LOOPBACK, collect

CSI = channel(40)


@pytest.fixture
def plug(tmp_path):
    made = []

    def plug_in():
        made.append(StandInBoard(tmp_path / f"ttyUSB{len(made)}"))
        return made[-1]

    yield plug_in
    for board in made:
        board.unplug()


def streams(packets):
    decoder = PacketDecoder()
    for receiver, time_ns, payload in packets:
        assert decoder.add_payload(payload, time_ns, receiver)
    return decoder.take().streams


def hear(source, board, lines, count=None):
    with board.printing([b"".join(lines)], 0):
        return collect(source, count or len(lines))


def endless(motion=None, rate_hz=100):
    for first in itertools.count(0, 100):
        yield from rows(channel(100, first, motion, rate_hz), first, rate_hz)


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("/dev/ttyUSB0", ("/dev/ttyUSB0", 921_600)),
        ("/dev/ttyUSB0:115200", ("/dev/ttyUSB0", 115_200)),
        ("by-path/usb-0:1.3:1.0-port0", ("by-path/usb-0:1.3:1.0-port0", 921_600)),
        ("by-path/usb-0:1:1.0:2000000", ("by-path/usb-0:1:1.0", 2_000_000)),
    ],
)
def test_port_names(text, parsed):
    assert PortName.parse(text) == parsed


def test_a_port_that_cannot_be_used_is_one_line_with_the_cause(cli, plug, tmp_path):
    port, taken = plug().path, plug().path
    (tmp_path / "log.csv").touch()
    cases = {
        "no such serial port": [tmp_path / "ttyUSB9"],
        "baud rate is a number": [f"{port}:fast"],
        "such as 115200": [f"{port}:0"],
        "--file": [tmp_path / "log.csv"],
        "named twice": [port, port.resolve()],
        "another program": [port, taken],
    }
    with SerialSource([str(taken)]):
        for cause, ports in cases.items():
            outcome = cli("record", tmp_path / "a.pcap", *(f"--serial={name}" for name in ports))
            assert (outcome.status, outcome.err.count("\n"), cause in outcome.err) == (2, 1, True)


def test_two_boards_give_their_samples_and_intervals_on_our_clock(plug):
    first, second = plug(), plug()
    before = now_ns()
    with SerialSource([str(first.path), f"{second.path}:115200"]) as source:
        found = hear(source, second, rows(CSI[::-1], first=214_670, chip="c6"))  # prints negatives
        found += hear(source, first, [BOOT, *rows(CSI)], 40)
    one, two = streams(found)
    assert [(s.receiver, s.transmitter, s.chip) for s in (one, two)] == [
        (f"10.10.10.{n}", SENDER, "esp32") for n in (1, 2)
    ]
    np.testing.assert_array_equal(one.csi, CSI)
    np.testing.assert_array_equal(two.csi, CSI[::-1])
    for stream in (one, two):
        assert np.diff(stream.time_ns) == pytest.approx(10**7, rel=0.05)
        assert before - SECOND < stream.time_ns[0] < now_ns()
    assert (source.dropped, source.take_interrupted()) == ({}, [])


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_a_board_follows_our_clock_when_that_is_set(plug, monkeypatch, step_s):
    board = plug()
    with SerialSource([str(board.path)]) as source:
        hear(source, board, rows(CSI))
        monkeypatch.setattr(packet, "WALL_AT_BOOT_NS", packet.WALL_AT_BOOT_NS + step_s * SECOND)
        newest = hear(source, board, rows(CSI, first=40))[-1]
    assert abs(newest.time_ns - now_ns()) < 60 * SECOND


def test_the_last_rows_of_an_unplugged_board_come_before_the_news(plug, monkeypatch):
    with SerialSource([str(plug().path)]) as source:
        (board,), waiting = source.boards, [b"".join(rows(CSI))]

        def read(_):
            if not waiting:
                raise OSError("device disconnected")
            return waiting.pop()

        monkeypatch.setattr(board.port, "read", read)
        assert (len(board.read()), source.take_interrupted()) == (40, [])
        with pytest.warns(CsiWarning, match="unplugged"):
            assert (board.read(), source.take_interrupted()) == ([], ["10.10.10.1"])


def test_torn_rows_are_counted_but_not_the_one_under_way_at_the_start(plug):
    board, lines = plug(), rows(CSI)
    lines[0] = lines[0][150:]
    lines[5] = lines[5][:200]  # runs into the next
    lines[9] = lines[9][:120] + lines[9][190:]
    lines[20] = lines[20][:99] + b"W (5106) wifi: queue full\r\n" + b"\r\n"
    with SerialSource([str(board.path)]) as source:
        (stream,) = streams(hear(source, board, lines, 36))
    np.testing.assert_array_equal(stream.csi, np.delete(CSI, [0, 5, 9, 20], axis=0))
    assert source.dropped == {"torn rows": 3}


@pytest.mark.parametrize("unplugged", [False, True])
def test_a_board_that_restarts_is_an_interruption_and_its_take_is_bad(plug, tmp_path, unplugged):
    board, other = plug(), plug()
    with SerialSource([str(board.path), str(other.path)]) as source:
        recorder = Recorder(source, lambda links: None)
        recorder.start(GrowingPcap(tmp_path / "take.pcap"))
        before = hear(source, board, rows(CSI, first=9000))
        if unplugged:
            board.unplug()
            with pytest.warns(CsiWarning, match="unplugged"):
                assert len(hear(source, other, rows(CSI))) == 40
            board.plug_in()
            with pytest.warns(CsiWarning, match="plugged in again"):
                while not source.boards[0].port:
                    source.read(0.01)
        after = hear(source, board, [BOOT, *rows(CSI)], 40)
        recorder.poll()
    (stream,) = streams(before + after)
    assert (len(stream), np.diff(stream.time_ns).min() > 0) == (80, True)
    assert recorder.stop().problems == ["10.10.10.1: unplugged or rebooted"]


@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
def test_boards_that_return_under_each_others_number_keep_their_identity(
    plug, tmp_path, monkeypatch
):
    monkeypatch.setattr(boards, "BY_SOCKET", tmp_path)
    left, right = plug(), plug()
    with SerialSource([str(board.path.resolve()) for board in (left, right)]) as source:
        left.unplug(), right.unplug()
        while any(board.port for board in source.boards):
            source.read(0.01)
        right.plug_in(), left.plug_in()
        while not all(board.port for board in source.boards):
            source.read(0.01)
        assert {packet.receiver for packet in hear(source, left, rows(CSI))} == {"10.10.10.1"}


@given(st.floats(-50e-6, 50e-6), st.integers(0, 9))
def test_the_clock_follows_a_drifting_crystal_through_bunched_arrivals(drift, seed):
    clock, rng = BoardClock(), np.random.default_rng(seed)
    true_ns = np.arange(0, 600 * SECOND, SECOND // 5)
    board_ns = (true_ns * (1 + drift)).astype(int)
    arrived_ns = true_ns + (rng.exponential(0.01, len(true_ns)) * SECOND).astype(int)
    pairs = zip(board_ns.tolist(), arrived_ns.tolist(), strict=True)
    ours = np.array([board + clock.offset_ns(board, arrived) for board, arrived in pairs])
    assert abs(ours - true_ns)[1000:].max() < 0.005 * SECOND
    assert abs(np.diff(ours) / np.diff(true_ns) - 1).max() < 0.0011


def test_after_a_pause_the_clock_is_set_again():
    clock = BoardClock()
    clock.offset_ns(SECOND, 100 * SECOND)
    clock.notice_silence(150 * SECOND)
    assert 3 * SECOND + clock.offset_ns(3 * SECOND, 160 * SECOND) == 160 * SECOND


@pytest.mark.parametrize("row", [0, 1, 2, 150])
@pytest.mark.parametrize("start_s", [10.5, 1000])
def test_no_flipped_bit_in_a_time_moves_the_later_packets(row, start_s):
    lines, origin_ns = rows(channel(200), round(start_s * 50), rate_hz=50), now_ns()
    cells = lines[row].split(b",")
    for digit, bit in itertools.product(range(len(cells[18])), range(4)):
        flipped = bytearray(cells[18])
        flipped[digit] ^= 1 << bit
        damaged = [*lines[:row], b",".join([*cells[:18], flipped, *cells[19:]]), *lines[row + 1 :]]
        output = BoardOutput("10.10.10.1", Counter(), interrupted := [])
        for first, stop in itertools.pairwise([0, 1, 2, 3, *range(10, 201, 10)]):
            arrived_ns = origin_ns + (stop - 1) * SECOND // 50
            found = output.feed(b"".join(damaged[first:stop]), arrived_ns)
        # The first time is all that there is to set the clock by, until the others outvote it.
        assert abs(found[-1].time_ns - arrived_ns) < SECOND * (0.5 if row == 0 else 0.002)
        assert not interrupted or row == 0


def test_a_cable_that_drops_out_while_the_port_opens_is_waited_for(plug, monkeypatch):
    def fail(*_):
        raise termios.error(5, "Input/output error")

    with SerialSource([str(path := plug().path)]) as source:
        source.boards[0].close()
        monkeypatch.setattr(termios, "tcflush", fail)
        assert source.read(0.01) == [] and source.boards[0].port is None
    with pytest.raises(InputError, match="cannot be opened"):
        SerialSource([str(path)])


def piped(path):
    with path.open("rb") as file, PipeSource(file.fileno()) as source:
        return streams(packet for batch in source for packet in batch)


def test_a_log_on_stdin_needs_no_last_newline(tmp_path):
    (tmp_path / "log").write_bytes(BOOT + b"".join(rows(channel(500))).strip())
    (stream,) = piped(tmp_path / "log")
    np.testing.assert_array_equal(stream.csi, channel(500))
    assert set(np.diff(stream.time_ns)) == {10**7}
    (tmp_path / "log").write_bytes(BOOT)
    with pytest.raises(InputError, match="CSI_DATA rows"):
        piped(tmp_path / "log")


@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
def test_real_logs_give_through_a_port_what_they_give_as_files(real_data, plug):
    paths = [*real_data.glob("captures/esp*.csv"), *real_data.glob("cases/esp32*.csv")]
    assert paths
    for path in paths:
        board, wanted = plug(), csi_edge.read(path).streams
        with SerialSource([str(board.path)]) as source:
            found = hear(source, board, [path.read_bytes(), b"\n"], sum(map(len, wanted)))
        heard = {replace(s, receiver="", board=None).key: s for s in streams(found)}
        for stream in wanted:
            np.testing.assert_array_equal(heard[stream.key].csi, stream.csi)
            np.testing.assert_array_equal(heard[stream.key].tones, stream.tones)


@pytest.mark.parametrize(
    ("lines", "baud", "check", "status", "words"),
    [
        (endless, 921_600, "traffic", "ok", "100 Hz"),
        (endless, 115_200, "baud", "failed", "CONFIG_ESP_CONSOLE_UART_BAUDRATE=921600"),
        (lambda: endless(rate_hz=23), 115_200, "baud", "failed", "cannot carry over 24"),
        (lambda: itertools.repeat(os.urandom(99)), 921_600, "serial", "failed", ":115200"),
        (lambda: itertools.repeat(b"I (9) csi_send: on\r\n"), 921_600, "serial", "failed", "flash"),
        (list, 921_600, "serial", "failed", "prints nothing"),
    ],
)
def test_the_doctor(cli, plug, lines, baud, check, status, words):
    board = plug()
    with board.printing(lines()):
        outcome = cli("doctor", "--serial", f"{board.path}:{baud}", "--seconds", 0.7, "--json")
    last = json.loads(outcome.out)["checks"][-1]
    assert (last["check"], last["status"], outcome.status) == (check, status, status == "failed")
    assert words in f"{last['detail']} {last['fix']}"


@pytest.fixture
def start(tmp_path):
    """A command as a process of its own, once it has opened its source."""
    started = []

    def run(*arguments):
        command = [sys.executable, "-m", "csi_edge", *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(process := subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        assert process.stderr.readline().startswith(("listening", "relaying"))
        return process

    yield run
    for process in started:
        with process:
            process.kill()


def test_a_relay_keeps_its_boards_apart(plug, start):
    first, second = plug(), plug()
    with UdpSource(LOOPBACK) as host:
        ports = "--serial", first.path, "--serial", second.path
        start("relay", *ports, "--id", 5, "--to", host.address)
        found = hear(host, second, rows(CSI[:7])) + hear(host, first, rows(CSI))
    five, six = streams(found)
    assert (five.receiver, six.receiver, len(six)) == ("10.10.10.5", "10.10.10.6", 7)
    np.testing.assert_array_equal(five.csi, CSI)


def test_record_train_and_run_live_from_a_serial_port(cli, plug, start, tmp_path):
    board, sent = plug(), 0

    def play(*parts):
        nonlocal sent
        for motion, count in parts:
            board.write(b"".join(rows(channel(count, sent, motion, 50), sent, 50)))
            sent += count

    def wait_for_take(size):
        while not any(p.stat().st_size >= size for p in tmp_path.glob("data/.unfinished/*")):
            assert recorder.poll() is None
            threading.Event().wait(0.005)

    recorder = start("record", "data", "--control", "stdin", "--serial", board.path)
    board.write(BOOT)
    for motion in ("slow", "fast") * 6:
        print("start", motion, file=recorder.stdin, flush=True)
        wait_for_take(1)
        play((None, 50), (motion, 100), (None, 50))
        wait_for_take(195 * 800)
        print("stop", file=recorder.stdin, flush=True)
        assert recorder.stdout.readline().startswith("ok")
    recorder.stdin.close()
    assert recorder.wait() == 0

    assert cli("train", tmp_path / "data", "-o", tmp_path / "run", "--epochs", 15).status == 0
    assert cli("export", tmp_path / "run", "-o", tmp_path / "out").status == 0

    live, messages = start("live", "out/model.csi", "--serial", board.path), queue.Queue()
    reader = threading.Thread(target=lambda: [messages.put(json.loads(x)) for x in live.stdout])
    reader.start()

    def expect(kind):
        while (message := messages.get(timeout=60))["type"] != kind:
            assert message["type"] != "event"
        return message

    play((None, 250), ("fast", 100), (None, 250))
    assert expect("event")["label"] == "fast"
    sent = 0
    board.write(BOOT)
    play((None, 250), ("slow", 100), (None, 250))
    expect("signal_lost"), expect("signal_restored")
    assert expect("event")["label"] == "slow"
    live.terminate()
    reader.join()
    assert live.wait() == 0
