"""csi-predict"""

import argparse
import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csi_edge.cli.data_options import add_data_options
from csi_edge.cli.model_options import model_data_options
from csi_edge.cli.output import print_json, printable
from csi_edge.errors import blaming

if TYPE_CHECKING:
    from csi_edge.features.timeline import Timeline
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
    with _starting_up():
        from csi_edge.datasets.unlabelled import read_recordings
        from csi_edge.runtime import load

        model = load(args.model, args.threads)

    predictions = _predictions(
        model, read_recordings(args.files, model.spec, model_data_options(args, model))
    )
    if args.json:
        print_json({"predictions": list(predictions)})
        return 0
    for found in predictions:
        print(printable(found["file"]), printable(found["label"]), sep="\t", end="\t")
        print(f"{found['confidence']:.3f}")
    return 0


@contextmanager
def _starting_up() -> Iterator[None]:
    """Imports are most of this command's time. What they make lives until the end, so the
    collector need not search it, now or on exit, and nothing here needs BLAS's pool of threads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _predictions(
    model: "Model", recordings: Iterable[tuple[tuple[str, ...], "Timeline"]]
) -> Iterator[dict[str, Any]]:
    """A recording longer than the window gets the mean of its windows' probabilities."""
    import numpy as np

    for files, timeline in recordings:
        with blaming(files[0]):
            probabilities = [model.probabilities(window) for window in timeline.windows(model.spec)]
        prediction = model.decide(np.mean(probabilities, axis=0))
        for file in files:
            yield {"file": file, **prediction._asdict(), "windows": len(probabilities)}
