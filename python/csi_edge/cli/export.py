"""csi-export"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from csi_edge.cli.options.limit import (
    SCORE_HEADER,
    add_limit_options,
    score_cells,
    score_fields,
    size_cell,
    typed_limits,
)
from csi_edge.cli.output import print_json, print_table, printable

if TYPE_CHECKING:
    from csi_edge.export.pipeline import Export, ExportedFile

EXAMPLE = "csi-export run --quantize int8 --format native,onnx,tflite -o out"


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
        metavar="LIST",
        help="any of native,onnx,tflite (default: native where the model allows, else onnx)",
    )
    add("--model", metavar="MODULE:CLASS", help="the class of the run's network, if it is your own")
    add("--overwrite", action="store_true", help="replace an earlier export")
    add("--json", action="store_true", help="print one JSON document")
    add_limit_options(parser, "limits that replace the default tolerance")


def run(args: argparse.Namespace) -> int:
    from csi_edge.export.pipeline import export_model

    export = export_model(
        args.run,
        args.output,
        args.quantize,
        args.format,
        model=args.model,
        overwrite=args.overwrite,
        **typed_limits(args),
    )
    if args.json:
        simulated, files = export.files[0].description.simulated, list(map(_fields, export.files))
        print_json(
            {
                "files": files,
                "simulated": simulated,
                "scored_on": export.scored_on,
                "passed": export.passed,
            }
        )
    else:
        _print_table(export)
    return 0 if export.passed else 1


def _limits(file: "ExportedFile") -> dict[str, float]:
    return {name: value for name, value in asdict(file.limits).items() if value is not None}


def _fields(file: "ExportedFile") -> dict[str, object]:
    return {
        "file": str(file.path),
        "format": file.format,
        "precision": file.description.precision,
        "kind": file.description.kind,
        "quantization": file.description.quantization,
        "size_bytes": file.path.stat().st_size,
        **score_fields(file.scores),
        "limits": _limits(file),
        "failures": file.failures,
    }


def _bound(name: str, value: float) -> str:
    figure = f"{value:g}" if name == "max_logit_difference" else f"{value:.1%}"
    return f"{name.replace('_', ' ')} {figure}"


def _print_table(export: "Export") -> None:
    first = export.files[0]
    scored = f"accuracy on the {first.scores.scored_windows} {export.scored_on} windows"
    print(
        f"Against PyTorch{', on simulated data' * first.description.simulated}; "
        f"{scored if export.scored_on else 'no accuracy, since no recording was held out'}:"
    )
    rows = [
        (
            file.path,
            file.description.kind,
            size_cell(file.path.stat().st_size),
            *score_cells(file.scores),
            "FAILED" if file.failures else "passed",
        )
        for file in export.files
    ]
    print_table(("file", "precision", "size", *SCORE_HEADER, "check"), rows)
    print()
    for precision, limits in {f.description.precision: _limits(f) for f in export.files}.items():
        bounds = ", ".join(_bound(name, value) for name, value in limits.items())
        print(f"Tolerance for {precision} on {first.scores.windows} windows: {bounds}")
    for file in export.files:
        for note in filter(None, (file.description.quantization, *file.failures)):
            print(printable(f"{file.path}: {note}"))
