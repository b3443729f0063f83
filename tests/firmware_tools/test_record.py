import json
import os
import resource
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import csi_edge
from csi_edge import InputError
from csi_edge.datasets.inventory import check_classes, take_inventory
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.firmware_tools.links import LinkMeter
from csi_edge.firmware_tools.packet import Packet, now_ns
from csi_edge.firmware_tools.recording.control import VERBS, Inbox, Order
from csi_edge.firmware_tools.recording.folder import TakeFolder, check_label
from csi_edge.firmware_tools.recording.recorder import Inspector, Recorder
from csi_edge.firmware_tools.recording.sessions import TakeSession, interleaved
from csi_edge.firmware_tools.sending import Sender
from csi_edge.firmware_tools.sources import PacketSource, UdpSource
from tests.firmware_tools.mosquitto import mosquitto  # noqa: F401
from tests.firmware_tools.traffic import LOOPBACK, START_NS, collect, packets, write_pcap

RECEIVERS = "10.10.10.1", "10.10.10.2"


class Steady(PacketSource):
    """Ten packets of each receiver at every read, with no waiting, so that tests are exact."""

    is_live = False

    def __init__(self):
        super().__init__("steady")
        self.receivers, self._reads = RECEIVERS, 0

    def _read(self, timeout_s):
        self._reads += 1
        start_ns = START_NS + self._reads * 10**9
        return [
            p for name in self.receivers for p in packets(10 + self._reads % 2, 11, name, start_ns)
        ]


@pytest.fixture
def session(tmp_path):
    def make(lines, source=None, seconds=600):
        reading, writing = os.pipe()
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(lines.encode())
        inbox, told = Inbox(), []
        inbox._read(reading)
        os.close(reading)
        recorder = Recorder(source or Steady(), lambda links: None)
        return TakeSession(
            recorder, TakeFolder(tmp_path / "out", check_classes), inbox, told.append, seconds
        ), told

    return make


def visible(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.glob("[!.]*/*"))


@pytest.fixture
def record(tmp_path):
    """csi-record as a process of its own, and a sender to it."""
    started = []

    def start(*options, **popen):
        command = [sys.executable, "-m", "csi_edge", "record", "--listen", str(LOOPBACK), *options]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, cwd=tmp_path, text=True, **pipes, **popen)
        sender = Sender(LOOPBACK.parse(process.stderr.readline().split()[-1]))
        started.append((process, sender))
        return process, sender

    yield start
    for process, sender in started:
        with process, sender:
            process.kill()


def send_until(sender, condition):
    payload, sent, deadline = packets(1)[0].payload, 0, time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        sender.send([Packet(name, now_ns(), payload) for name in RECEIVERS])
        sent += len(RECEIVERS)
        time.sleep(0.005)
    return sent


def growing(folder, size):
    return lambda: any(p.stat().st_size > size for p in folder.glob(".unfinished/*.pcap"))


def test_classes_take_turns_and_a_second_run_tops_up():
    order = interleaved(dict.fromkeys("abc", 0), 20, seed=0)
    rounds = [tuple(order[start : start + 3]) for start in range(0, 60, 3)]
    assert all(sorted(classes) == ["a", "b", "c"] for classes in rounds)
    assert len(set(rounds)) > 3
    assert Counter(interleaved({"a": 20, "b": 18, "c": 0}, 20, seed=0)) == {"b": 2, "c": 20}


def test_prompted_takes_are_a_data_set(cli, tmp_path):
    streams = [packets(3000, 1000, name) for name in RECEIVERS]
    source, folder = write_pcap(tmp_path / "air.pcap", *streams), tmp_path / "out"
    options = "--classes", "pick, place,", "--takes", 2, "--seconds", 0.15, "--pause", 0
    outcome = cli("record", folder, *options, "--file", source)
    assert (outcome.status, outcome.out.count("ok "), outcome.out.count("-50 dBm")) == (0, 4, 8)
    assert visible(folder) == [f"{c}/{c}_00{n}.pcap" for c in ("pick", "place") for n in (0, 1)]
    dataset = load_dataset(folder)
    assert (dataset.labels, len({e.file for e in dataset.examples})) == (("pick", "place"), 4)
    assert "already" in cli("record", folder, *options, "--file", source).err


