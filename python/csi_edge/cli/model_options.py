"""Reading data the way that a model's training data was read."""

import argparse
from typing import TYPE_CHECKING

from csi_edge.cli.data_options import data_options
from csi_edge.errors import blaming

if TYPE_CHECKING:
    from csi_edge.datasets.options import DataOptions
    from csi_edge.runtime import Model


def model_data_options(args: argparse.Namespace, model: "Model") -> "DataOptions":
    from csi_edge.datasets.options import DataOptions
    from csi_edge.schema import from_json

    with blaming(model.path):
        remembered = from_json(DataOptions, model.description.data_options, "data_options")
    return data_options(args, remembered)
