"""What a default model's file still knows of its training windows.

The site vote's exemplars are whitened measures, so the measures can be had back from them.
"""

from typing import NamedTuple

import numpy as np

from csi_edge.closed_form.kernel_ridge import (
    OF_EMBEDDINGS,
    OF_MEASURES,
    Array,
    Classifier,
    distances,
)
from csi_edge.errors import InputError
from csi_edge.runtime.native_file import Stage

MOST_ANCHORS = 128
_KINDS = {"embedding": OF_EMBEDDINGS, "motion": OF_MEASURES, "static": OF_MEASURES}


class Windows(NamedTuple):
    """Some windows, as the trained network sees them."""

    points: Array  # their measures, standardised
    logits: Array
    targets: Array
    takes: Array  # equal for the windows of one take

    def pick(self, rows: Array) -> "Windows":
        return Windows(*(each[rows] for each in self))

    def joined(self, *others: "Windows") -> "Windows":
        return Windows(*map(np.concatenate, zip(self, *others, strict=True)))


class OldSite(NamedTuple):
    """A window's measures are its embedding, its motion and its static channel, in that order.

    A point is (measures - origin) * scales. In each of its three `parts`, two training windows
    usually lie 1 apart.
    """

    origin: Array
    scales: Array
    parts: tuple[slice, ...]
    anchors: Windows  # some of the training windows

    @staticmethod
    def of(vote: Stage) -> "OldSite":
        votes = {kind: _classifiers(vote, kind) for kind in _KINDS}
        is_used = votes["embedding"][0].weights.any(0)  # places that were left over have no weight
        try:
            inputs = {kind: [each.inputs()[is_used] for each in votes[kind]] for kind in _KINDS}
        except np.linalg.LinAlgError:
            raise InputError("its site vote was never fitted") from None
        measures = [np.hstack(inputs[kind]) for kind in _KINDS]
        scales = np.hstack(
            [_scales(x, s.least_deviation) for x, s in zip(measures, _KINDS.values(), strict=True)]
        )
        edges = np.cumsum([0, *(each.shape[1] for each in measures)]).tolist()
        origin = np.hstack(measures).mean(0)

        # The towers' own logits are left out. On training windows they agree with the votes.
        logits = np.zeros(1)
        for kind, classifiers in votes.items():
            scores = np.mean([each.own_scores()[is_used] for each in classifiers], 0)
            logits = logits + vote.numbers[f"{kind}_weight"] * scores
        logits /= 1 + vote.numbers["votes_of_site"]
        # Fragments of motions were trained to have no class, and so have no margin.
        margins = np.diff(np.sort(logits)[:, -2:])[:, 0]
        kept = np.flatnonzero(margins >= np.median(margins) / 4)[:MOST_ANCHORS]
        points = (np.hstack(measures) - origin) * scales
        known = Windows(points, logits, logits.argmax(1), ~np.arange(len(points)))
        return OldSite(origin, scales, tuple(map(slice, edges, edges[1:])), known.pick(kept))


def _classifiers(vote: Stage, kind: str) -> list[Classifier]:
    count = int(vote.numbers["towers"]) if kind == "embedding" else len(vote.arrays["reach"])
    return [
        Classifier(*(vote.arrays[f"{kind}.{number}.{name}"] for name in Classifier._fields))
        for number in range(count)
    ]


def _scales(measures: Array, least_deviation: float) -> Array:
    scales = 1 / (measures.std(0) + least_deviation)
    unit = np.median(distances(measures * scales, measures * scales))
    return np.asarray(scales / max(float(unit), 1.0))
