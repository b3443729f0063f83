"""Writing `.onnx` files with PyTorch's exporter and ONNX Runtime's quantiser."""

import ast
import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from csi_edge.bench.layers import unique_names
from csi_edge.bench.parity import relative_error
from csi_edge.errors import needs_extra
from csi_edge.export.schemes import SMALLEST_LAYER, Features, Forward, Layer, choose
from csi_edge.runtime.container import SEAL_KEY, blank_seal, close_seal
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.onnx import INPUT_NAME, PROBES_KEY, open_session

with needs_extra("export-onnx"):
    import onnx
    import onnxscript.optimizer
    import torch
    from onnxruntime import quantization

    from csi_edge.models.network import Network, with_embedding

OPSET = 20  # the first with GELU; ONNX Runtime reads it from 1.17
_OUTPUT_NAMES = ["logits", "embedding"]
_WITH_WEIGHTS = ("Conv", "MatMul", "Gemm", "LSTM", "GRU")
_FLOAT16_ERROR = 1e-3  # more than its rounding, so values are out of its range
_FOLDING_LIMIT = 1 << 28  # elements
# x86 without VNNI adds pairs of products in 16 bits, which 8-bit weights overflow.
_WEIGHT_OPTIONS = {"per_channel": True, "reduce_range": True}


class OnnxGraph:
    """A network converted once, from which the float and the int8 file are both made."""

    def __init__(self, network: Network, shape: tuple[int, int, int]) -> None:
        program: Any = torch.onnx.export(
            with_embedding(network),
            (torch.zeros(1, *shape),),
            input_names=[INPUT_NAME],
            output_names=_OUTPUT_NAMES,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
        # By default large weights keep the transposes and slices that hide them from the quantiser.
        onnxscript.optimizer.optimize(
            program.model, input_size_limit=_FOLDING_LIMIT, output_size_limit=_FOLDING_LIMIT
        )
        self._layers = _name_layers(program.model.graph)
        self._model: onnx.ModelProto = program.model_proto
        _forget_source(self._model)

    def to_file(self, description: ModelDescription, calibration: Features | None) -> bytes:
        content = self._model.SerializeToString()
        if calibration is not None:
            quantize = partial(_quantize, content, calibration)
            content, scheme = choose(self._layers, quantize, _runner, content, calibration)
            description = replace(description, quantization=scheme)
        model = onnx.load_from_string(content)
        made = {name for node in model.graph.node for name in node.output}
        probes = onnx.ModelProto()
        for layer in self._layers:
            if layer.name in made:
                probes.graph.output.add(name=layer.name)
        onnx.helper.set_model_props(
            model,
            {SEAL_KEY: blank_seal(description), PROBES_KEY: probes.SerializeToString().hex()},
        )
        return close_seal(model.SerializeToString())


def _name_layers(graph: Any) -> list[Layer]:
    """Name each operator that has weights, and its output, after its PyTorch module."""
    nodes = [
        node for node in graph if node.op_type in _WITH_WEIGHTS and node.inputs[1].is_initializer()
    ]
    for node, name in zip(nodes, unique_names([_module_of(node) for node in nodes]), strict=True):
        node.name = name
        if not node.outputs[0].is_graph_output():
            node.outputs[0].name = name
    return [_layer(node) for node in nodes]


def _module_of(node: Any) -> str:
    scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
    if len(scopes) > 2:
        return str(scopes[-2])
    return str(node.inputs[1].name).removesuffix(".weight") + ":output"


def _layer(node: Any) -> Layer:
    shape, weights = node.inputs[0].shape, node.inputs[1].const_value.size
    if node.op_type == "Conv":
        return Layer(node.name, weights, math.prod(node.outputs[0].shape[2:]), shape[1])
    return Layer(node.name, weights, math.prod(shape[:-1]), None, node.op_type != "GRU")


def _forget_source(model: onnx.ModelProto) -> None:
    """The exporter records stack traces, which hold paths of the exporting machine."""
    graph = model.graph
    parts = (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for part in parts:
        part.ClearField("metadata_props")


def _runner(content: bytes) -> Forward:
    session = open_session(content)
    return lambda features: session.run(None, {INPUT_NAME: features})[0]


def _quantize(
    original: bytes, calibration: Features, computed: Sequence[Layer], stored: Sequence[Layer]
) -> bytes:
    """Convolutions get calibrated ranges. Dense layers find theirs on each call, which is both
    faster and closer to float in ONNX Runtime, since their results stay in float."""
    model = onnx.load_from_string(original)
    _store_in_int8(model.graph, {layer.name for layer in stored})
    _store_tables_in_float16(model.graph)
    matrices = [layer.name for layer in computed if not layer.channels]
    convolutions = [layer.name for layer in computed if layer.channels]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        if matrices:
            quantization.quantize_dynamic(
                path, path, ["MatMul", "LSTM"], nodes_to_quantize=matrices, **_WEIGHT_OPTIONS
            )
        if convolutions:
            quantization.quantize_static(
                path,
                path,
                _CalibrationReader(calibration),
                op_types_to_quantize=["Conv"],
                nodes_to_quantize=convolutions,
                activation_type=quantization.QuantType.QUInt8,
                # The mean of the windows' extremes: their overall extremes are rare outliers.
                extra_options={"CalibMovingAverage": True},
                **_WEIGHT_OPTIONS,
            )
        return path.read_bytes()


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, calibration: Features) -> None:
        self._feeds = ({INPUT_NAME: features[None]} for features in calibration)

    def get_next(self) -> dict[str, Features] | None:
        return next(self._feeds, None)


def _store_in_int8(graph: onnx.GraphProto, names: set[str]) -> None:
    """Weights become a cast and a product, which ONNX Runtime folds back to float on loading.

    It would run a DequantizeLinear on every call.
    """
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.name in names]:
        if (tensor := tensors.pop(node.input[1], None)) is None:
            continue  # shared with an earlier layer
        name, weights = tensor.name, onnx.numpy_helper.to_array(tensor)
        channel_axis = {"MatMul": weights.ndim - 1, "LSTM": 1, "GRU": 1}.get(node.op_type, 0)
        others = tuple(axis for axis in range(weights.ndim) if axis != channel_axis)
        scale = np.abs(weights).max(others, keepdims=True, initial=1e-30) / np.float32(127)
        levels = np.rint(weights / scale).astype(np.int8)
        tensor.CopyFrom(onnx.numpy_helper.from_array(levels, f"{name}:int8"))
        graph.initializer.append(onnx.numpy_helper.from_array(scale, f"{name}:scale"))
        make = onnx.helper.make_node
        graph.node.insert(0, make("Mul", [f"{name}:float", f"{name}:scale"], [name]))
        graph.node.insert(
            0, make("Cast", [f"{name}:int8"], [f"{name}:float"], to=onnx.TensorProto.FLOAT)
        )


def _store_tables_in_float16(graph: onnx.GraphProto) -> None:
    """Large constants that are no layer's weights, such as the site vote's exemplars."""
    weights = {name for node in graph.node if node.op_type in _WITH_WEIGHTS for name in node.input}
    for tensor in graph.initializer:
        if tensor.data_type != onnx.TensorProto.FLOAT or (name := tensor.name) in weights:
            continue
        table = onnx.numpy_helper.to_array(tensor)
        halves = table.astype(np.float16)
        if table.size >= SMALLEST_LAYER and relative_error(halves, table) <= _FLOAT16_ERROR:
            tensor.CopyFrom(onnx.numpy_helper.from_array(halves, f"{name}:float16"))
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
