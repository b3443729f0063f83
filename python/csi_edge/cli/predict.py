"""csi-predict"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csi_edge.cli.data_options import add_data_options
from csi_edge.cli.model_options import model_data_options
from csi_edge.cli.output import print_json, printable
from csi_edge.errors import blaming

if TYPE_CHECKING:
    from csi_edge.runtime import Model

EXAMPLE = "csi-predict out/model.csi take.pcap"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a .csi, .onnx or .tflite file")
    add("files", type=Path, nargs="+", metavar="FILE", help="recordings; - is a pcap on stdin")
    add("--threads", type=int, default=1, metavar="N", help="for the model (default: 1)")
    add("--json", action="store_true", help="print one JSON document, with all probabilities")
    add_data_options(parser, labelled=False)


def run(args: argparse.Namespace) -> int:
    from csi_edge.runtime import load

    predictions = _predictions(load(args.model, args.threads), args)
    if args.json:
        print_json({"predictions": list(predictions)})
        return 0
    for found in predictions:
        print(printable(found["file"]), printable(found["label"]), sep="\t", end="\t")
        print(f"{found['confidence']:.3f}")
    return 0


def _predictions(model: "Model", args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """A recording longer than the window gets the mean of its windows' probabilities."""
    import numpy as np

    from csi_edge.datasets.unlabelled import read_recordings

    options = model_data_options(args, model)
    for files, timeline in read_recordings(args.files, model.spec, options):
        with blaming(files[0]):
            probabilities = [model.probabilities(window) for window in timeline.windows(model.spec)]
        prediction = model.decide(np.mean(probabilities, axis=0))
        for file in files:
            yield {"file": file, **prediction._asdict(), "windows": len(probabilities)}
