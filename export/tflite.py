"""Writing `.tflite` files with litert-torch and the AI Edge quantiser."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from csi_edge.bench.layers import unique_names
from csi_edge.errors import InputError, needs_extra
from csi_edge.export.schemes import Features, Forward, Layer, choose
from csi_edge.runtime.container import SEAL_KEY, blank_seal, close_seal
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.tflite import LAYER_PREFIX, Interpreter

with needs_extra("export-tflite"):
    import litert_torch
    import torch
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils
    from ai_edge_quantizer import qtyping
    from ai_edge_quantizer.quantizer import Quantizer

    from csi_edge.models.network import Network, with_embedding

_WITH_WEIGHTS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}
# These stay in int8 after an int8 layer, where two conversions would cost more than they do.
_FOLLOWERS = {"GELU", "HARD_SWISH", "RELU", "PAD", "MAX_POOL_2D"}
_NOT_BUILT_IN = ("CUSTOM", "STABLEHLO", "DELEGATE")
# The converter names a tensor by its modules: "package.Net/package.Block_0/package.Linear_head;1".
_ATTRIBUTE = re.compile(r"/[\w.]+\.[A-Z][A-Za-z0-9]*_(\w+)")


class TfliteGraph:
    """A network converted once, from which the float and the int8 file are both made."""

    def __init__(self, network: Network, shape: tuple[int, int, int]) -> None:
        converted = litert_torch.convert(with_embedding(network), (torch.zeros(1, *shape),))
        self._model = flatbuffer_utils.read_model_from_bytearray(converted.model_content())
        in_order = sorted(self._model.signatureDefs[0].outputs, key=lambda output: output.name)
        self._model.subgraphs[0].outputs = [output.tensorIndex for output in in_order]
        self._operators = [
            (flatbuffer_utils.opcode_to_name(self._model, operator.opcodeIndex), operator)
            for operator in self._model.subgraphs[0].operators
        ]
        if foreign := {kind for kind, _ in self._operators if kind.startswith(_NOT_BUILT_IN)}:
            raise InputError(f"TFLite has no built-in operator for {', '.join(sorted(foreign))}")
        self._tensors = self._model.subgraphs[0].tensors
        self._layers = self._name_layers()
        self._content = _serialized(self._model)

    def to_file(self, description: ModelDescription, calibration: Features | None) -> bytes:
        content = self._content
        if calibration is not None:
            quantize = partial(self._quantize, calibration)
            content, scheme = choose(self._layers, quantize, _runner, content, calibration)
            description = replace(description, quantization=scheme)
        return _sealed(content, description)

    def _name_layers(self) -> list[Layer]:
        """Name the outputs of operators with weights after their modules, and number the rest."""
        layers = [
            (kind, *(self._tensors[index] for index in (*op.inputs[:2], op.outputs[0])))
            for kind, op in self._operators
            if kind in _WITH_WEIGHTS
        ]
        names = unique_names([_module_of(output.name.decode()) for *_, output in layers])
        for index, tensor in enumerate(self._tensors):
            tensor.name = b"t%d" % index
        named = []
        for name, (kind, source, weights, output) in zip(names, layers, strict=True):
            output.name = f"{LAYER_PREFIX}{name}".encode()
            sizes = math.prod(weights.shape), math.prod(output.shape[:-1])
            channels = None if kind == "FULLY_CONNECTED" else source.shape[-1]
            named.append(Layer(output.name.decode(), *sizes, channels))
        return named

    def _quantize(
        self, calibration: Features, computed: Sequence[Layer], stored: Sequence[Layer]
    ) -> bytes:
        """Ranges are calibrated, never dynamic: tflite-runtime 2.14 runs a dynamic per-channel
        dense layer without complaint and gets it wrong."""
        if not computed and not stored:
            return self._content
        tool, every = Quantizer(self._content), qtyping.TFLOperationName.ALL_SUPPORTED
        if stored:
            tool.add_weight_only_config(_matching([layer.name for layer in stored]), every, 8)
        if computed:
            tool.add_static_config(_matching(self._with_followers(computed)), every, 8, 8)
        signature = self._model.signatureDefs[0]
        feeds = [{signature.inputs[0].name.decode(): features[None]} for features in calibration]
        ranges = tool.calibrate({signature.signatureKey.decode(): feeds}, num_threads=1)
        result = tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
        return bytes(result.quantized_model)

    def _with_followers(self, layers: Sequence[Layer]) -> list[str]:
        names = dict.fromkeys(layer.name for layer in layers)
        for kind, operator in self._operators:
            if kind in _FOLLOWERS and self._tensors[operator.inputs[0]].name.decode() in names:
                names[self._tensors[operator.outputs[0]].name.decode()] = None
        return list(names)


def _runner(content: bytes) -> Forward:
    interpreter = Interpreter(content)
    return lambda features: interpreter(features)[0]


def _module_of(tensor_name: str) -> str:
    deepest = max((_ATTRIBUTE.findall(fused) for fused in tensor_name.split(";")), key=len)
    return ".".join(deepest) or "layer"


def _matching(names: Sequence[str]) -> str:
    """The quantiser picks operators by searching their outputs' names, each ended by ";"."""
    return f"^({'|'.join(map(re.escape, names))});"


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The schema asks for 16-byte alignment, which its generated Python code leaves out."""

    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, 0 if self.data is None else len(self.data))
        return super().Pack(builder)


def _serialized(model: Any) -> bytes:
    model.buffers = [
        _AlignedBuffer(None if buffer.data is None else np.frombuffer(buffer.data, np.uint8))
        for buffer in model.buffers
    ]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _sealed(content: bytes, description: ModelDescription) -> bytes:
    model = flatbuffer_utils.read_model_from_bytearray(content)
    model.metadata = [*(model.metadata or []), schema.MetadataT(SEAL_KEY, len(model.buffers))]
    model.buffers.append(schema.BufferT(blank_seal(description).encode()))
    return close_seal(_serialized(model))
