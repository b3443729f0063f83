"""Adapting an int8 model to a few takes from the test side, as csi-teach --from does."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from csi_edge.closed_form.adaptation import adapt
from csi_edge.datasets.dataset import Dataset, Example
from csi_edge.runtime import Model

DRAWS = 10
_MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def draw(examples: Sequence[Example], takes: int, seed: int) -> tuple[list[Example], list[Example]]:
    """So many recordings of each class, though never all of them, and the other examples."""
    rng, by_class = np.random.default_rng(seed), defaultdict(dict)
    for each in examples:
        by_class[each.label][each.recording] = None
    drawn = {
        (label, recording)
        for label, recordings in by_class.items()
        for recording in rng.permutation(list(recordings))[: min(takes, len(recordings) - 1)]
    }
    is_drawn = [(each.label, each.recording) in drawn for each in examples]
    return tuple(
        [each for each, flag in zip(examples, is_drawn, strict=True) if flag == side]
        for side in (True, False)
    )


class Answers:
    """A model's answers for some examples. `likeliest` ignores `unknown`."""

    def __init__(self, model: Model, data: Dataset, examples: Sequence[Example]) -> None:
        windows = data.windows(examples, model.spec)
        truth = np.array([each.label for each in examples])
        answers = [model.decide(each).label for each in model.unchecked_probabilities(windows)]
        self.rejected, self.right = np.equal(answers, "unknown"), np.equal(answers, truth)
        self.likeliest = np.take(model.labels, model.logits(windows).argmax(1)) == truth


def with_takes(
    model: Model, data: Dataset, new: Sequence[Example], old: Sequence[Example], takes: int
) -> dict[str, float]:
    """The mean of the draws. `old` are examples from the old site that no gradient has seen."""
    figures, at_old_site = defaultdict(list), Answers(model, data, old).right.mean()
    for seed in range(DRAWS):
        drawn, others = draw(new, takes, seed)
        adapted = adapt(model, data, drawn).model
        before, after = Answers(model, data, others), Answers(adapted, data, others)
        figures["right"].append(after.right.mean())
        figures["likeliest is right"].append(after.likeliest.mean())
        figures["gain"].append(after.right.mean() - before.right.mean())
        figures["old site loses"].append(at_old_site - Answers(adapted, data, old).right.mean())
    return {name: fmean(values) for name, values in figures.items()}


def with_strangers(
    model: Model,
    data: Dataset,
    known: Sequence[Example],
    strangers: Sequence[Example],
    takes: int,
) -> dict[str, float]:
    """`strangers` are of classes that the model lacks. One of those is then added from takes."""
    figures = defaultdict(list)
    for seed in range(DRAWS):
        drawn, others = draw(known, takes, seed)
        adapted = adapt(model, data, drawn).model
        after = Answers(adapted, data, others)
        figures["left-out class rejected"].append(Answers(adapted, data, strangers).rejected.mean())
        figures["right answers lost"].append((after.likeliest & after.rejected).mean())

        label = strangers[np.random.default_rng(seed).integers(len(strangers))].label
        added, unseen = draw([each for each in strangers if each.label == label], takes, seed)
        grown = adapt(adapted, data, added).model
        figures["an added class is right"].append(Answers(grown, data, unseen).right.mean())
        lost = after.right.mean() - Answers(grown, data, others).right.mean()
        figures["the others lose by it"].append(lost)
    return {name: fmean(values) for name, values in figures.items()}


def cost(model: Path, takes: Path, *options: str) -> dict[str, float]:
    """Of the whole command. It is started from a small process, whose peak memory it inherits."""
    output = takes.with_suffix(".csi")
    command = (
        "-m",
        "csi_edge",
        "teach",
        takes,
        "--from",
        model,
        "-o",
        output,
        "--overwrite",
        *options,
    )
    printed = subprocess.check_output([sys.executable, "-c", _MEASURE, *command], text=True)
    seconds, kibibytes = map(float, printed.split())
    return {
        "CPU seconds": seconds,
        "peak MB": kibibytes * 1024 / 1e6,
        "file MB": output.stat().st_size / 1e6,
    }
