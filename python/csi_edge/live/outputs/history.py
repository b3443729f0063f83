"""Stores messages in a history."""

from collections import Counter
from collections.abc import Sequence

from csi_edge.errors import warn_again
from csi_edge.events.messages import Message, Status
from csi_edge.history.schema import Row
from csi_edge.history.writer import HistoryWriter
from csi_edge.live.outputs.base import CLOSING_S, Output
from csi_edge.live.rows import RowMaker
from csi_edge.live.wall_clock import UnsetClock


class HistoryOutput(Output):
    name = "history"

    def __init__(self, writer: HistoryWriter, is_live: bool) -> None:
        self.writer, self._rows = writer, RowMaker()
        self._clock = UnsetClock() if is_live else None
        self._loss_origin: float | None = None

    @property
    def problem(self) -> str:
        return self.writer.problem

    @property
    def backlog(self) -> float:
        return self.writer.backlog

    def dropped(self) -> Counter[str]:
        return self.writer.dropped

    def send(self, messages: Sequence[Message]) -> None:
        if self._clock:
            self._clock.follow()
            self.writer.follow_clock(self._clock.origin)
        for each in messages:
            for row in self._rows.rows(each):
                self._add(row, self._clock.origin_of(each.time) if self._clock else None)

    def watch(self, status: Status) -> None:
        if self._clock:
            self._clock.check()

    def close(self) -> None:
        for row in self._rows.end_loss():
            self._add(row, None)
        self.writer.close(CLOSING_S)
        if count := self.writer.waiting_rows:
            cause = self.problem or "the disk is too slow"
            warn_again(f"history: {count} rows were not stored: {cause}")
        if count := self.writer.duplicate_events:
            warn_again(f"history: {count} events were left out, since it holds their time already")

    def _add(self, row: Row, origin: float | None) -> None:
        if row.table == "signal_losses":  # its end is on the clock that gave its start
            origin = self._loss_origin = origin if row.values[1] is None else self._loss_origin
        self.writer.add(row._replace(clock_origin=origin, is_replayed=self._clock is None))
