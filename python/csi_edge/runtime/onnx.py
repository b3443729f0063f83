"""Running `.onnx` files on ONNX Runtime."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import needs_extra
from csi_edge.features.spec import InputSpec
from csi_edge.runtime.stock import StockBackend, refusals_of

# ONNX Runtime's official builds report usage to their vendor unless this is set before the import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

with needs_extra("onnx"):
    import onnxruntime

INPUT_NAME = "features"
# Metadata: in hex, a partial model that only lists the layers' outputs as graph outputs.
# Protocol buffers merge when concatenated, so appending it exposes them without the onnx package.
PROBES_KEY = "csi_edge.probes"

_FATAL_ONLY = 4


def open_session(content: bytes, threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # A tensor may name a file that holds its data. No file lies below the null device.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return onnxruntime.InferenceSession(
        content, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


class OnnxBackend(StockBackend):
    isa = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, content: bytes, spec: InputSpec, threads: int) -> None:
        self._content = content
        with refusals_of(self.isa):
            self._session = open_session(content, threads)
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        super().__init__(spec, [x.shape for x in inputs], [y.shape for y in outputs])

    def _run(self, features: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        outputs: list[NDArray[np.float32]] = self._session.run(None, {INPUT_NAME: features})
        return outputs

    def layer_outputs(self, window: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        names = [output.name for output in self._probed_session.get_outputs()]
        outputs = self._probed_session.run(None, {INPUT_NAME: self._features(window)})
        return dict(list(zip(names, outputs, strict=True))[len(self._widths) :])

    @cached_property
    def _probed_session(self) -> Any:
        with refusals_of(self.isa):
            probes = self._session.get_modelmeta().custom_metadata_map[PROBES_KEY]
            return open_session(self._content + bytes.fromhex(probes))
