"""The thresholds and score columns that csi-export and csi-bench share."""

import argparse
import math
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from csi_edge.bench.parity import Parity

SCORE_HEADER = ("windows", "accuracy", "float accuracy", "agreement", "logit error")

_LIMITS = {
    "min_accuracy": "least accuracy",
    "min_agreement": "least top-1 agreement with float",
    "max_accuracy_loss": "most accuracy lost against float; 0.01 is one point",
    "max_logit_error": "most RMS logit error, relative to the logits' own spread",
}


def within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"must be a number from {low} to {high}, not {text!r}")
        return value

    return parse


def add_limit_options(parser: argparse.ArgumentParser, title: str) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group(f"{title} (shares from 0 to 1; a broken one gives status 1)")
    for name, meaning in _LIMITS.items():
        option = f"--{name.replace('_', '-')}"
        group.add_argument(option, type=within(float, 0, 1), metavar="SHARE", help=meaning)
    return group


def typed_limits(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _LIMITS}


def score_cells(scores: "Parity") -> list[str]:
    shares = scores.accuracy, scores.float_accuracy, scores.agreement
    return [
        str(scores.windows),
        *("-" if share is None else f"{share:.1%}" for share in shares),
        "-" if scores.logit_error is None else f"{scores.logit_error:.2%}",
    ]


def score_fields(scores: "Parity") -> dict[str, object]:
    return {**asdict(scores), "accuracy_loss": scores.accuracy_loss}


def size_cell(size: int) -> str:
    return f"{size / 1e3:,.0f} kB"
