"""NumPy preprocessing and the stock runtimes. Needs no PyTorch, so that it also runs under qemu."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csi_edge.features.settings import FeatureSettings, Scaling

Floats = NDArray[np.float32]
Network = Callable[[Floats], Any]

# Both runtimes would otherwise report their use to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def numpy_features(
    csi: NDArray[Any], remove_gain: bool = False, scaling: Scaling = "standardized"
) -> Floats:
    """MSPoolNet's equations 3-5 in single precision, in place where NumPy allows."""
    if csi.dtype == np.int16:
        csi = csi.astype(np.float32).view(np.complex64)[..., 0]
    x: Floats = np.abs(csi).astype(np.float32, copy=False)
    if remove_gain:
        x /= np.sqrt(np.einsum("...s,...s->...", x, x) / x.shape[-1])[..., None]
        np.maximum(x, 0.01, out=x)
    else:
        x += 1e-6
    np.log(x, out=x)
    if scaling != "log":
        x -= x.mean(-2, keepdims=True)
    if scaling == "standardized":
        x /= np.sqrt(np.einsum("...ts,...ts->...s", x, x) / x.shape[-2])[..., None, :] + 1e-6
    return x


def numpy_input(csi: NDArray[Any], settings: FeatureSettings) -> Floats:
    """What `extract` gives for one window, where all columns are kept."""
    if settings.has_phase_steps:
        return _with_phase_steps(csi, settings)
    return numpy_features(csi, settings.remove_gain, settings.scaling)


def _with_phase_steps(csi: NDArray[Any], settings: FeatureSettings) -> Floats:
    if csi.dtype == np.int16:
        csi = csi.astype(np.float32).view(np.complex64)[..., 0]
    csi = csi.astype(np.complex64, copy=False)
    features = np.zeros((2 * len(csi), *csi.shape[1:]), np.float32)
    features[: len(csi)] = numpy_features(csi, settings.remove_gain, settings.scaling)
    power = np.square(np.abs(csi))
    products = csi[..., 8:] * csi[..., :-8].conj()
    products *= 1 / (power[..., 8:] + power[..., :-8] + 1e-30)
    total = products.sum(-1, keepdims=True)
    products *= 2 * total.conj() / np.sqrt(np.square(np.abs(total)) + 1e-6)
    features[len(csi) :, :, :-8] = products.imag
    return features


def _fill(tensor: NDArray[Any], features: Floats) -> None:
    if tensor.shape == features.shape:
        tensor[...] = features
    else:  # channels last; NumPy moves one plane at a time much faster than all at once
        for channel, plane in enumerate(features[0]):
            tensor[0, :, :, channel] = plane


def litert(path: Path) -> Network:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = given["quantization"]
    tensor = interpreter.tensor(given["index"])

    def run(features: Floats) -> Any:
        if scale:
            features *= 1 / scale
            features += zero_point
            np.rint(features, out=features).clip(-128, 127, out=features)
        _fill(tensor(), features)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return run


def onnx_runtime(path: Path) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda features: session.run(None, {name: features})[0]


def openvino(path: Path) -> Network:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    tensor = request.get_input_tensor().data

    def run(features: Floats) -> Any:
        if tensor.shape == features.shape:
            return request.infer([features], share_inputs=True)[0]
        _fill(tensor, features)
        return request.infer()[0]

    return run


def ncnn(path: Path) -> Network:
    """With its defaults, which compute in half precision on a CPU that can."""
    from ncnn import Mat, Net

    net = Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = 1, False
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise RuntimeError(f"ncnn cannot load {path}")

    def run(features: Floats) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", Mat(features[0]))
            status, logits = extractor.extract("out0")
        if status:
            raise RuntimeError(f"ncnn cannot run {path}")
        return np.array(logits)

    return run


RUNTIMES: dict[str, tuple[Callable[[Path], Network], tuple[str, ...]]] = {
    "LiteRT": (litert, (".tflite",)),
    "ONNX Runtime": (onnx_runtime, (".onnx",)),
    "OpenVINO": (openvino, (".onnx", ".tflite")),
    "ncnn": (ncnn, (".param",)),
}
