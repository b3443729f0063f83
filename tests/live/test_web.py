import http.client
import json
import socket
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import pytest

import csi_edge
from benchmarks.live.process import stuck_browser
from csi_edge.firmware_tools.sending import Sender
from csi_edge.firmware_tools.sources import UdpSource
from csi_edge.history.writer import HistoryWriter
from csi_edge.live import Recognizer
from csi_edge.live.outputs.clips import ClipCutter
from csi_edge.live.outputs.history import HistoryOutput
from csi_edge.live.outputs.metrics import Metrics
from csi_edge.live.session import Session
from csi_edge.live.web.dashboard import Dashboard
from csi_edge.live.web.server import MAX_CONNECTIONS
from tests.firmware_tools.traffic import LOOPBACK
from tests.live.browser import chromium
from tests.live.shifts import LABELS, QUICK, TRUE, seconds

MARKUP = '<img src=x onerror="document.title=1"><b>__proto__'
COLOURS_IN_THE_HEAT_MAP = """new Set(new Uint32Array(document.getElementById('heat')
    .getContext('2d').getImageData(0, 0, 800, 200).data.buffer)).size"""


@contextmanager
def serving(model, packets, timeout_s=60, names=()):
    """A running session that has been sent these packets. Yields the page's address."""
    with UdpSource(LOOPBACK) as source, Sender(source.address, recorded=True) as sender:
        session = Session(
            Recognizer(model, replace(QUICK, timeout_s=timeout_s), keep_s=60, activity=True), source
        )
        history = HistoryOutput(HistoryWriter(None, {}), is_live=True)
        metrics = Metrics(model, session.outputs)
        with history, Dashboard(session, LOOPBACK, history.writer, metrics, names) as dashboard:
            cutter = ClipCutter(session.recognizer, history.writer)
            session.outputs += [history, cutter, metrics, dashboard]
            thread = threading.Thread(target=session.run, args=(0,))
            thread.start()
            try:
                for first in range(0, len(packets), 100):
                    sender.send(packets[first : first + 100])
                    sent = min(first + 100, len(packets))
                    state_when(
                        dashboard.server.address, lambda s, n=sent: s["status"]["packets"] == n
                    )
                yield dashboard.server.address
            finally:
                session.stop()
                thread.join()


def get(address, path="/state", method="GET", **headers):
    with closing(http.client.HTTPConnection(*address, timeout=10)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def state_when(address, condition):
    deadline = time.monotonic() + 20
    while not ((state := json.loads(get(address)[1])) and condition(state)):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return state


@pytest.fixture
def first_motion(packets):
    return [p for p in packets if seconds(p) < TRUE[0].end + 2.5]


def test_only_own_names_and_origins_are_served(model):
    with serving(model, []) as address:
        port = address.port
        for host in (f"localhost:{port}", f"127.0.0.1:{port}", f"[::1]:{port}", "LOCALHOST:9"):
            assert get(address, Host=host, Origin=f"http://{host}")[0] == 200
        for host in (
            "evil.example",
            f"localhost.evil.example:{port}",
            "127.0.0.1.example",
            "",
            "[",
        ):
            assert get(address, Host=host)[0] == get(address, "/", Host=host)[0] == 403
        for origin in ("http://evil.example", "null", f"http://127.0.0.1:{port + 1}"):
            assert get(address, Origin=origin)[0] == 403
        assert get(address, "/../server.py")[0] == 404
        assert get(address, method="POST")[0] == 501
        _, page, headers = get(address, "/")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert b"http:" not in page and b"https:" not in page and b"innerHTML" not in page


def test_a_refused_name_is_told_the_option_that_allows_it(cli, model):
    with serving(model, [], names=["Pi.lan"]) as address:
        for host in ("pi.lan:8080", "PI.LAN."):
            assert get(address, "/metrics", Host=host)[0] == 200
        status, page, _ = get(address, "/metrics", Host="pi.home")
    assert (status, b"--web-name" in page) == (403, True)
    assert "without a port" in cli("live", "--web", "--web-name", "pi.lan:8080").err


def test_a_port_in_use_gets_one_line(cli, model_path, capture):
    with socket.create_server(LOOPBACK) as taken:
        outcome = cli("live", model_path, "--file", capture, "--web", taken.getsockname()[1])
    assert outcome.status == 2 and "cannot serve there" in outcome.err


def test_stuck_browsers_keep_nobody_out(model):
    with serving(model, []) as address, ExitStack() as stuck:
        for _ in range(2 * MAX_CONNECTIONS):
            stuck.enter_context(stuck_browser(address))
            stuck.enter_context(socket.create_connection(address))  # and this one never asks
        assert state_when(address, bool)["status"]["dropped"]["browser connections"] > 0


def test_no_label_is_shown_after_the_signal_is_lost(model, first_motion):
    with serving(model, first_motion, timeout_s=1) as address:
        state = state_when(address, lambda state: state["loss"] and state["motions"])
    assert state["prediction"] is state["view"] is None
    assert [each["type"] for each in state["motions"]] == ["event"]


def test_the_gate_is_shown_for_a_model_that_has_one(gated_model_path, first_motion):
    with serving(csi_edge.load(gated_model_path), first_motion) as address:
        gate = state_when(address, lambda state: state["view"])["view"]["gate"]
    assert len(gate) > 10 and 0 <= min(gate) < max(gate) <= 1


def test_chromium_shows_a_notice_until_the_clock_is_set(model, tmp_path, program, monkeypatch):
    is_set = [False]
    monkeypatch.setattr("csi_edge.live.web.dashboard.is_synchronised", lambda: is_set[0])
    is_shown = "document.getElementById('notices')?.innerText.includes('No time server')"
    with chromium(program("chromium"), tmp_path) as page, serving(model, []) as address:
        page.call("Page.navigate", url=f"http://{address}/")
        page.wait_for(is_shown)
        is_set[0] = True
        page.wait_for(f"!{is_shown}")
        assert page.happened("Runtime.exceptionThrown") == []


def test_chromium_shows_the_event_and_labels_stay_text(model_path, first_motion, tmp_path, program):
    model = csi_edge.load(model_path)
    model.labels = tuple(MARKUP if label == LABELS[0] else label for label in model.labels)
    model.remembering.labels = model.labels  # the twin that live recognition asks
    lengths = model.spec.scene.motions.lengths
    lengths[MARKUP] = lengths.pop(LABELS[0])
    with chromium(program("chromium"), tmp_path) as page:
        with serving(model, first_motion) as address:
            page.call("Page.navigate", url=f"http://{address}/")
            page.wait_for("document.getElementById('link')?.textContent === 'receiving'")
            page.wait_for("document.getElementById('events').innerText")
            for place in ("label", "classes", "events"):
                assert MARKUP in page.evaluate(f"document.getElementById('{place}').innerText")
            assert page.evaluate("document.querySelectorAll('img, td b, #label b').length") == 0
            assert "192.0.2.12" in page.evaluate("document.getElementById('links').innerText")
            assert "Deviations" not in page.evaluate("document.body.innerText")  # it finds none
            assert page.evaluate(COLOURS_IN_THE_HEAT_MAP) > 50
            assert page.happened("Runtime.exceptionThrown") == page.happened("Log.entryAdded") == []
            asked = {each["request"]["url"] for each in page.happened("Network.requestWillBeSent")}
            assert all(url.startswith((f"http://{address}/", "data:")) for url in asked)
        page.wait_for("document.getElementById('link').textContent === 'not connected'")
        assert MARKUP not in page.evaluate("document.getElementById('label').innerText")
