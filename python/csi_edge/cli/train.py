"""csi-train: labelled recordings in, a run folder out."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.data_options import data_options
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.cli.training_options import add_training_options, chosen_changes, field_values
from csi_edge.errors import CsiWarning, InputError, blaming, needs_extra
from csi_edge.models.registry import DEFAULT_MODEL, MODELS, default_model
from csi_edge.training.configuration import configure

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
        "--model",
        metavar="M",
        help=f"{', '.join(MODELS)} (default: {DEFAULT_MODEL})",
    )
    test = parser.add_mutually_exclusive_group()
    test.add_argument(
        "--test-share",
        type=float,
        default=0.15,
        metavar="SHARE",
        help="of each class's recordings, kept for the final score (default: %(default)s)",
    )
    test.add_argument(
        "--test-on", metavar="FIELD=VALUE", help="keep these recordings for it instead"
    )
    add_training_options(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.datasets.loading import load_dataset
    from csi_edge.training.run import check_free
    from csi_edge.training.splits import Splitter

    configuration = configure(
        args.model or default_model(args.recipe), args.recipe, chosen_changes(args), args.seed
    )
    if not 0 <= args.test_share <= 0.9:
        raise InputError(f"--test-share must be from 0 to 0.9, not {args.test_share}")
    if args.output.exists() and not args.output.is_dir():
        raise InputError(f"{args.output}: is a file, and a run is a folder")
    if not args.overwrite:
        check_free(args.output)
    dataset = load_dataset(args.data, data_options(args))
    with blaming(args.data):
        splitter = Splitter(dataset, configuration.recipe.schedule.validation_share, args.seed)
        if args.test_on:
            split = splitter.held_out_values(*field_values(args.test_on))
        else:
            split = splitter.held_out(args.test_share)

    with needs_extra("train"):
        import torch

        from csi_edge.training.devices import choose_device
        from csi_edge.training.new_run import train_run
    if args.threads:
        torch.set_num_threads(args.threads)
    device = choose_device(args.device)
    finished = train_run(
        args.output, dataset, split, configuration, device, args.overwrite, progress="lines"
    )
    for caution in finished.description.cautions:
        warnings.warn(printable(caution), CsiWarning, stacklevel=1)
    if args.json:
        print_json({"run": str(args.output), **finished.summary()})
    else:
        _print_outcome(finished)
    return 0


def _print_outcome(finished: "Run") -> None:
    from csi_edge.training.metrics import wilson_interval

    summary = finished.summary()
    print(
        f"{summary['model']}, {summary['parameters']:,} parameters, trained on "
        f"{summary['windows']['train']} {'simulated ' * summary['simulated']}windows; "
        f"kept epoch {summary['best_epoch']} of {summary['epochs']}"
    )
    rows = []
    for part, scores in finished.description.metrics.items():
        # Windows of one recording and label are too alike to count as separate trials.
        trials = {(m.hash, m.label) for m in getattr(finished.description.split, part)}
        low, high = wilson_interval(scores.accuracy, len(trials))
        cells = f"{scores.accuracy:.3f}", f"{low:.2f}-{high:.2f}", f"{scores.macro_f1:.3f}"
        rows.append([part, scores.windows, *cells])
    print_table(["", "windows", "accuracy", "95% interval", "macro F1"], rows)
    print(f"wrote {printable(finished.folder)}")