def test_enter_starts_a_take_and_q_ends_the_session(session):
    prompts, told = session("\n\nq\n\n", seconds=0.001)
    assert [take.label for take in prompts.prompted(["a", "b", "c"], None)] == ["a", "b"]
    assert told[0].startswith("take 1 of 3: a; press Enter")


def test_enter_pressed_before_the_prompt_starts_nothing(session):
    prompts, _ = session("\n\n", seconds=0.001)
    prompts.inbox.from_terminal = True
    assert list(prompts.prompted(["a"], None)) == []


def test_a_bad_take_is_set_aside_and_repeated(session, tmp_path):
    source = Steady()
    takes = session("", source, seconds=0.01)[0].prompted(["a", "b", "c"], pause_s=0)
    assert next(takes).problems == []
    source.receivers = RECEIVERS[:1]
    assert next(takes).problems == ["10.10.10.2: missing"]
    source.receivers = RECEIVERS
    assert next(takes).label == "b"
    source.receivers = ()
    assert [take.problems for take in takes] == [["no CSI"]] * 3
    assert visible(tmp_path / "out") == ["a/a_000.pcap", "b/b_000.pcap"]
    assert len(list((tmp_path / "out/.rejected").iterdir())) == 4


def test_a_controllers_commands(session, tmp_path):
    lines = [
        "\ufeffSTART Pick up\r", "stop\r", "",
        '{"command": "start"}', "label 7", '{"Command": "Stop"}',
        "start\rstop 'pick UP'",
        "start", "stop",
        "start lost", "start wrong", "discard",
        "stop", "start ../../etc", "dance",
        "start cut",
    ]  # fmt: skip
    controller, told = session("\n".join(lines))
    takes = [(take.label, *take.problems) for take in controller.controlled()]
    assert takes == [
        ("Pick up",),
        ("7",),
        ("Pick up",),
        (None, "no label"),
        ("lost", "the next start came before a stop"),
        ("wrong", "discarded"),
        ("cut", "ended before its stop"),
    ]
    folder = tmp_path / "out"
    assert visible(folder) == ["7/7_000.pcap", *(f"Pick up/Pick up_00{n}.pcap" for n in (0, 1))]
    assert len(told) == 3
    log = map(json.loads, (folder / ".takes.jsonl").read_text().splitlines())
    assert [(folder / entry["file"]).exists() for entry in log] == [True] * 7


def test_a_controller_that_never_stops_cannot_fill_the_disk(session):
    (take,) = session("start a\n\n\n", seconds=1e-6)[0].controlled()
    assert take.problems == ["no stop within 1e-06 s"]


@given(
    st.sampled_from(["start ", "label ", '{"command": "start", "label": ', "{", ""]),
    st.text('a7é./\\"{}[]: \0\n'),
)
def test_any_line_is_an_order_with_a_safe_label_or_is_refused(prefix, rest):
    try:
        verb, label = Order.parse(prefix + rest)
        label = None if label is None else check_label(label)
    except InputError:
        return
    assert verb in VERBS
    assert label is None or (label.isprintable() and "/" not in label and label[0] != ".")


@pytest.mark.parametrize(
    ("stream", "problem"),
    [
        (packets(300), None),
        (packets(300)[:100] + packets(300)[200:], "no packet for 1.0 s"),
        (packets(100), "no packet for 2.0 s"),
        (packets(150, 50), "down from 100"),
        (packets(9, 3), "only 3.0 packets"),
        (packets(300, rssi=-86), "weak"),
        (packets(300, transmitter="02:00:00:00:00:02"), "hears 02:00:00:00:00:02"),
        (packets(300, chanspec=0x1006), "channel 6/20"),
    ],
)
def test_what_makes_a_take_bad(stream, problem):
    inspector = Inspector()
    for take in (packets(300), stream + packets(1, receiver="10.9.9.9")):
        meter = LinkMeter()
        meter.add(take)
        problems = inspector.problems(meter.busiest(), seconds=3)
    assert [problem in found for found in problems] == [True] * (problem is not None)


def test_a_kill_loses_only_what_came_last_and_leaves_no_half_take(record, cli, tmp_path):
    process, sender = record("out", "--control", "stdin")
    print("start weld", file=process.stdin, flush=True)
    send_until(sender, growing(tmp_path / "out", 0))
    sender.send(packets(200, receiver="10.0.0.9"))
    time.sleep(1)
    process.kill()
    process.wait()
    (path,) = (tmp_path / "out/.unfinished").iterdir()
    assert {s.receiver: len(s) for s in csi_edge.read(path).streams}["10.0.0.9"] == 200
    assert visible(tmp_path / "out") == []
    again = cli("record", tmp_path / "out", "--classes", "a", "--pause", 0, "--file", path)
    assert "cut short" in again.err


