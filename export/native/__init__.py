"""Writing a trained network as a `.csi` file."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from csi_edge.errors import InputError
from csi_edge.export.native.layers import LayerWriter
from csi_edge.export.native.motionnet import motionnet_stages
from csi_edge.export.native.mspoolnet import mspoolnet_stages
from csi_edge.models.motionnet import MotionNet
from csi_edge.models.mspoolnet import MSPoolNet
from csi_edge.runtime.native_file import NativeFile, write_native_file


def supports(network: nn.Module) -> bool:
    pools = isinstance(network, MSPoolNet) and network.settings.mixer == "pool"
    return pools or isinstance(network, MotionNet)


def to_native(
    network: nn.Module, description: str, calibration: NDArray[np.float32] | None
) -> NativeFile:
    """int8, calibrated on training windows' features (N, C, T, F), or float32 without them."""
    if not supports(network):
        raise InputError("the native engine cannot run this model; export it as onnx or tflite")
    writer = LayerWriter(network.eval(), calibration)
    if isinstance(network, MSPoolNet):
        stages = mspoolnet_stages(network, writer)
    else:
        assert isinstance(network, MotionNet)
        stages = motionnet_stages(network, writer)
    return NativeFile(description, "float32" if calibration is None else "int8", stages)


def write_native(
    path: Path,
    network: nn.Module,
    description: str,
    calibration: NDArray[np.float32] | None,
) -> None:
    write_native_file(path, to_native(network, description, calibration))
