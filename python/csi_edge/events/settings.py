"""The choices that a user has in live recognition."""

import re
from dataclasses import dataclass

from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec

_PREDICTIONS_PER_S = 10
_LEAST_HOPS_PER_WINDOW = 8
_IDLE_NAMES = re.compile(
    r"idle|silence|rest(ing)?|still|static|empty|none|nothing|background|nm"
    r"|no[-_ ]?(motion|movement|activity)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LiveSettings:
    predictions_per_s: float | None = None  # by default 10, and at least 8 a window
    min_confidence: float = 0.5  # on top of the model's own threshold for `unknown`
    timeout_s: float = 2.0  # a receiver that is silent for this long is lost
    idle: tuple[str, ...] | None = None  # classes that are no event; by default found by name
    sliding: bool = False  # label the sliding window, even if the model has a motion detector

    def __post_init__(self) -> None:
        limits = {
            "the number of predictions a second": (self.predictions_per_s, 0.01, 1000),
            "the least confidence": (self.min_confidence, 0, 1),
            "the timeout in seconds": (self.timeout_s, 0.5, 60),
        }
        for name, (value, lowest, highest) in limits.items():
            if value is not None and not lowest <= value <= highest:
                raise InputError(f"{name} must be from {lowest:g} to {highest:g}, not {value}")

    def slides(self, spec: InputSpec) -> bool:
        return self.sliding or not (spec.scene and spec.scene.motions)

    def hop(self, spec: InputSpec, rate_hz: float) -> int:
        """Ticks from one prediction to the next."""
        if self.predictions_per_s:
            return max(1, min(round(rate_hz / self.predictions_per_s), spec.packets))
        usual = round(rate_hz / _PREDICTIONS_PER_S)
        return max(1, min(usual, spec.packets // _LEAST_HOPS_PER_WINDOW))

    def idle_labels(self, spec: InputSpec) -> frozenset[str]:
        if self.idle is None:
            named = frozenset(filter(_IDLE_NAMES.fullmatch, spec.labels))
            if spec.scene is None:
                return named
            # An arm may well carry an `empty` box.
            motions = spec.scene.motions
            return named.difference(motions.lengths if motions else spec.scene.moving)
        labels = {label.casefold(): label for label in spec.labels}
        for name in self.idle:
            if name.casefold() not in labels:
                raise InputError(f"the model has no class {name!r}, only {', '.join(spec.labels)}")
        return frozenset(labels[name.casefold()] for name in self.idle)
