"""What the page shows. It is put together only while a browser is asking for it."""

import base64
import json
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from csi_edge.events.messages import Drift, Event, Message, Prediction, SignalLost, Unknown
from csi_edge.events.motion import amplitudes
from csi_edge.firmware_tools.address import Address
from csi_edge.live.reception.signal import Signal
from csi_edge.live.session import Session
from csi_edge.live.web.server import WebServer
from csi_edge.streams.ticks import History

MAX_EVENTS = 50
_FRESH_S = 0.1  # a state that is younger serves every browser
_WAIT_S = 1.0
_HEAT_TICKS, _HEAT_BANDS = 300, 64
_HEAT_RANGE = 5.0  # times the mean change
_LEAST_HEAT_RANGE = 0.15  # of the mean amplitude, so that noise alone stays pale


class Dashboard:
    """An output of the session. Only `state` runs on the server's threads."""

    def __init__(self, session: Session, address: Address) -> None:
        self._session, self._model = session, session.recognizer.model
        self._events: deque[Message] = deque(maxlen=MAX_EVENTS)
        self._counts: Counter[str] = Counter()
        self._prediction: Prediction | None = None
        self._loss: SignalLost | None = None
        self._differences: tuple[str, ...] = ()
        self._quiet_calls = 0  # in a row, of `send` with no message
        self._made = threading.Condition()
        self._state, self._made_at, self._is_wanted = b"null", 0.0, False
        self.server = WebServer(address, self.state)

    def __enter__(self) -> Self:
        self.server.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.__exit__()

    def dropped(self) -> dict[str, int]:
        return {"browser connections": self.server.turned_away}

    def state(self) -> bytes:
        """JSON; null if recognition stands still, since an old state would pass for the present."""
        with self._made:
            if time.monotonic() - self._made_at > _FRESH_S:
                self._is_wanted = True
                if not self._made.wait(_WAIT_S):
                    return b"null"
            return self._state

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
        if isinstance(message, Prediction):
            self._prediction, self._loss = message, None
        elif isinstance(message, SignalLost):
            self._prediction, self._loss = None, message
        elif isinstance(message, Drift):
            self._differences = message.differences
        if isinstance(message, Event):
            self._counts[message.label] += 1
        if isinstance(message, Event | Unknown | SignalLost):
            self._events.appendleft(message)

    def _describe(self) -> dict[str, Any]:
        model, tracker = self._model, self._session.recognizer.tracker
        signal = tracker.signal if tracker.is_receiving else None
        return {
            "model": f"{model.path.name} · {model.description.model} {model.description.precision}",
            "simulated": model.description.simulated,
            "labels": model.labels,
            "counts": [self._counts[label] for label in model.labels],
            "prediction": self._prediction and self._prediction.to_dict(),
            "loss": None if signal or not self._loss else self._loss.to_dict(),
            "differences": self._differences,
            "events": [each.to_dict() for each in self._events],
            "status": self._session.status().to_dict(),
            "view": self._view(signal) if signal and signal.spotter.history.end else None,
        }

    def _view(self, signal: Signal) -> dict[str, Any]:
        spec, history, window = self._model.spec, signal.spotter.history, signal.spotter.window
        scene, first = spec.scene, history.end - spec.packets
        gate = None if window is None else self._model.gate_weights(window)
        levels = [(tick - first, level) for tick, level in signal.levels]
        return {
            "start": signal.timebase.time(first),
            "end": signal.timebase.time(history.end),
            "heat": _heat(history, first, scene.meter.columns if scene else spec.features.columns),
            "levels": [(round(t / spec.packets, 4), round(level, 3)) for t, level in levels],
            "threshold": scene.motions.threshold if scene and scene.motions else None,
            "gate": None if gate is None else gate.astype(float).round(3).tolist(),
            "gate_start": (signal.spotter.window_first - first) / spec.packets,
        }


def _heat(history: History, first: int, columns: tuple[int, ...]) -> dict[str, Any]:
    """Each band's change from its median, as bytes (receivers, bands, ticks) around 128."""
    count = min(_HEAT_TICKS, history.end - first)
    ticks = np.linspace(first, history.end - 1, count).astype(np.int64)
    known = ticks[ticks >= 0]
    found = amplitudes(history.take(known), columns)
    width = -(-len(columns) // _HEAT_BANDS)
    bands = sum(found[..., n : len(columns) // width * width : width] for n in range(width))
    change = (bands - np.sort(bands, axis=1)[:, len(known) // 2, None]) / width
    change /= (_HEAT_RANGE * np.abs(change).mean((1, 2), keepdims=True)).clip(_LEAST_HEAT_RANGE)
    image = np.full((len(change), change.shape[2], count), 128, np.uint8)
    image[..., count - len(known) :] = 128 + 127 * change.clip(-1, 1).transpose(0, 2, 1)
    return {"shape": image.shape, "data": base64.b64encode(image.tobytes()).decode()}
