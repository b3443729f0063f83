"""Options on how events are found, which csi-live and csi-predict --timeline share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csi_edge.live import LiveSettings


def add_event_options(parser: argparse.ArgumentParser, title: str = "events") -> None:
    add = parser.add_argument_group(title).add_argument
    add(
        "--min-confidence",
        type=float,
        metavar="P",
        help="answer `unknown` below this (default: 0.5, or the model's own threshold if higher)",
    )
    add(
        "--idle",
        metavar="A,B",
        type=lambda text: tuple(name.strip() for name in text.split(",") if name.strip()),
        help="classes that are no event (default: those named idle, silence, rest, nm or the like)",
    )
    add(
        "--sliding",
        action="store_true",
        default=None,
        help="label the sliding window, even if the model has a motion detector",
    )
    add("--timeout", type=float, metavar="SECONDS", help="of silence that is a loss (default: 2)")


def given_event_options(args: argparse.Namespace) -> dict[str, object]:
    options = {
        "min_confidence": args.min_confidence,
        "idle": args.idle,
        "sliding": args.sliding,
        "timeout_s": args.timeout,
        "predictions_per_s": getattr(args, "predictions", None),
    }
    return {name: value for name, value in options.items() if value is not None}


def live_settings(args: argparse.Namespace) -> "LiveSettings":
    from csi_edge.live import LiveSettings

    return LiveSettings(**given_event_options(args))  # type: ignore[arg-type]
