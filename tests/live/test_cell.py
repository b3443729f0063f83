"""A taught cell from end to end: its history, its clips, and the operator's page in Chromium."""

import json
from dataclasses import replace

import numpy as np
import pytest

import csi_edge
from benchmarks.live.process import LiveProcess
from csi_edge.datasets.simulator import Shift, write_shift
from csi_edge.firmware_tools.envelope import Sealer
from tests.history.cells import query
from tests.live.browser import chromium
from tests.live.shifts import (
    LEFT,
    NAMES,
    RIGHT,
    SETUP,
    packets_of,
    patched,
    retuned,
    seconds,
    write,
)

FAULTY = Shift(SETUP, 150, seed=3, faults=0.4, fault_kinds=("stalled",))
BROKEN_WORDS = """(() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
    const words = /[A-Za-z]{2,20}\\b/g;
    while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(words)) {
        const range = new Range();
        range.setStart(walker.currentNode, word.index);
        range.setEnd(walker.currentNode, word.index + word[0].length);
        const tops = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
        if (tops.size > 1 && !word[0].startsWith("WW")) found.push(word[0]);
    }
    return found;
})()"""


def text(name):
    return f"document.getElementById('{name}')?.innerText"


def colours(name):
    pixels = f"document.getElementById('{name}').getContext('2d').getImageData(0, 0, 300, 100)"
    return f"new Set(new Uint32Array({pixels}.data.buffer)).size"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return write_shift(tmp_path_factory.mktemp("faulty"), FAULTY)


def replay(cli, model, capture, history, *options):
    outcome = cli("live", model, "--file", capture, "--events-only", "--history", history, *options)
    assert outcome.status == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_each_deviation_has_a_row_and_a_clip_of_its_own_packets(cli, taught, faulty, tmp_path):
    messages = replay(cli, taught, faulty, tmp_path / "cell.db")
    deviations = [each for each in messages if each["type"] == "deviation"]
    assert query(tmp_path / "cell.db", "SELECT start, label, kind FROM deviations") == [
        (each["start"], each["label"], each["kind"]) for each in deviations
    ]
    clips = sorted((tmp_path / "cell.db.clips").glob("*-stalled.pcap.gz"))
    assert len(clips) == len(deviations) > 1
    whole = csi_edge.read(faulty).streams
    for deviation, clip in zip(deviations, clips, strict=True):
        for kept, original in zip(csi_edge.read(clip).streams, whole, strict=True):
            assert kept.key == original.key
            span = deviation["start"] - 1.5, deviation["end"] + 1.5
            assert kept.time_ns[[0, -1]] / 1e9 == pytest.approx(span, abs=0.2, rel=0)
            nearest = np.abs(original.time_ns - kept.time_ns[:, None]).argmin(1)
            np.testing.assert_array_equal(kept.csi, original.csi[nearest])
    assert cli("info", clips[0]).status == 0


def test_clips_of_an_unknown_motion_teach_it(cli, taught, tmp_path):
    wider = replace(SETUP, classes=("Arc", "Triangle"))
    shift = Shift(wider, 200, seed=4)
    capture = write_shift(tmp_path / "shift", shift)
    replay(cli, taught, capture, tmp_path / "cell.db")
    clips = (tmp_path / "cell.db.clips").glob("*-unknown.pcap.gz")
    more = "--from", taught, "--names", "new", "-o", tmp_path / "more.csi"
    assert cli("teach", *clips, *more).status == 0
    messages = replay(cli, tmp_path / "more.csi", capture, tmp_path / "again.db", "--clips-size", 0)
    count = sum(each["type"] == "event" and each["label"] == "new" for each in messages)
    assert count == sum(label == "Triangle" for label, *_ in shift.timed_events())


def test_on_another_channel_nothing_is_judged_until_it_is_taught(cli, taught, tmp_path):
    packets = packets_of(FAULTY)
    other = write(tmp_path / "other.pcap", retuned(packets, 0, len(packets)))
    messages = replay(cli, taught, other, tmp_path / "cell.db")
    assert {each["type"] for each in messages} == {"drift", "unknown", "status"}
    assert all("channel 44/40" in each["reason"] for each in messages if "reason" in each)
    more = "--from", taught, "--moved", "-o", tmp_path / "more.csi"
    assert cli("teach", other, *more).status == 0
    assert csi_edge.load(tmp_path / "more.csi").spec.radio_channels == ("44/40",)


