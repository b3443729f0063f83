"""What the page shows. It is put together only while a browser is asking for it."""

import io
import json
import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

from csi_edge.events.messages import (
    Degraded,
    Deviation,
    Drift,
    Event,
    Message,
    Prediction,
    SignalLost,
    SignalRestored,
    Unknown,
)
from csi_edge.firmware_tools.address import Address
from csi_edge.history.overview import overview
from csi_edge.history.shift import ShiftReport
from csi_edge.history.summary import table_of
from csi_edge.history.writer import HistoryWriter
from csi_edge.live.alarm import Alarm
from csi_edge.live.cell import StateChanged
from csi_edge.live.outputs.base import Output
from csi_edge.live.outputs.metrics import CONTENT_TYPE, Metrics
from csi_edge.live.session import Session
from csi_edge.live.wall_clock import is_synchronised
from csi_edge.live.web.pictures import compared, live_view
from csi_edge.live.web.server import Query, Route, WebServer
from csi_edge.spreadsheet import ENCODING, write_csv

_MARKED = 20  # motions, on the plot of the motion level
_FRESH_S = 0.1  # a state that is younger serves every browser
_WAIT_S = 1.0


class Dashboard(Output):
    """The routes run on the server's threads, and all else on the session's."""

    name = "web"

    def __init__(
        self,
        session: Session,
        address: Address,
        history: HistoryWriter,
        metrics: Metrics,
        names: Sequence[str] = (),
    ) -> None:
        self._session, self._history = session, history
        self._motions: deque[Message] = deque(maxlen=_MARKED)
        self._latest: dict[str, Message] = {}  # of each type that stands for a state
        self._quiet_calls = 0  # in a row, of `send` with no message
        self._made = threading.Condition()
        self._state, self._made_at, self._is_wanted = b"null", 0.0, False
        routes = {
            "/state": Route(self._present),
            "/history": Route(self._overview),
            "/shift.csv": Route(self._table, "text/csv; charset=utf-8"),
            "/picture": Route(self._picture),
            "/metrics": Route(lambda _: metrics.text(), CONTENT_TYPE),
        }
        self.server = WebServer(address, routes, names)

    def close(self) -> None:
        self.server.close()

    def dropped(self) -> Counter[str]:
        return Counter({"browser connections": self.server.turned_away})

    def send(self, messages: Sequence[Message]) -> None:
        for each in messages:
            self._note(each)
        # Right after a prediction, the work is least likely to hold up the next one.
        self._quiet_calls = 0 if messages else self._quiet_calls + 1
        if self._is_wanted and self._quiet_calls != 1:
            state = json.dumps(self._describe()).encode()
            with self._made:
                self._state, self._made_at, self._is_wanted = state, time.monotonic(), False
                self._made.notify_all()

    def _note(self, message: Message) -> None:
        if isinstance(message, Prediction | SignalRestored):
            self._latest.pop(SignalLost.type, None)
        elif isinstance(message, SignalLost):
            self._latest.pop(Prediction.type, None)
        if isinstance(message, Prediction | SignalLost | Drift | Degraded | Alarm | StateChanged):
            self._latest[message.type] = message
        elif isinstance(message, Event | Deviation | Unknown):
            self._motions.append(message)

    def _describe(self) -> dict[str, Any]:
        recognizer, status = self._session.recognizer, self._session.status()
        latest = {kind: message.to_dict() for kind, message in self._latest.items()}
        model, is_live = recognizer.model, self._session.source.is_live
        return {
            "model": model
            and {
                "name": model.path.name,
                "kind": model.description.model,
                "has_programs": model.has_programs,
                "simulated": model.description.simulated,
                "labels": model.labels,
            },
            "status": status.to_dict(),
            "prediction": latest.get(Prediction.type) if status.signal else None,
            "loss": None if status.signal else latest.get(SignalLost.type),
            **{each.type: latest.get(each.type) for each in (Drift, Degraded, Alarm, StateChanged)},
            "is_clock_unset": bool(model and is_live) and not is_synchronised(),
            "motions": [each.to_dict() for each in self._motions],
            "history": {"is_kept": bool(self._history.path), "commits": self._history.commits},
            "view": live_view(recognizer) if status.signal else None,
        }

    def _present(self, _: Query) -> bytes:
        """Null if recognition stands still, since an old state would pass for the present."""
        with self._made:
            if time.monotonic() - self._made_at > _FRESH_S:
                self._is_wanted = True
                if not self._made.wait(_WAIT_S):
                    return b"null"
            return self._state

    def _overview(self, query: Query) -> bytes:
        now, label, span = self._session.now(), query.get("label", ""), query.get("span", "")
        return self._json(lambda database: overview(database, now, label, span, _moment(query)))

    def _picture(self, query: Query) -> bytes:
        return self._json(lambda database: compared(database, query.get("start", "")))

    def _json(self, read: Callable[[sqlite3.Connection], object]) -> bytes:
        """Null makes the page say that the history cannot be read."""
        return json.dumps(self._history.read(read, _WAIT_S)).encode()

    def _table(self, query: Query) -> bytes | None:
        """A shift's figures, or its stops or parts, as `csi-info --csv` gives them."""

        def read(database: sqlite3.Connection) -> bytes:
            report = ShiftReport(database, self._session.now(), _moment(query)).report
            write_csv(text := io.StringIO(), table_of(database, report, by))
            return text.getvalue().encode(ENCODING)

        by = query.get("by", "shift")
        return self._history.read(read, _WAIT_S) if by in ("shift", "stop", "part") else None


def _moment(query: Query) -> float | date | None:
    """Unix seconds, or a day. None is the present."""
    if not (text := query.get("at")):
        return None
    return date.fromisoformat(text) if "-" in text[1:] else float(text)
