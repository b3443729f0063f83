"""csi-train: labelled recordings in, a run folder out."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.data import data_options
from csi_edge.cli.options.training import add_training_options, chosen_changes, field_values
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.errors import CsiWarning, InputError, blaming, needs_extra
from csi_edge.models.registry import DEFAULT_MODEL, MODELS, default_model
from csi_edge.training.configuration import Configuration, configure

if TYPE_CHECKING:
    from csi_edge.datasets.dataset import Dataset
    from csi_edge.training.run import Run
    from csi_edge.training.splits import Split

EXAMPLE = "csi-train recordings --pattern '{label}_user{person}_{take}.pcap' -o run"
TEST_SHARE = 0.15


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
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--from",
        dest="origin",
        type=Path,
        metavar="RUN",
        help="adapt that run's model to DATA, a few recordings a class from a new site",
    )
    start.add_argument(
        "--model",
        metavar="M",
        help=f"{', '.join(MODELS)} (default: {DEFAULT_MODEL})",
    )
    test = parser.add_mutually_exclusive_group()
    test.add_argument(
        "--test-share",
        type=float,
        metavar="SHARE",
        help=f"of each class's recordings, kept for the final score (default: {TEST_SHARE})",
    )
    test.add_argument(
        "--test-on", metavar="FIELD=VALUE", help="keep these recordings for it instead"
    )
    add_training_options(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.training.run import check_free, load_run

    origin = load_run(args.origin) if args.origin else None
    configuration = _configure(args, origin)
    if not 0 <= (args.test_share or 0) <= 0.9:
        raise InputError(f"--test-share must be from 0 to 0.9, not {args.test_share}")
    if args.output.exists() and not args.output.is_dir():
        raise InputError(f"{args.output}: is a file, and a run is a folder")
    if not args.overwrite:
        check_free(args.output)
    dataset = _load(args, origin)
    with blaming(args.data):
        split = _split(args, dataset, configuration)

    with needs_extra("train"):
        import torch

        from csi_edge.training.devices import choose_device
        from csi_edge.training.new_run import train_run
    if args.threads:
        torch.set_num_threads(args.threads)
    device = choose_device(args.device)
    finished = train_run(
        args.output, dataset, split, configuration, device, args.overwrite, "lines", origin
    )
    for caution in finished.description.cautions:
        warnings.warn(printable(caution), CsiWarning, stacklevel=1)
    if args.json:
        print_json({"run": str(args.output), **finished.summary()})
    else:
        _print_outcome(finished)
    return 0


def _configure(args: argparse.Namespace, origin: "Run | None") -> Configuration:
    from csi_edge.training.adaptation import configure_adaptation

    if origin is None:
        model = args.model or default_model(args.recipe)
        return configure(model, args.recipe, chosen_changes(args), args.seed)
    if args.recipe != "default" or args.window or args.rate:
        raise InputError("--from keeps the run's recipe, window and rate; leave those options out")
    return configure_adaptation(origin, chosen_changes(args), args.seed)


def _load(args: argparse.Namespace, origin: "Run | None") -> "Dataset":
    from csi_edge.datasets.loading import load_dataset
    from csi_edge.datasets.options import DataOptions
    from csi_edge.schema import from_json

    if origin is None:
        return load_dataset(args.data, data_options(args))
    with blaming(origin.folder):
        remembered = from_json(DataOptions, origin.description.data, "data")
    return load_dataset(args.data, data_options(args, remembered), origin.description.spec)


def _split(args: argparse.Namespace, dataset: "Dataset", configuration: Configuration) -> "Split":
    from csi_edge.training.adaptation import can_hold_out
    from csi_edge.training.splits import Split, Splitter

    if args.origin and not (args.test_on or args.test_share or can_hold_out(dataset)):
        return Split("everything", dataset.examples, (), ())
    splitter = Splitter(dataset, configuration.recipe.schedule.validation_share, args.seed)
    if args.test_on:
        return splitter.held_out_values(*field_values(args.test_on))
    return splitter.held_out(TEST_SHARE if args.test_share is None else args.test_share)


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
    if rows:
        print_table(["", "windows", "accuracy", "95% interval", "macro F1"], rows)
    if threshold := finished.description.confidence.threshold:
        print(f"answers unknown below a confidence of {threshold:.2f}")
    print(f"wrote {printable(finished.folder)}")