def test_a_full_disk_leaves_a_whole_capture(record, tmp_path, recwarn):
    limit = 50_000
    process, sender = record("all.pcap")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    send_until(sender, lambda: process.poll() is not None)
    assert process.returncode == 2
    assert "all.pcap: File too large; all before that is kept" in process.stderr.read()
    assert sum(map(len, csi_edge.read(tmp_path / "all.pcap").streams)) > 20
    assert len(recwarn) == 0


def test_takes_by_mqtt(record, mosquitto, tmp_path):  # noqa: F811
    server = mosquitto()
    server.publish("cell/record/command", "start stale", retain=True)
    status, results = server.listen("cell/record/status"), server.listen("cell/record/take")
    process, sender = record("out", "--mqtt", f"{server.url}/cell", "--json")
    assert status.get(timeout=20)[1] == "online"
    feeder = threading.Thread(target=send_until, args=(sender, lambda: process.poll() is not None))
    feeder.start()
    server.publish("cell/record/command", "start weld")
    send_until(sender, growing(tmp_path / "out", 20_000))
    server.publish("cell/record/command", "stop")
    take = json.loads(results.get(timeout=20)[1])
    server.publish("cell/record/command", "quit")
    feeder.join()
    assert (take["file"], take["problems"]) == ("out/weld/weld_000.pcap", [])
    assert json.loads(process.stdout.read())["takes"] == [take]


def test_a_plain_capture_is_what_arrived_and_tcpdump_reads_it(cli, tmp_path, program):
    source, copy = write_pcap(tmp_path / "air.pcap", packets(700)), tmp_path / "copy.pcap"
    assert cli("record", copy, "--file", source).status == 0
    assert copy.read_bytes() == source.read_bytes()
    assert "--overwrite" in cli("record", copy, "--file", source).err
    assert "also the source" in cli("record", copy, "--file", copy, "--overwrite").err
    listing = subprocess.check_output([program("tcpdump"), "-nr", "-"], input=copy.read_bytes())
    assert listing.count(b"10.10.10.10.5500 > 255.255.255.255.5500: UDP, length 274") == 700


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--classes ,",
        "--classes a --control stdin",
        "--classes a,../b",
        "--classes a,~$x",
        "--classes Arc,arc",
        "--classes train,test",
        "--classes a --takes 0",
        "--classes a --seconds nan",
        "--classes a --pause -1",
        "--control mqtt",
    ],
)
def test_an_absurd_option_is_one_line(cli, tmp_path, line):
    outcome = cli("record", tmp_path / "out", "--listen", LOOPBACK, *line.split())
    assert (outcome.status, outcome.err.count("\n"), (tmp_path / "out").exists()) == (2, 1, False)


ODD = [
    "a",
    "A",
    "Arc",
    "ARC",
    "arc.",
    "~$x",
    "@eaDir",
    "__MACOSX",
    "x2",
    "x\u00b2",
    "\u00e9",
    "e\u0301",
]
ODD += ["train", "test", "val", "rx1", "rx2", "day1", "day2", "labels", "manifest.csv", "0", "00"]


@given(st.lists(st.sampled_from(ODD) | st.text(max_size=3), min_size=1, max_size=4))
@example(["a", "A"])
@example(["rx1", "rx2"])
@example(["test", "train"])
def test_a_label_is_refused_or_comes_back_from_training(tmp_path_factory, labels):
    folder, filed = TakeFolder(tmp_path_factory.mktemp("takes"), check_classes), {}
    for label in labels:
        try:
            (name,) = folder.admit([label])
        except InputError:
            continue
        assert name.lower() == check_label(label).lower()
        take = folder.begin(name)
        take.append(packets(5))
        take.close()
        filed[folder.keep(take.path, name)] = name
    if filed:
        entries = take_inventory(folder.path, DataOptions()).entries
        assert {entry.files[0].path: entry.label for entry in entries} == filed
        assert {entry.files[0].receiver for entry in entries} == {None}


