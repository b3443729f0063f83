"""A running recogniser between a source of packets and its outputs."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from csi_edge.errors import InputError
from csi_edge.events.messages import Message, Status
from csi_edge.firmware_tools.sources import PacketSource
from csi_edge.live.reception.lobby import SILENCE
from csi_edge.live.recognizer import Recognizer

_POLL_S = 0.1


class Output(Protocol):
    """Neither method may wait for the network."""

    def send(self, messages: Sequence[Message]) -> None: ...

    def dropped(self) -> dict[str, int]: ...


class Session:
    def __init__(self, recognizer: Recognizer, source: PacketSource) -> None:
        self.recognizer, self.source = recognizer, source
        self.outputs: list[Output] = []
        self._packets = 0
        self._is_stopping = False

    def run(self, status_every_s: float) -> None:
        """Until the source ends, or `stop` is called."""
        poll_at, status_at = 0.0, time.monotonic() + (status_every_s or math.inf)
        for batch in self.source:
            self._packets += len(batch)
            if found := self.recognizer.feed(batch):
                self._send(found)
            if (now := time.monotonic()) >= poll_at:
                poll_at = now + _POLL_S
                found = self.recognizer.poll(now) if self.source.is_live else []
                if now >= status_at:
                    status_at = now + status_every_s
                    found.append(self.status())
                self._send(found)
            if self._is_stopping:
                break
        found, tracker = self.recognizer.finish(), self.recognizer.tracker
        if not (tracker.was_found or self._is_stopping):
            missing, problem = tracker.lobby.complaint()
            whose = f" from {', '.join(missing)}" if problem == SILENCE else ""
            raise InputError(f"{self.source.name}: {problem}{whose}")
        self._send([*found, self.status()])

    def stop(self) -> None:
        """May be called from a signal handler."""
        self._is_stopping = True

    def status(self) -> Status:
        tracker = self.recognizer.tracker
        signal = tracker.signal if tracker.is_receiving else None
        relays = {each.receiver: each.clock_offset_s for each in self.source.senders()}
        receivers = [
            {
                "receiver": each.name,
                "transmitter": each.stream.transmitter,
                "channel": each.stream.channel,
                "rate_hz": each.rate_hz and round(each.rate_hz, 1),
                "rssi_dbm": each.rssi_dbm,
                "clock_offset_s": (offset := relays.get(each.name)) and round(offset, 3),
            }
            for each in (signal.receivers if signal else ())
        ]
        dropped = self.source.dropped + self.recognizer.dropped
        for output in self.outputs:
            dropped += Counter(output.dropped())
        return Status(round(time.time(), 3), bool(signal), self._packets, receivers, dict(dropped))

    def _send(self, messages: Sequence[Message]) -> None:
        for output in self.outputs:
            output.send(messages)