@pytest.mark.filterwarnings("ignore::csi_edge.CsiWarning")
def test_a_file_with_a_frozen_receiver_gets_its_motion(taught, tmp_path):
    shift, model = Shift(SETUP, 60, seed=8), csi_edge.load(taught)
    for _, start, end in shift.timed_events():
        take = [p for p in packets_of(shift) if start - 2 < seconds(p) < end + 2]
        frozen = patched([p for p in take if p.receiver == RIGHT], 18, b"\1\2\3\4" * 128)
        one = sorted([*(p for p in take if p.receiver == LEFT), *frozen], key=seconds)
        expected = model.predict_file(write(tmp_path / "1.pcap", take)).label
        assert model.predict_file(write(tmp_path / "2.pcap", one)).label == expected != "unknown"


def test_the_page_after_a_restart_with_a_receiver_dead(cli, taught, faulty, program, tmp_path):
    messages = replay(cli, taught, faulty, history := tmp_path / "cell.db")
    events = sum(each["type"] == "event" for each in messages)
    later, sealer = Shift(SETUP, 110, seed=6), Sealer()
    _, start, end = next(each for each in later.timed_events() if each[1] > later.start_time + 75)
    last = {LEFT: start + 0.8 * (end - start), RIGHT: later.start_time + 5}
    with (
        chromium(program("chromium"), tmp_path / "profile") as page,
        LiveProcess(taught, "--history", history, "--web", 0, "--timeout", 60) as live,
    ):
        page.call("Page.navigate", url=f"http://{live.web}/")
        page.wait_for(f"{text('tiles')}?.startsWith('Parts')")
        page.evaluate("document.getElementById('date').value = '2026-01-08'")
        page.evaluate("document.getElementById('date').onchange()")
        page.wait_for(f"{text('tiles')}.split(/\\s+/)[1] === '{events}'")
        page.evaluate("document.getElementById('present').click()")
        listed = "[...document.querySelectorAll('#findings .warn')]"
        page.evaluate(
            f"{listed}.find((each) => each.innerText.includes('<b>')).nextSibling.click()"
        )
        page.wait_for(f"{text('usual-title')}.startsWith('A usual')")
        assert "stalled for" in page.evaluate(text("finding"))
        assert min(page.evaluate(colours(name)) for name in ("own", "usual")) > 50
        page.evaluate("document.querySelector('dialog button').click()")

        packets = (each for each in packets_of(later) if seconds(each) < last[each.receiver])
        live.send(sealer.seal(each, recorded=True) for each in packets)
        live.wait_until_read()
        page.wait_for(f"{text('link')} === 'degraded'")
        page.wait_for("Math.abs(document.getElementById('progress').value - 0.75) < 0.15")
        assert page.evaluate(text("label")) in NAMES and RIGHT in page.evaluate(text("notices"))
        assert float(page.evaluate(text("level"))) > 0.05
        links = page.evaluate(text("links")).split()
        assert links[:2] == [LEFT, "15.0"] and links[-3:-1] == [RIGHT, "silent"]
        for width in (1280, 820, 360):
            size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            page.call("Emulation.setDeviceMetricsOverride", **size)
            assert page.evaluate(BROKEN_WORDS) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.happened("Runtime.exceptionThrown") == page.happened("Log.entryAdded") == []


def test_without_a_model_the_page_shows_the_signal(cli, program, faulty, tmp_path):
    sealer = Sealer()
    with (
        chromium(program("chromium"), tmp_path) as page,
        LiveProcess(None, "--web", 0, "--timeout", 60) as live,
    ):
        end = FAULTY.timed_events()[0][2]
        live.send(sealer.seal(p, recorded=True) for p in packets_of(FAULTY) if seconds(p) < end + 2)
        page.call("Page.navigate", url=f"http://{live.web}/")
        page.wait_for(f"{text('links')}?.includes('{RIGHT}') && {text('level')}")
        page.wait_for(f"{colours('heat')} > 50")
        assert "Deviations" not in page.evaluate("document.body.innerText")
    assert "need its events" in cli("live", "--file", faulty, "--web", "--alarm", 5).err
