"""ESP32 boards keep their places in a model, in whatever order their ports are named."""

from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from serial.tools import list_ports

import csi_edge
from csi_edge.datasets.fitting import fit_spec
from csi_edge.datasets.unlabelled import read_recordings
from csi_edge.firmware_tools.sources import SerialSource
from csi_edge.firmware_tools.sources.boards import identify_board
from csi_edge.live import Recognizer
from csi_edge.streams.selection import names_by_board
from tests.firmware_tools.esp32 import StandInBoard, channel, rows
from tests.firmware_tools.traffic import collect
from tests.live.shifts import write

PACKETS = 200
LEVELS = {"near": 2, "far": 1, "spare": 0.5}


@pytest.fixture
def record(tmp_path):
    """Packets of the boards in a given order. Each board's level tells it from the others."""
    boards, takes = {name: StandInBoard(tmp_path / name) for name in LEVELS}, iter(range(99))

    def packets(*names):
        found, csi = [], channel(PACKETS, next(takes))
        with SerialSource([str(boards[name].path) for name in names]) as source:
            for name in names:
                with boards[name].printing([b"".join(rows(np.round(csi * LEVELS[name] * 0.9)))], 0):
                    heard = collect(source, PACKETS)
                found += [p._replace(time_ns=10**18 + n * 10**7) for n, p in enumerate(heard)]
        return sorted(found, key=lambda packet: packet.time_ns)

    yield packets
    for board in boards.values():
        board.unplug()


def boards_in(window):
    levels = np.abs(window).reshape(len(window), -1).mean(axis=1) / np.abs(channel(PACKETS)).mean()
    return [min(LEVELS, key=lambda name: abs(np.log(0.9 * LEVELS[name] / each))) for each in levels]


def complex_rows(pairs):
    return pairs.astype(np.float32).view(np.complex64) if pairs.dtype == np.int16 else pairs


@pytest.fixture
def dataset(record, tmp_path):
    """Its last take was recorded on a day when the boards were named the other way round."""
    for number, order in enumerate([("near", "far"), ("near", "far"), ("far", "near")]):
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        write(folder / f"{number}.pcap", record(*order))
    return csi_edge.load_dataset(tmp_path / "data")


def test_training_follows_a_swap(dataset):
    windows = complex_rows(dataset.windows(dataset.examples, fit_spec(dataset)))
    assert [boards_in(each) for each in windows] == [["near", "far"]] * 3


@pytest.mark.parametrize(
    ("order", "used", "is_told"),
    [
        (("near", "far"), ["near", "far"], False),
        (("far", "near"), ["near", "far"], False),
        (("near", "spare"), ["near", "spare"], True),
        (("far", "spare"), ["spare", "far"], True),
        (("spare", "near"), ["near", "spare"], True),
    ],
)
def test_files_and_live_use_follow_a_swap(dataset, record, tmp_path, order, used, is_told):
    spec, packets = replace(fit_spec(dataset), packets=100), record(*order)
    ((_, timeline),) = read_recordings([write(tmp_path / "new.pcap", packets)], spec)
    assert boards_in(complex_rows(timeline.cut(0, 100))) == used
    assert ["spare" in each for each in timeline.recording.differences(spec)] == [True] * is_told

    description = SimpleNamespace(model="motionnet")
    recognizer = Recognizer(SimpleNamespace(spec=spec, description=description, has_programs=False))
    recognizer._reception._make_detector = lambda _: None
    recognizer.feed(packets)
    assert boards_in(recognizer.ticks.window(50, 100)) == used
    # The source knows a board by its place on the command line.
    (lost,) = recognizer.interrupt("10.10.10.1")
    assert lost.receivers == (spec.receivers[used.index(order[0])],)


@pytest.mark.parametrize("order", list(permutations("abcx", 3)))
def test_no_two_boards_get_one_name(order):
    trained = {"a": "1", "b": "2", "c": "3"}
    names = names_by_board(list(zip("123", order, strict=True)), trained)
    assert sorted(names) == ["1", "2", "3"]
    assert all(trained.get(board, name) == name for board, name in zip(order, names, strict=True))


@pytest.mark.parametrize(
    ("own", "other", "identity"),
    [
        ("A50285BI", "0001", "A50285BI"),
        ("0001", "5A", "USB 1-1.2"),
        ("5A", "5A", "USB 1-1.2"),
        (None, "5A", "USB 1-1.2"),
    ],
)
def test_a_serial_number_counts_if_it_is_the_boards_own(monkeypatch, own, other, identity):
    ports = [
        SimpleNamespace(device="/dev/ttyUSB0", serial_number=own, location="1-1.2"),
        SimpleNamespace(device="/dev/ttyUSB1", serial_number=other, location="1-1.3"),
    ]
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    assert identify_board("/dev/ttyUSB0") == identity
    assert identify_board("/dev/ttyAMA0") == "/dev/ttyAMA0"
