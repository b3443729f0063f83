"""csi-eval: cross-validate models on one data set, and compare them."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.data import data_options
from csi_edge.cli.options.training import add_training_options, count, training_keywords
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.models.registry import DEFAULT_MODEL, MODELS
from csi_edge.training.evaluation.studies import STUDIES

if TYPE_CHECKING:
    from csi_edge.training.evaluation.report import Evaluation

EXAMPLE = "csi-eval recordings --model mspoolnet,cnn --leave-out speed --jobs 2 -o report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="M,M",
        help=f"all, or some of {', '.join(MODELS)}, or your own network or scikit-learn "
        f"classifier as package.module:Class (default: {DEFAULT_MODEL}, or the study's)",
    )
    parser.add_argument("--study", choices=STUDIES, help="one of the papers' comparisons")
    protocol = parser.add_mutually_exclusive_group()
    protocol.add_argument(
        "--folds",
        type=int,
        metavar="K",
        help="stratified, by recording (default: a test/ folder, or else 5)",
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
        help="an .html file, or a folder for report.html, results.json and predictions.csv",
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
    from csi_edge.training.evaluation.comparison import evaluate

    passed_on = "folds", "leave_out", "test_on", "repeats", "study", "overwrite"
    running = "jobs", "scheduler", "cache", "fresh"
    evaluation = evaluate(
        args.data,
        [name for names in args.model for name in names.replace(",", " ").split()],
        options=data_options(args),
        out=args.output,
        **{name: getattr(args, name) for name in (*passed_on, *running)},
        **training_keywords(args),
    )
    if args.json:
        print_json(evaluation.to_json())
    else:
        _print_tables(evaluation, args)
    return 0


def _print_tables(evaluation: "Evaluation", args: argparse.Namespace) -> None:
    from csi_edge.training.evaluation import tables

    results, labels = evaluation.results, evaluation.labels
    shown = [tables.overview(results)]
    if evaluation.field and args.test_on:
        shown.append(tables.accuracy_by(results, evaluation.field))
    elif evaluation.field:
        shown.append(tables.recall_by_fold(results, labels))
    if args.study == "degradation":
        shown += map(tables.degradations, results)
    if args.per_class or len(results) == 1:
        shown += [tables.per_class(result, labels) for result in results]
    print(printable(tables.describe(evaluation)))
    for table in shown:
        print()
        print_table(*table)
