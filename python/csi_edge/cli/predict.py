"""csi-predict"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csi_edge.cli.commands import BAD_INPUT
from csi_edge.cli.options.data import add_data_options
from csi_edge.cli.options.event import add_event_options, given_event_options
from csi_edge.cli.options.model import model_data_options, starting_up
from csi_edge.cli.output import print_json, printable
from csi_edge.errors import InputError, blaming

if TYPE_CHECKING:
    from csi_edge.datasets.unlabelled import Refusal
    from csi_edge.runtime import Model
    from csi_edge.streams.recording import Timeline

EXAMPLE = "csi-predict out/model.csi take.pcap"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a .csi, .onnx or .tflite file")
    add(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="recordings, folders or manifests; - is stdin",
    )
    add("--threads", type=int, default=1, metavar="N", help="for the model (default: 1)")
    add("--json", action="store_true", help="print one JSON document, with all probabilities")
    add("--timeline", action="store_true", help="list each recording's events and cycle times")
    add_data_options(parser, labelled=False)
    add_event_options(parser, "events, with --timeline")


def run(args: argparse.Namespace) -> int:
    with starting_up():
        from csi_edge.datasets.unlabelled import read_recordings, recordings_in
        from csi_edge.runtime import load

        model = load(args.model, args.threads)

    errors: list[str] = []

    def refuse(error: InputError) -> None:
        """One bad file among many should not cost the others their answers."""
        errors.append(str(error))
        print("csi-predict:", printable(error), file=sys.stderr)

    options = model_data_options(args, model)
    listed = recordings_in(args.files, options, refuse)
    recordings = read_recordings(listed, model.spec, options, refuse)
    if args.timeline:
        from csi_edge.cli.reports.predict_timeline import print_timelines

        print_timelines(args, model, recordings, refuse)
    elif given_event_options(args):
        raise InputError("the options on events apply only with --timeline")
    elif not args.json:
        for found in _predictions(model, recordings, refuse):
            print(printable(found["file"]), printable(found["label"]), sep="\t", end="\t")
            print(f"{found['confidence']:.3f}")
    elif predictions := list(_predictions(model, recordings, refuse)):
        files = [file.path for files in listed for file in files]
        places = {str(path): place for place, path in enumerate(files)}
        if len(places) == len(files):
            predictions.sort(key=lambda found: places[found["file"]])
        print_json({"predictions": predictions, "errors": errors})
    return BAD_INPUT if errors else 0


def _predictions(
    model: "Model", recordings: Iterable[tuple[tuple[str, ...], "Timeline"]], refuse: "Refusal"
) -> Iterator[dict[str, Any]]:
    from csi_edge.datasets.unlabelled import refusing

    for files, timeline in recordings:
        with refusing(refuse), blaming(files[0]):
            answer, windows = model.predict_recording(timeline)
            reason = timeline.withheld(model.spec)
            for file in files:
                yield {"file": file, **answer._asdict(), "windows": windows, "reason": reason}
