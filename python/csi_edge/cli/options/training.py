"""The options that `csi-train` and `csi-eval` share."""

import argparse
from pathlib import Path
from typing import Any

from csi_edge.cli.options.data import add_data_options
from csi_edge.models.recipes import RECIPE_NAMES
from csi_edge.training.configuration import named_changes, parse_change

MOST_THREADS = 1024


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder of labelled recordings")
    group = parser.add_argument_group("training")
    group.add_argument(
        "--recipe",
        choices=RECIPE_NAMES,
        default="default",
        help="paper: the preprocessing and training of the model's paper, with nothing added",
    )
    group.add_argument("--epochs", type=int, metavar="N", help="at most this many")
    group.add_argument("--batch-size", type=int, metavar="N")
    group.add_argument("--learning-rate", type=float, metavar="RATE")
    group.add_argument(
        "--denoise",
        nargs="?",
        const="db4",
        metavar="WAVELET",
        help="denoise with a wavelet (db4) first",
    )
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting of the model, its features or its schedule, such as gate=false",
    )
    group.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of the split and the training"
    )
    group.add_argument("--device", choices=("auto", "cpu", "cuda", "mps", "xpu"), default="auto")
    group.add_argument(
        "--threads", type=count, metavar="N", help="for each training (default: all cores)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    add_data_options(parser)


def count(text: str) -> int:
    if not 1 <= (number := int(text)) <= MOST_THREADS:
        raise argparse.ArgumentTypeError(f"must be from 1 to {MOST_THREADS}")
    return number


def training_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Those that `train` and `evaluate` share."""
    names = "recipe", "epochs", "batch_size", "learning_rate", "seed", "device", "threads"
    settings = named_changes(dict(map(parse_change, args.set)), wavelet=args.denoise)
    return {"settings": settings, **{name: getattr(args, name) for name in names}}