def test_single_letters_keep_their_case(session, tmp_path):
    list(session("start a\nstop\nstart A\nstop\n")[0].controlled())
    assert visible(tmp_path / "out") == ["A/A_000.pcap", "a/a_000.pcap"]


@pytest.mark.parametrize("middle", ["label ~$x", "start ~$x", "stop ~$x"])
def test_a_refused_label_never_leaves_a_take_under_another(session, tmp_path, middle):
    controller, told = session(f"start a\n{middle}\nstop\n")
    (take,) = controller.controlled()
    assert ("refused" in take.problems[0], visible(tmp_path / "out")) == (True, [])
    assert (controller.refused_labels, "passes over" in told[0]) == (1, True)


@pytest.mark.parametrize(
    ("takes", "manifest", "cause"),
    [
        (["pick/1.pcap"], "manifest.csv", "would not list the new takes"),
        (["pick/1.pcap"], "labels.csv", "would not list the new takes"),
        (["train/pick/1.pcap", "test/pick/2.pcap"], None, "would change their labels"),
        (["pick/rx1/1.pcap", "pick/rx2/1.pcap"], None, "would change their labels"),
    ],
)
def test_a_folder_that_would_hide_or_relabel_takes_is_refused(
    cli, tmp_path, takes, manifest, cause
):
    for take in takes:
        (tmp_path / take).parent.mkdir(parents=True)
        write_pcap(tmp_path / take, packets(9))
    if manifest:
        (tmp_path / manifest).write_text("file,label\npick/1.pcap,pick\n")
    before = sorted(tmp_path.rglob("*"))
    outcome = cli("record", tmp_path, "--classes", "pick,new", "--listen", LOOPBACK)
    assert (outcome.status, cause in outcome.err, sorted(tmp_path.rglob("*"))) == (2, True, before)


@pytest.mark.parametrize("options", [("out", "--control", "stdin"), ("all.pcap", "--overwrite")])
def test_a_second_recorder_is_refused(record, cli, tmp_path, options):
    _, sender = record(*options)
    send_until(sender, (tmp_path / options[0]).exists)
    if options[0] == "all.pcap":
        send_until(sender, lambda: (tmp_path / "all.pcap").stat().st_size)
    second = cli("record", tmp_path / options[0], *options[1:], "--listen", LOOPBACK)
    assert (second.status, "another command is writing" in second.err) == (2, True)


def test_overwriting_keeps_the_old_capture_until_a_packet_comes(cli, tmp_path):
    path = write_pcap(tmp_path / "day.pcap", packets(50))
    before, new = path.read_bytes(), write_pcap(tmp_path / "new.pcap", packets(9))
    assert cli("record", path, "--overwrite", "--listen", LOOPBACK, "--seconds", 0.05).status == 1
    assert path.read_bytes() == before
    assert cli("record", path, "--overwrite", "--file", new).status == 0
    assert path.read_bytes() == new.read_bytes()


def test_any_format_is_recorded_and_relayed_as_it_reads(cli, tmp_path):
    csi = np.random.default_rng(0).normal(9, 1, (2, 80, 104)).astype("f4").view(np.complex64)
    np.save(source := tmp_path / "two.npy", csi)
    assert "--packet-rate" in cli("record", tmp_path / "a.pcap", "--file", source).err
    options = "--file", source, "--packet-rate", 100, "--axes", "rts"
    assert cli("record", tmp_path / "a.pcap", *options).status == 0
    recorded = csi_edge.read(tmp_path / "a.pcap").streams
    np.testing.assert_array_equal([stream.csi for stream in recorded], csi)
    assert set(np.diff(recorded[1].time_ns)) == {10**7}
    with UdpSource(LOOPBACK) as host:
        relay = "relay", *options, "--speed", 50, "--id", 7, "--to", host.address
        assert cli(*relay).status == 0
        arrived = Counter(packet.receiver for packet in collect(host, 160))
    assert arrived == {"10.10.10.7": 80, "10.10.10.8": 80}


def test_a_folder_whose_files_hold_their_own_labels_is_refused(cli, tmp_path):
    examples = np.random.default_rng(0).uniform(5, 9, (12, 250, 90))
    np.savez(tmp_path / "stack.npz", data=examples, labels=np.arange(12) % 3)
    outcome = cli("record", tmp_path, "--classes", "pick", "--listen", LOOPBACK)
    assert (outcome.status, "would not label the new takes" in outcome.err) == (2, True)
