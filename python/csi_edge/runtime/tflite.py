"""Running `.tflite` files on LiteRT, or on tflite-runtime where only that has wheels."""

import sys
import threading
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.errors import needs_extra
from csi_edge.features.spec import InputSpec
from csi_edge.runtime.quiet import silenced
from csi_edge.runtime.stock import StockBackend, refusals_of

_ONLY_OLD_RUNTIME = find_spec("tflite_runtime") and not find_spec("ai_edge_litert")

with needs_extra("tflite" if sys.maxsize > 2**32 else "tflite-32bit"):
    _package = import_module("tflite_runtime" if _ONLY_OLD_RUNTIME else "ai_edge_litert")
    _runtime = import_module(f"{_package.__name__}.interpreter")

# The writer names the output of each layer that has weights with this prefix.
LAYER_PREFIX = "layer:"


class Interpreter:
    """A LiteRT interpreter of one input, called by one thread at a time."""

    def __init__(self, content: bytes, threads: int = 1, **options: object) -> None:
        # Allocating prints a notice about XNNPACK, which no option turns off.
        with silenced(2):
            self.raw = _runtime.Interpreter(model_content=content, num_threads=threads, **options)
            self.raw.allocate_tensors()
        self.inputs, self.outputs = self.raw.get_input_details(), self.raw.get_output_details()

    def __call__(self, features: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        self.raw.set_tensor(self.inputs[0]["index"], features)
        self.raw.invoke()
        return [self.raw.get_tensor(output["index"]) for output in self.outputs]


class TfliteBackend(StockBackend):
    isa = f"{'tflite-runtime' if _ONLY_OLD_RUNTIME else 'LiteRT'} {_package.__version__}"

    def __init__(self, content: bytes, spec: InputSpec, threads: int) -> None:
        self._content = content
        self._lock = threading.Lock()
        with refusals_of(self.isa):
            self._interpreter = Interpreter(content, threads)
        takes = [tensor["shape"].tolist() for tensor in self._interpreter.inputs]
        gives = [tensor["shape"].tolist() for tensor in self._interpreter.outputs]
        super().__init__(spec, takes, gives)

    def _run(self, features: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        with self._lock:
            return self._interpreter(features)

    def layer_outputs(self, window: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        outputs = {}
        with self._lock:
            self._probed(self._features(window))
            for tensor in self._probed.raw.get_tensor_details():
                if tensor["name"].startswith(LAYER_PREFIX):
                    values = self._probed.raw.get_tensor(tensor["index"]).astype(np.float32)
                    scale, zero = tensor["quantization"]
                    name = tensor["name"].removeprefix(LAYER_PREFIX)
                    outputs[name] = (values - zero) * scale if scale else values
        return outputs

    @cached_property
    def _probed(self) -> Interpreter:
        return Interpreter(
            self._content,
            experimental_op_resolver_type=_runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
