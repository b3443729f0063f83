"""What live streams must meet to be used: how long they may be silent, and what they must hold."""

from collections.abc import Iterable
from typing import NamedTuple

from csi_edge.events.settings import LiveSettings
from csi_edge.features.spec import InputSpec
from csi_edge.live.links import LiveStream
from csi_edge.streams.checks import FROZEN, can_spare, refusal
from csi_edge.streams.timing import MIN_COVERAGE, SECOND, Rows, longest_gap, longest_silence

Problems = dict[str, str]  # receiver -> why it cannot be used


class Requirements(NamedTuple):
    trained: InputSpec | None  # the model's, if there is one
    timeout_ns: int  # a receiver that is silent for longer is reported
    longest_pause_ns: int  # after a longer silence, the signal starts afresh

    @staticmethod
    def of(spec: InputSpec | None, settings: LiveSettings, rate_hz: float | None) -> "Requirements":
        timeout_ns, gap_ns = longest_silence(rate_hz, settings.timeout_s), 0
        # A sliding window outlives a loss, as a training window does a gap of up to half of it.
        if spec and rate_hz and settings.slides(spec):
            window_ns = SECOND * spec.packets / rate_hz
            gap_ns = min(round(MIN_COVERAGE * window_ns), longest_gap(rate_hz))
        return Requirements(spec, timeout_ns, max(timeout_ns, gap_ns))

    def can_spare(self, dead: int, receivers: int) -> bool:
        return can_spare(dead, receivers, self.trained) if self.trained else dead < receivers

    def refusals(self, samples: Iterable[tuple[LiveStream, Rows]]) -> Problems:
        """The checks that a file must pass, on some recent packets of each stream."""
        spec = self.trained
        reasons = (
            (each.receiver, refusal(each, rows, spec) if spec else each.is_frozen and FROZEN)
            for each, rows in samples
        )
        return {name: f"the signal {reason}" for name, reason in reasons if reason}

    def overdue(self, durations_ns: dict[str, int], reason: str) -> Problems:
        """Once one receiver has timed out, so have those that are halfway there. Receivers that
        fail together are not last heard at quite the same time."""
        if max(durations_ns.values()) <= self.timeout_ns:
            return {}
        return {name: reason for name, ns in durations_ns.items() if ns > self.timeout_ns / 2}
