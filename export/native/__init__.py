"""Writing a trained network as a `.csi` file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from csi_edge.errors import InputError
from csi_edge.export.native.graph.precision import MOST_LOGIT_ERROR, choose_rounding, engine_of
from csi_edge.export.native.graph.program import UnsupportedError
from csi_edge.export.native.graph.stages import Rounding, to_stages
from csi_edge.export.native.graph.tracing import lower
from csi_edge.export.native.motionnet import motionnet_stages
from csi_edge.export.native.mspoolnet import mspoolnet_stages
from csi_edge.export.native.quantize import Floats
from csi_edge.models.motionnet import MotionNet
from csi_edge.models.mspoolnet import MSPoolNet
from csi_edge.models.network import Network
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.native_file import NativeFile, Stage, to_bytes


class NativeGraph:
    """Raises `UnsupportedError`, which names what the engine lacks."""

    def __init__(self, network: Network, shape: tuple[int, int, int]) -> None:
        network.eval()
        self._special = _special_stages(network, shape)
        self._program = None if self._special else lower(network, shape)
        try:
            if self._program:
                engine_of(self._program, Rounding())
        except InputError as error:
            raise UnsupportedError(f"a network of this size ({error})") from error

    def to_file(self, description: ModelDescription, calibration: Floats | None) -> bytes:
        return to_bytes(self.to_native(description, calibration))

    def to_native(
        self,
        description: ModelDescription,
        calibration: Floats | None,
        most_error: float = MOST_LOGIT_ERROR,
    ) -> NativeFile:
        """int8, calibrated on training windows' features (N, C, T, F), or float32 without them."""
        about = replace(description, precision="float32" if calibration is None else "int8")
        if self._special:
            with torch.no_grad():
                stages, layers = self._special(calibration)
            return NativeFile(about.to_json(), about.precision, stages, tuple(layers))
        assert self._program is not None
        rounding = Rounding()
        if calibration is not None:
            rounding, scheme = choose_rounding(self._program, calibration, most_error)
            about = replace(about, quantization=scheme)
        layers = ["", "", *(step.layer for step in self._program.steps)]
        stages = to_stages(self._program, rounding)
        return NativeFile(about.to_json(), about.precision, stages, tuple(layers))


def _special_stages(
    network: Network, shape: tuple[int, int, int]
) -> Callable[[Floats | None], tuple[list[Stage], list[str]]] | None:
    """Our own two networks have stages that fuse more than the general ones can."""
    if isinstance(network, MSPoolNet) and network.settings.mixer == "pool":
        return partial(mspoolnet_stages, network)
    if isinstance(network, MotionNet):
        return partial(motionnet_stages, network, shape)
    return None
