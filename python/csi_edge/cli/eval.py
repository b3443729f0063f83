"""csi-eval: cross-validate models on one data set, and compare them."""

import argparse
import json
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csi_edge.atomic import write_atomically
from csi_edge.cli.options.data import data_options
from csi_edge.cli.options.training import add_training_options, chosen_changes, count, field_values
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.errors import CsiWarning, InputError, blaming, needs_extra
from csi_edge.models.registry import DEFAULT_MODEL, MODELS
from csi_edge.training.evaluation.studies import STUDIES, list_candidates

if TYPE_CHECKING:
    from csi_edge.training.evaluation.comparison import Protocol

EXAMPLE = "csi-eval recordings --model mspoolnet,cnn --leave-out speed --jobs 2 -o report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="M,M",
        help=f"all, or some of {', '.join(MODELS)} (default: {DEFAULT_MODEL}, or the study's)",
    )
    parser.add_argument("--study", choices=STUDIES, help="one of the papers' comparisons")
    protocol = parser.add_mutually_exclusive_group()
    protocol.add_argument(
        "--folds", type=int, metavar="K", help="stratified, by recording (default: 5)"
    )
    protocol.add_argument("--leave-out", metavar="FIELD", help="test on each of its values in turn")
    protocol.add_argument(
        "--test-on", metavar="FIELD=VALUE", help="test on these, train on the rest"
    )
    parser.add_argument("--repeats", type=count, default=1, metavar="N", help="repeat with N seeds")
    parser.add_argument(
        "--per-class", action="store_true", help="print each model's figures by class"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="REPORT",
        help="an .html file, or a folder for report.html and results.json",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace those files")
    running = parser.add_argument_group("running the folds")
    where = running.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=count, default=1, metavar="N", help="folds at a time")
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="of a Dask cluster, as tcp://HOST:8786"
    )
    running.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        help="for finished folds (default: ~/.cache/csi-edge/folds)",
    )
    running.add_argument("--fresh", action="store_true", help="train finished folds again")
    add_training_options(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.datasets.entries import field_name
    from csi_edge.datasets.loading import load_dataset

    models = [name for names in args.model for name in names.lower().replace(",", " ").split()]
    candidates = list_candidates(models, args.study, args.recipe, chosen_changes(args), args.seed)
    report, results = _outputs(args.output, args.overwrite)
    dataset = load_dataset(args.data, data_options(args))
    with needs_extra("train"):
        from csi_edge.training.evaluation.comparison import Protocol, compare
        from csi_edge.training.evaluation.runner import Runner

    field, values = field_values(args.test_on) if args.test_on else (args.leave_out, [])
    if field is not None:
        with blaming(args.data):
            field = field_name(field, dataset.field_names)
    protocol = Protocol(5 if args.folds is None else args.folds, field, values, args.repeats)
    cache = args.cache or _user_cache() / "csi-edge" / "folds"
    runner = Runner(cache, args.jobs, args.scheduler, args.device, args.threads, args.fresh)
    comparison = compare(dataset, candidates, protocol, runner)

    for caution in comparison.document["cautions"]:
        warnings.warn(printable(caution), CsiWarning, stacklevel=1)
    if results:
        write_atomically(results, json.dumps(comparison.document, indent=2))
    if report:
        with needs_extra("train"):
            from csi_edge.training.evaluation.report import render_report
        write_atomically(report, render_report(comparison).encode(errors="replace"))
    if args.json:
        print_json(comparison.document)
    else:
        _print_tables(comparison.document, protocol, args)
    return 0


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def _outputs(output: Path | None, overwrite: bool) -> tuple[Path | None, Path | None]:
    """Where the report and the JSON go. Checked now, and not after hours of training."""
    if output is None:
        return None, None
    is_page = output.suffix.lower() in (".html", ".htm")
    paths = (output, None) if is_page else (output / "report.html", output / "results.json")
    for path in paths:
        if path and path.exists() and not overwrite:
            raise InputError(f"{path}: already exists; pass --overwrite to replace it")
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    return paths


def _print_tables(document: dict[str, Any], protocol: "Protocol", args: argparse.Namespace) -> None:
    from csi_edge.training.evaluation import tables

    results = document["results"]
    shown = [tables.overview(results)]
    if protocol.field and protocol.values:
        shown.append(tables.accuracy_by(results, protocol.field))
    elif protocol.field:
        shown.append(tables.recall_by_fold(results, document["labels"]))
    if args.study == "degradation":
        shown += map(tables.degradations, results)
    if args.per_class:
        shown += map(tables.per_class, results)
    print(printable(tables.describe(document)))
    for table in shown:
        print()
        print_table(*table)
