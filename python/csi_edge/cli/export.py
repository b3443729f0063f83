"""csi-export"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csi_edge.cli.options.limit import (
    SCORE_HEADER,
    add_limit_options,
    score_cells,
    score_fields,
    size_cell,
    typed_limits,
)
from csi_edge.cli.output import print_json, print_table, printable
from csi_edge.errors import needs_extra

if TYPE_CHECKING:
    from csi_edge.bench.parity import Limits
    from csi_edge.export.pipeline import Exported

EXAMPLE = "csi-export run --quantize int8 --format native,onnx,tflite -o out"

_FORMATS = ("native", "onnx", "tflite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a folder that csi-train wrote")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="where the files go")
    add(
        "--quantize",
        type=str.lower,
        choices=("int8", "none"),
        default="int8",
        help="int8 (the default) also writes the float twin; none writes float32 alone",
    )
    add(
        "--format",
        type=_formats,
        metavar="LIST",
        help="any of native,onnx,tflite (default: native where the model allows, else onnx)",
    )
    add("--overwrite", action="store_true", help="replace an earlier export")
    add("--json", action="store_true", help="print one JSON document")
    add_limit_options(parser, "limits that replace the default tolerance")


def run(args: argparse.Namespace) -> int:
    from csi_edge.bench.parity import default_limits, failures
    from csi_edge.training.run import load_run

    with needs_extra("train"):
        from csi_edge.export.pipeline import export_run

    trained = load_run(args.run)
    files = export_run(trained, args.output, args.format, args.quantize == "int8", args.overwrite)
    reports = []
    for file in files:
        limits = default_limits(file.description.precision, file.scores.windows)
        limits = typed_limits(args, limits)
        reports.append(_report(file, limits, failures(file.scores, limits)))
    passed = not any(report["failures"] for report in reports)
    if args.json:
        print_json({"files": reports, "simulated": trained.description.simulated, "passed": passed})
    else:
        _print_reports(files, reports)
    return 0 if passed else 1


def _formats(text: str) -> list[str]:
    names = [name.strip() for name in text.lower().split(",")]
    if not set(names) <= set(_FORMATS):
        raise argparse.ArgumentTypeError(f"takes any of {','.join(_FORMATS)}, not {text!r}")
    return list(dict.fromkeys(names))


def _report(file: "Exported", limits: "Limits", failures: list[str]) -> dict[str, Any]:
    return {
        "file": str(file.path),
        "format": file.format,
        "precision": file.description.precision,
        "quantization": file.description.quantization,
        "size_bytes": file.path.stat().st_size,
        **score_fields(file.scores),
        "limits": {name: value for name, value in asdict(limits).items() if value is not None},
        "failures": failures,
    }


def _print_reports(files: list["Exported"], reports: list[dict[str, Any]]) -> None:
    simulated = " of simulated data" if files[0].description.simulated else ""
    print(f"Against PyTorch, on held-out windows{simulated}:")
    rows = [
        (
            file.path,
            file.description.precision,
            size_cell(report["size_bytes"]),
            *score_cells(file.scores),
            "FAILED" if report["failures"] else "passed",
        )
        for file, report in zip(files, reports, strict=True)
    ]
    print_table(("file", "precision", "size", *SCORE_HEADER, "check"), rows)
    print()
    for precision, limits in {report["precision"]: report["limits"] for report in reports}.items():
        bounds = (f"{name.replace('_', ' ')} {value:.3g}" for name, value in limits.items())
        print(f"Tolerance for {precision}: {', '.join(bounds)}")
    for report in reports:
        for note in filter(None, (report["quantization"], *report["failures"])):
            print(printable(f"{report['file']}: {note}"))
