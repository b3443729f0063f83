"""A running recogniser between a source of packets and its outputs."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from csi_edge.errors import blaming, warn_again
from csi_edge.events.messages import Message, Status
from csi_edge.firmware_tools.packet import Packet, follow_wall_clock
from csi_edge.firmware_tools.sources import PacketSource
from csi_edge.live.cycles import NoCycleAlarm
from csi_edge.live.outputs.base import Output
from csi_edge.live.recognizer import Recognizer

_POLL_S, _WATCH_S, _WAIT_S = 0.1, 1.0, 0.01
_REPLAY_BACKLOG = 0.1  # of an output's queue, above which a replay waits
_PACKETS_AT_ONCE = 128  # so that a motion's ticks are still held when the outputs hear of it


def _parts(batch: Sequence[Packet]) -> Iterator[Sequence[Packet]]:
    return (batch[n : n + _PACKETS_AT_ONCE] for n in range(0, len(batch), _PACKETS_AT_ONCE))


class Session:
    def __init__(
        self, recognizer: Recognizer, source: PacketSource, alarm: NoCycleAlarm | None = None
    ) -> None:
        self.recognizer, self.source, self.alarm = recognizer, source, alarm
        self.outputs: list[Output] = []
        self._is_stopping = False
        self._watch_at = 0.0
        self._problems: dict[str, str] = {}

    def run(self, status_every_s: float) -> None:
        """Until the source ends, or `stop` is called."""
        poll_at, status_at = 0.0, time.monotonic() + (status_every_s or math.inf)
        for batch in self.source:
            for device in self.source.take_interrupted():
                self.send(self.recognizer.interrupt(device))
            for part in (batch,) if self.source.is_live else _parts(batch):
                if found := self.recognizer.feed(part):
                    self.send(found)
                    if not self.source.is_live:
                        self._wait_for_outputs(_REPLAY_BACKLOG)
            self.source.expect(self.recognizer.awaited_ns)
            if (now := time.monotonic()) >= poll_at:
                poll_at = now + _POLL_S
                follow_wall_clock()
                found = self.recognizer.poll(now) if self.source.is_live else []
                if now >= status_at:
                    status_at = now + status_every_s
                    found.append(self.status())
                self.send(found)
                self._watch()
            if self._is_stopping:
                break
        had_signal, found = self.recognizer.is_receiving, self.recognizer.finish()
        if not self._is_stopping:
            with blaming(self.source.name):
                self.recognizer.require_signal()
        self.send(found)
        self.send([replace(self.status(), signal=had_signal)])
        self._wait_for_outputs(0)

    def stop(self) -> None:
        """May be called from a signal handler."""
        self._is_stopping = True

    def send(self, messages: Sequence[Message]) -> None:
        if self.alarm:
            messages = self.alarm.follow(messages, self.source.is_live)
        for output in self.outputs:
            output.send(messages)

    def status(self) -> Status:
        recognizer = self.recognizer
        relays = {each.receiver: each.clock_offset_s for each in self.source.senders()}
        receivers = [
            {
                **each._asdict(),
                "rate_hz": each.rate_hz and round(each.rate_hz, 1),
                "clock_offset_s": (offset := relays.get(each.receiver)) and round(offset, 3),
            }
            for each in recognizer.links()
        ]
        dropped = self.source.dropped + self.recognizer.dropped
        for output in self.outputs:
            dropped += output.dropped()
        problems = {each.name: problem for each in self.outputs if (problem := each.problem)}
        now = round(time.time(), 3)
        return Status(
            now, recognizer.is_receiving, recognizer.packets, receivers, dict(dropped), problems
        )

    def _wait_for_outputs(self, backlog: float) -> None:
        """For when no packets can be missed meanwhile: a file's, or after the last."""
        while not self._is_stopping and any(each.backlog > backlog for each in self.outputs):
            time.sleep(_WAIT_S)
            self.send([])
            self._watch(is_waiting=True)

    def _watch(self, is_waiting: bool = False) -> None:
        if (now := time.monotonic()) < self._watch_at:
            return
        self._watch_at, status = now + _WATCH_S, self.status()
        if is_waiting and any(each.backlog and each.problem for each in self.outputs):
            status = replace(status, signal=False)  # nothing is being recognised
        for output in self.outputs:
            output.watch(status)
            problem = status.problems.get(output.name)
            if problem != self._problems.get(output.name) and not output.warns_itself:
                warn_again(f"{output.name}: {problem or 'works again'}")
        self._problems = status.problems
