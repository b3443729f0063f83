"""A network with random weights, as we export it and as the stock converters do. Cached."""

import math
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.speed import peers
from csi_edge.errors import InputError
from csi_edge.export.converters import converting
from csi_edge.export.native import NativeGraph
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec
from csi_edge.models.layers import with_folded_heads
from csi_edge.models.network import Network
from csi_edge.models.registry import build_network, find_model, import_own
from csi_edge.runtime.description import ModelDescription
from csi_edge.runtime.native_file import write_native_file

CACHE = Path("build/benchmarks")
CLASSES = 10
Shape = tuple[int, int, int]


class Files(NamedTuple):
    int8: Path
    float32: Path
    stock: list[Path]  # "int8" or "f32" is in each name


def random_windows(shape: tuple[int, ...]) -> NDArray[np.complex64]:
    pairs = np.random.default_rng(0).normal(300, 100, (*shape, 2)).round().astype(np.float32)
    return pairs.view(np.complex64)[..., 0]


class Subject(NamedTuple):
    network: Network
    spec: InputSpec
    features: peers.Floats  # to calibrate on
    folder: Path


def make_subject(model: str, shape: Shape, recipe: str) -> Subject:
    """`model` is in the registry, or is package.module:Class. All subcarriers are kept."""
    recipes = find_model(model).recipes
    settings = recipes.get(recipe, recipes["default"]).features
    spec = InputSpec(
        labels=tuple(map(str, range(CLASSES))),
        receivers=tuple(map(str, range(shape[0]))),
        packets=shape[1],
        subcarriers=shape[2],
        rate_hz=None,
        features=replace(settings, columns=tuple(range(shape[2]))),
    )
    torch.manual_seed(0)
    network = build_network(model, spec, own=import_own(model) if ":" in model else None).eval()
    features = extract(random_windows((4, *shape)), spec.features)
    folder = CACHE / f"{model.replace(':', '.')}-{'x'.join(map(str, shape))}-{recipe}"
    return Subject(network, spec, features, folder)


def stock_files(subject: Subject) -> list[Path]:
    """In float32, in int8 with calibrated ranges, and in int8 with ranges found on each call.
    The peers get the folded attention heads too. TFLite unrolls a layer that recurs over the
    packets, which takes minutes and then loses to ONNX Runtime, so that is left out."""
    network, features = with_folded_heads(subject.network), subject.features
    # So that a changed network is converted again.
    stamp = zlib.crc32(repr((network, subject.spec.features)).encode())
    folder, files = subject.folder / f"{stamp:08x}", []
    folder.mkdir(parents=True, exist_ok=True)
    recurrent = any(isinstance(layer, torch.nn.RNNBase) for layer in network.modules())
    tflite = not recurrent or any(isinstance(layer, torch.nn.Conv2d) for layer in network.modules())
    for kind, write in [("onnx", _write_onnx), ("tflite", _write_tflite)][: 1 + tflite]:
        paths = [folder / f"stock_{name}.{kind}" for name in ("f32", "int8", "dynamic_int8")]
        if not all(path.exists() for path in paths):
            try:
                with converting(kind):
                    write(network, features, *paths)
            except InputError as error:
                print(f"{folder.parent.name}: {error}", file=sys.stderr)
        files += [path for path in paths if path.exists()]
    return files


def prepare(model: str, shape: Shape, recipe: str = "paper") -> Files:
    network, spec, features, folder = subject = make_subject(model, shape, recipe)
    about = ModelDescription(model, "int8", spec)
    graph = NativeGraph(with_folded_heads(network), spec.feature_shape)
    int8, float32 = folder / "model.csi", folder / "model.float.csi"
    # Nothing goes back to float for its error, which is not held against the peers either.
    write_native_file(int8, graph.to_native(about, features, most_error=math.inf))
    write_native_file(float32, graph.to_native(about, None))
    stock = stock_files(subject)
    if model == "mspoolnet":  # ncnn has no layers for much of MotionNet's front end
        stock.append(stock[0].with_name("stock_f32.ncnn.param"))
        if not stock[-1].exists():
            _write_ncnn(network, features, stock[-1].with_name("stock_f32.pt"))
    return Files(int8, float32, stock)


def _write_ncnn(network: torch.nn.Module, features: peers.Floats, script: Path) -> None:
    """Beside `script`. The tools that make ncnn's int8 files are not in its wheels."""
    import pnnx

    example = torch.tensor(features[:1])
    torch.jit.trace(network, example).save(script)
    shape = ",".join(map(str, example.shape))
    command = [pnnx.EXEC_PATH, script.name, f"inputshape=[{shape}]", "fp16=0"]
    subprocess.run(command, cwd=script.parent, capture_output=True, check=True)


def _write_onnx(
    network: torch.nn.Module, features: peers.Floats, plain: Path, int8: Path, dynamic: Path
) -> None:
    import onnx
    import onnxscript.optimizer
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = ({"x": one[None]} for one in features)

        def get_next(self) -> Any:
            return next(self.feeds, None)

    example = (torch.tensor(features[:1]),)
    program: Any = torch.onnx.export(network, example, input_names=["x"])
    # By default large weights keep the slices that hide them from the quantiser.
    onnxscript.optimizer.optimize(
        program.model, input_size_limit=1 << 28, output_size_limit=1 << 28
    )
    program.save(plain, external_data=False)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(plain, int8, Reader(), per_channel=True, activation_type=unsigned)
    # Its shape inference trips over the shapes that the exporter records for weights.
    graph = onnx.load(plain)
    graph.graph.ClearField("value_info")
    quantization.quantize_dynamic(graph, dynamic, ["MatMul", "LSTM"])


def _write_tflite(
    network: torch.nn.Module, features: peers.Floats, plain: Path, int8: Path, dynamic: Path
) -> None:
    import litert_torch
    from ai_edge_quantizer import quantizer, recipe

    litert_torch.convert(network, (torch.tensor(features[:1]),)).export(str(plain))
    job = quantizer.Quantizer(str(plain), recipe.static_wi8_ai8())
    for edge in ("INPUT", "OUTPUT"):  # converting inside the runtime is quicker than in NumPy
        job.update_quantization_recipe(".*", edge, algorithm_key="no_quantize")
    ranges = job.calibrate({"serving_default": [{"args_0": one[None]} for one in features]})
    int8.write_bytes(job.quantize(ranges).quantized_model)
    job = quantizer.Quantizer(str(plain), recipe.dynamic_wi8_afp32())
    dynamic.write_bytes(job.quantize().quantized_model)
