"""csi-bench"""

import argparse
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.data import add_data_options
from csi_edge.cli.options.limit import add_limit_options, score_fields, typed_limits, within
from csi_edge.cli.options.model import model_data_options
from csi_edge.cli.output import print_json
from csi_edge.errors import CsiWarning, InputError

if TYPE_CHECKING:
    from csi_edge.bench.latency import Timing
    from csi_edge.bench.report import DatasetCache, ModelReport, Quality
    from csi_edge.runtime import Model

EXAMPLE = "csi-bench out/model.csi --data recordings"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="model files or export folders")
    add(
        "--data",
        type=Path,
        help="labelled recordings to score (default: the check set that came with the export)",
    )
    add("--runs", type=within(int, 1, 10**6), default=300, metavar="N", help="default: 300")
    add("--threads", type=int, default=1, metavar="N", help="for the model (default: 1)")
    add("--json", action="store_true", help="print one JSON document")
    limits = add_limit_options(parser, "limits")
    limits.add_argument("--check", action="store_true", help="apply csi-export's default tolerance")
    limits.add_argument(
        "--max-latency", type=within(float, 0, 10**6), metavar="MS", help="most at p95, in ms"
    )
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    from csi_edge.bench.device import read_device, spoilers
    from csi_edge.bench.latency import time_models
    from csi_edge.bench.report import DatasetCache, model_paths
    from csi_edge.cli.reports.bench_table import print_fastest, print_reports

    paths = list(model_paths(args.models))
    before = read_device()
    # Before any data is read, which would count as the model's memory.
    timings = time_models(paths, args.threads, args.runs)
    device = read_device()
    spoiled = spoilers(before, device)
    for cause in spoiled:
        warnings.warn(f"the timings are spoiled: {cause}", CsiWarning, stacklevel=1)

    data = args.data and DatasetCache(args.data)
    reports = [_report(*timed, data, args) for timed in zip(paths, timings, strict=True)]
    passed = not any(report.failures for report in reports)
    fastest = min(
        (report for report in reports if not report.failures and _is_within_tolerance(report)),
        key=lambda report: report.timing.latency_ms["p50"],
        default=None,
    )
    if args.json:
        settings = {"threads": args.threads, "runs": args.runs, "spoiled_by": spoiled}
        models = [_fields(report) for report in reports]
        outcome = {"passed": passed, "fastest": fastest and str(fastest.path)}
        print_json({"device": asdict(device), **settings, "models": models, **outcome})
    else:
        print_reports(device, reports, args.threads)
        if len(reports) > 1 or args.models[0].is_dir():
            print_fastest(fastest, any(report.quality.scores for report in reports))
    return 0 if passed else 1


def _is_within_tolerance(report: "ModelReport") -> bool:
    """Of the float model, by csi-export's defaults. No file is recommended without that check."""
    from csi_edge.bench.parity import default_limits, failures

    if not (scores := next(iter(report.quality.scores.values()), None)):
        return False
    if report.description.precision == "float32" and scores.agreement is None:
        return True  # it is its own reference
    limits = default_limits(report.description.precision, scores)
    return not failures(scores, replace(limits, min_mean_recall=None))


def _report(
    path: Path, timing: "Timing", data: "DatasetCache | None", args: argparse.Namespace
) -> "ModelReport":
    from csi_edge.bench.report import ModelReport, check_set_quality, data_quality
    from csi_edge.runtime import load

    model = load(path, args.threads)
    if data is None:
        quality = check_set_quality(model)
    else:
        quality = data_quality(model, data, model_data_options(args, model))
    failures = _failures(model, quality, args)
    if args.max_latency is not None and (p95 := timing.latency_ms["p95"]) > args.max_latency:
        failures.append(f"p95 latency is {p95:.3g} ms, over the limit of {args.max_latency:g} ms")
    size = path.stat().st_size
    return ModelReport(path, model.format, model.description, size, timing, quality, failures)


def _failures(model: "Model", quality: "Quality", args: argparse.Namespace) -> list[str]:
    from csi_edge.bench.parity import Limits, default_limits, failures, with_typed

    limits = Limits(**typed_limits(args))
    if not args.check and limits == Limits():
        return []
    if not quality.scores:
        raise InputError(
            f"{model.path}: nothing to check it on; pass --data, or copy check.safetensors "
            "from its export folder"
        )
    part, scores = next(iter(quality.scores.items()))
    if part == "seen":
        scores = replace(scores, scored_windows=0, accuracy=None, lucky_recall=None)
    if args.check:
        limits = with_typed(default_limits(model.description.precision, scores), limits)
    if model.description.precision == "float32" and scores.agreement is None:
        limits = Limits(limits.min_accuracy, limits.min_mean_recall)  # it is its own reference
    return failures(scores, limits)


def _fields(report: "ModelReport") -> dict[str, object]:
    about, scores = report.description, report.quality.scores
    return {
        "file": str(report.path),
        "format": report.format,
        "model": about.model,
        "precision": about.precision,
        "kind": about.kind,
        "quantization": about.quantization,
        "simulated": about.simulated,
        "input_shape": about.spec.input_shape,
        "size_bytes": report.size_bytes,
        **asdict(report.timing),
        "scores": {name: score_fields(part) for name, part in scores.items()},
        "layers": [loss._asdict() for loss in report.quality.layers],
        "failures": report.failures,
    }
