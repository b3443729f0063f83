"""csi-train: labelled recordings in, a run folder out."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.data import data_options
from csi_edge.cli.options.training import add_training_options, training_keywords
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.models.registry import DEFAULT_MODEL, MODELS

if TYPE_CHECKING:
    from csi_edge.training.run import Run

EXAMPLE = "csi-train recordings --pattern '{label}_user{person}_{take}.pcap' -o run"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="RUN",
        help="the run folder; an unfinished training in it is resumed",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the run in that folder")
    parser.add_argument(
        "--from",
        dest="origin",
        type=Path,
        metavar="RUN",
        help="adapt that run's model to DATA, a few recordings from a new site or of new classes",
    )
    parser.add_argument(
        "--model",
        metavar="M",
        help=f"{', '.join(MODELS)}, or your own as package.module:Class (default: {DEFAULT_MODEL})",
    )
    elsewhere = parser.add_argument_group("a network that was trained elsewhere")
    elsewhere.add_argument(
        "--weights",
        type=Path,
        metavar="FILE",
        help="a state dict or safetensors file to start from; --epochs 0 leaves it as it is",
    )
    elsewhere.add_argument(
        "--labels", metavar="A,B,...", help="the classes, in the order of the network's outputs"
    )
    elsewhere.add_argument(
        "--raw",
        action="store_true",
        help="give it the plain amplitudes of all subcarriers, in the radio's order",
    )
    test = parser.add_mutually_exclusive_group()
    test.add_argument(
        "--test-share",
        type=float,
        metavar="SHARE",
        help="of each class's recordings, kept for the final score (default: a test/ folder, "
        "or else 0.15)",
    )
    test.add_argument(
        "--test-on", metavar="FIELD=VALUE", help="keep these recordings for it instead"
    )
    add_training_options(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.training.new_run import remembered_options, train
    from csi_edge.training.run import load_run

    origin = load_run(args.origin) if args.origin else None
    finished = train(
        args.data,
        args.model,
        args.output,
        test_share=args.test_share,
        test_on=args.test_on,
        adapt_from=origin,
        weights=args.weights,
        labels=args.labels,
        raw=args.raw,
        options=data_options(args, remembered_options(origin) if origin else None),
        overwrite=args.overwrite,
        **training_keywords(args),
    )
    if args.json:
        predictions = list(map(asdict, finished.predictions))
        print_json({"run": str(args.output), **finished.summary(), "predictions": predictions})
    else:
        _print_outcome(finished, origin)
    return 0


def _print_outcome(finished: "Run", origin: "Run | None") -> None:
    from csi_edge.events.settings import describe_events
    from csi_edge.training.metrics import wilson_interval

    summary, about = finished.summary(), finished.description
    kept, epochs = summary["best_epoch"], summary["epochs"]
    course = f"{epochs} epochs" if kept == epochs else f"kept epoch {kept} of {epochs}"
    action, course = ("trained", course) if epochs else ("calibrated", "no weight was changed")
    print(
        f"{printable(about.model)}, {about.parameters:,} parameters, {action} on "
        f"{len(about.split.train)} {'simulated ' * about.simulated}windows of "
        f"{about.spec.window}; {course}"
    )
    if about.unused_windows:
        print(f"{about.unused_windows} windows share packets with held-out ones, and were not used")
    rows = []
    for part, scores in about.metrics.items():
        low, high = wilson_interval(scores.accuracy, about.split.trials(part))
        cells = f"{scores.accuracy:.3f}", f"{low:.2f}-{high:.2f}", f"{scores.macro_f1:.3f}"
        rows.append([part, scores.windows, *cells, f"{summary['chance'][part]:.3f}"])
    if rows:
        print_table(["", "windows", "accuracy", "95% interval", "macro F1", "chance"], rows)
    print()
    print_table(
        ["class", "train", "validation", "test", "recall"],
        [
            [label, *counts, "no test" if recall is None else f"{recall:.3f}"]
            for label, (*counts, recall) in (
                (label, each.values()) for label, each in summary["classes"].items()
            )
        ],
    )
    print()
    if about.confidence.threshold == 1:
        causes = "the labels" if epochs else "--labels, --raw and the window"
        print(f"it is no better than guessing, so it answers unknown; check {causes}")
    elif about.confidence.threshold:
        print(f"answers unknown below a confidence of {about.confidence.threshold:.2f}")
    if origin and (added := about.spec.labels[len(origin.description.spec.labels) :]):
        print(printable(f"added to the run's classes: {', '.join(added)}"))
    print(printable(describe_events(about.spec)))
    print(f"wrote {printable(finished.folder)}")
