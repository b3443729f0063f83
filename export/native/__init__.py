"""Writing a trained network as a `.csi` file."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from csi_edge.errors import InputError
from csi_edge.export.native.layers import LayerWriter
from csi_edge.export.native.mspoolnet import mspoolnet_stages
from csi_edge.features.spec import InputSpec
from csi_edge.models.mspoolnet import MSPoolNet
from csi_edge.runtime.native_file import NativeFile, write_native_file


def supports(network: nn.Module) -> bool:
    return isinstance(network, MSPoolNet) and network.settings.mixer == "pool"


def to_native(
    network: nn.Module, description: str, calibration: NDArray[np.float32] | None
) -> NativeFile:
    """int8, calibrated on training windows' features (N, C, T, F), or float32 without them."""
    if not supports(network):
        raise InputError("the native engine cannot run this model; export it as onnx or tflite")
    assert isinstance(network, MSPoolNet)
    network.eval()
    stages = mspoolnet_stages(network, LayerWriter(network, calibration))
    return NativeFile(description, "float32" if calibration is None else "int8", stages)


def write_native(
    path: Path,
    network: nn.Module,
    spec: InputSpec,
    description: str,
    calibration: NDArray[np.float32] | None,
) -> None:
    write_native_file(path, to_native(network, description, calibration))
