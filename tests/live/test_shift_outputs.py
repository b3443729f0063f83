"""A stored shift on /metrics and in the page's downloads, after a restart."""

import csv
import io
import json
import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from csi_edge.firmware_tools.sources import UdpSource
from csi_edge.history.calendar_text import parse_calendar
from csi_edge.live import Recognizer
from csi_edge.live.outputs.metrics import Metrics
from csi_edge.live.session import Session
from csi_edge.live.web.dashboard import Dashboard
from tests.firmware_tools.traffic import LOOPBACK
from tests.history.cells import MIDNIGHT, cycles, keeping, store, table
from tests.history.conftest import zone  # noqa: F401
from tests.live.test_web import get

SIX = MIDNIGHT + 6 * 3600


@pytest.fixture
def path(tmp_path):
    """Twice 50 parts from six o'clock on, with a stop of ten minutes between."""
    work = cycles(50, SIX) + cycles(50, SIX + 1100)
    return store(tmp_path / "cell.db", work, calendar=parse_calendar("early=6-14; late=14-22"))


def gauges(path):
    with keeping(path) as history:
        text = Metrics(None, [], history.writer, lambda: SIX + 2000).text().decode()
    return {
        (each.name.removeprefix("csi_edge_"), *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }


def test_gauges_come_from_the_history(path):
    found = gauges(path)
    assert (found["shift_parts",], found["shift_downtime_seconds",]) == (100, 600)
    assert found["last_cycle_time_seconds",] == 10
    assert found["last_event_timestamp_seconds",] == SIX + 1596
    assert sum(value for key, value in found.items() if key[0] == "shift_state_seconds") == 2000


def test_a_value_that_is_not_known_is_not_0(tmp_path):
    found = gauges(tmp_path / "new.db")
    unknown = "last_cycle_time_seconds", "last_event_timestamp_seconds", "shift_availability_ratio"
    assert all(math.isnan(found[name,]) for name in (*unknown, "moving", "drift", "planned"))
    assert math.isnan(found["state", "running"])


def test_an_earlier_shift_downloads_as_csi_info_writes_it(cli, path):
    span = "--since", "2026-03-02 6:00", "--until", "2026-03-02 14:00"
    expected = {by: table(cli, path, *span, "--by", by) for by in ("shift", "stop", "part")}
    assert list(map(len, expected.values())) == [1, 1, 100]
    with keeping(path) as history, UdpSource(LOOPBACK) as source:
        session = Session(Recognizer(None), source)
        with Dashboard(session, LOOPBACK, history.writer, Metrics(None, [])) as page:
            address = page.server.address
            for by, rows in expected.items():
                text = get(address, f"/shift.csv?by={by}&at=2026-03-02")[1].decode("utf-8-sig")
                assert list(csv.DictReader(io.StringIO(text))) == rows
            assert json.loads(get(address, f"/history?at={SIX + 5}")[1])["cell"]["parts"] == 100
            for mistyped in ("by=hour", "at=yesterday", "at=nan", "at=2026-02-30"):
                assert get(address, f"/shift.csv?{mistyped}")[0] == 404
