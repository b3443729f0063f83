"""csi-teach for a trained network, which it adapts to labelled takes."""

from collections.abc import Sequence
from pathlib import Path

from csi_edge.closed_form.adaptation import Adaptation, adapt
from csi_edge.datasets.loading import load_dataset
from csi_edge.datasets.options import DataOptions
from csi_edge.errors import InputError
from csi_edge.runtime import Model


def adapt_network(
    model: Model, paths: Sequence[Path], options: DataOptions, has_cycle_options: bool
) -> Adaptation:
    if has_cycle_options:
        raise InputError(
            f"{model.path}: is a trained network, to which only the options on data apply; "
            "the others are for taught cycles"
        )
    if options.window or options.rate_hz:
        raise InputError("--from keeps the model's window and rate; leave those options out")
    if len(paths) != 1:
        raise InputError(
            f"{model.path}: is a trained network; name one folder of labelled takes to adapt it "
            "to, as csi-record --classes writes it"
        )
    return adapt(model, load_dataset(paths[0], options, model.spec))
