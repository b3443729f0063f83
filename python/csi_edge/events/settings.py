"""The choices that a user has in live recognition."""

import re
from dataclasses import dataclass

from csi_edge.errors import InputError
from csi_edge.features.spec import InputSpec, LabelSequence

DECODING_DELAY = 1.0  # windows, from a boundary to the middle of the window that settles it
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


def describe_events(spec: InputSpec) -> str:
    """How a newly trained model will find events, with the default settings."""
    idle = sorted(LiveSettings().idle_labels(spec))
    no_events = f"; no event for {', '.join(idle)}" if idle else ""
    if spec.scene and (motions := spec.scene.motions):
        least, most = zip(*motions.lengths.values(), strict=True)
        return (
            f"events: each motion between rests, of {spec.spell(min(least))} to "
            f"{spec.spell(max(most))} in training, is reported "
            f"{spec.spell(motions.pause + spec.scene.meter.delay)} after its end{no_events}"
        )
    sequence = spec.sequence or LabelSequence()
    delay = spec.spell((DECODING_DELAY + 0.5) * spec.packets)
    habits = {"durations": sequence.durations, "order": sequence.successors}
    learnt = " and ".join(name for name, habit in habits.items() if habit)
    return (
        "events: no rests stand out from the motions in this signal, so the sliding window's "
        f"labels are decoded{f' with the {learnt} of the classes in training' if learnt else ''}; "
        f"each is reported about {delay} after its end{no_events}"
    )
