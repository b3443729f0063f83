"""Teaching from a simulated shift, and scoring what the model makes of another."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import csi_edge
from csi_edge.datasets.simulator import Shift, block_packets, write_shift
from csi_edge.events.messages import Message
from csi_edge.events.settings import LiveSettings
from csi_edge.runtime.taught import TaughtModel
from examples.scoring import EventScores, Interval, match_events, overlap


def taught_from(shift: Shift, **options: object) -> tuple[TaughtModel, dict[str, str]]:
    """The model, and the true label behind each of its own. Teaching sees no labels."""
    with tempfile.TemporaryDirectory() as folder:
        model = csi_edge.teach(write_shift(folder, shift), **options)
    true, votes = [Interval(*each) for each in shift.timed_events()], defaultdict(Counter)
    for event in _of_type(messages_of(model, shift), "event"):
        found = Interval(event.label, event.start, event.end)
        votes[event.label].update(each.label for each in true if overlap(each, found) > 0.5)
    return model, {label: each.most_common(1)[0][0] for label, each in votes.items() if each}


def messages_of(
    model: TaughtModel, shift: Shift, predictions_per_s: float = 0, dead: Iterable[str] = ()
) -> list[Message]:
    settings = LiveSettings(predictions_per_s=predictions_per_s or 0.5)
    recognizer, found = (
        csi_edge.Recognizer(model, settings, predictions=bool(predictions_per_s)),
        [],
    )
    for block in shift.blocks():
        found += recognizer.feed([e for e in block_packets(shift.setup, block) if e[0] not in dead])
    return found + recognizer.finish()


@dataclass
class ShiftScores:
    events: EventScores
    likely: list[bool] = field(default_factory=list)  # at three quarters of each good cycle
    # For each true kind ("none" for a good cycle): the kinds that were reported.
    kinds: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unknowns: int = 0


def score(shift: Shift, messages: list[Message], names: dict[str, str]) -> ShiftScores:
    cycles = list(zip((Interval(*e) for e in shift.timed_events()), shift.cycles(), strict=True))
    completed = [true for true, (_, fault) in cycles if not fault or fault.kind != "aborted"]
    found = [Interval(names.get(e.label, ""), e.start, e.end) for e in _of_type(messages, "event")]
    scores = ShiftScores(
        EventScores(len(completed), len(found), len(match_events(completed, found)))
    )
    scores.unknowns = len(_of_type(messages, "unknown"))
    deviations, predictions = (
        _of_type(messages, "deviation"),
        iter(_of_type(messages, "prediction")),
    )
    for true, (_, fault) in cycles:
        own = [each for each in deviations if true.start <= (each.start + each.end) / 2 < true.end]
        deviations = [each for each in deviations if each not in own]
        scores.kinds[fault.kind if fault else "none"]["+".join(e.kind for e in own) or "none"] += 1
        due = true.start + 0.75 * (true.end - true.start)
        if (prediction := next((e for e in predictions if e.time >= due), None)) and not fault:
            scores.likely.append(names.get(prediction.likely) == true.label)
    scores.kinds["none"].update(each.kind for each in deviations)  # during a rest
    return scores


def _of_type(messages: list[Message], kind: str) -> list:
    return [each for each in messages if each.type == kind]
