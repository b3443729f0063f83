"""preprocess, dwt_denoise, temporal_gate and pool_mixer against NumPy, PyWavelets and PyTorch."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pywt
import torch
from numpy.typing import NDArray
from torch.nn import functional

import csi_edge
from benchmarks.speed import peers
from benchmarks.speed.models import OTHER_SHAPES, PAPER_SHAPE, Row, compare, input_forms
from benchmarks.speed.stock import random_windows
from benchmarks.speed.timing import median_seconds


def _row(
    case: str,
    ours: Callable[[], object],
    name: str,
    peer: Callable[[], object],
    target: float | None = None,
) -> Row:
    return compare(case, median_seconds({"ours": ours, name: peer}, 7), "ours", [name], target)


def preprocess() -> Iterator[Row]:
    cases = {
        "x".join(map(str, shape)): random_windows(shape) for shape in (PAPER_SHAPE, *OTHER_SHAPES)
    }
    amplitudes = np.abs(cases["3x201x113"])
    cases |= input_forms(OTHER_SHAPES[2])
    cases |= {
        f"{kind} amplitudes": amplitudes.astype(kind)
        for kind in ("float16", "float32", "float64", "uint16", "int64")
    }
    cases["amplitudes below 0.1"] = amplitudes / 10_000
    cases["transposed 2x512x256"] = random_windows((2, 256, 512)).swapaxes(1, 2)
    for case, csi in cases.items():
        ours, peer = partial(csi_edge.preprocess, csi), partial(peers.numpy_features, csi)
        yield _row(f"preprocess {case}", ours, "NumPy", peer, 3)


def _pywavelets(matrix: NDArray[Any], wavelet: str) -> object:
    smooth, *details = pywt.wavedec2(matrix, wavelet, level=10)
    limit = float(np.median(np.abs(details[-1][2])) / 0.6745 * np.sqrt(2 * np.log(matrix.size)))
    shrunk = [tuple(band - band.clip(-limit, limit) for band in bands) for bands in details]
    return pywt.waverec2([smooth, *shrunk], wavelet)


def denoise() -> Iterator[Row]:
    warnings.filterwarnings("ignore", "Level value")
    cases = [((234, 300), "db4"), ((50, 56), "db4"), ((2000, 255), "haar"), ((451, 113), "coif5")]
    for index, (shape, wavelet) in enumerate(cases):
        matrix = np.abs(random_windows(shape))
        ours, peer = (partial(f, matrix, wavelet) for f in (csi_edge.dwt_denoise, _pywavelets))
        case = f"dwt_denoise {shape[0]}x{shape[1]} {wavelet}"
        yield _row(case, ours, "PyWavelets", peer, None if index else 3)


def _torch_gate(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
    hidden = functional.gelu(functional.linear(x.mean((0, 2)), *weights[:2]))
    return x * torch.sigmoid(functional.linear(hidden, *weights[2:]))[:, None]


def kernels() -> Iterator[Row]:
    torch.set_num_threads(1)
    for shape in ((32, 225, 32), (32, 250, 7), (16, 1000, 64)):
        tensors = [
            torch.randn(size) for size in (shape, (32, shape[1]), 32, (shape[1], 32), shape[1])
        ]
        ours = partial(csi_edge.temporal_gate, *(tensor.numpy() for tensor in tensors))
        yield _row(f"temporal_gate {shape}", ours, "PyTorch", partial(_torch_gate, *tensors), 2.5)
    for shape in ((80, 32, 2), (64, 56, 56)):
        for last in (False, True):
            layout = torch.channels_last if last else torch.contiguous_format
            tokens = torch.randn(1, *shape).contiguous(memory_format=layout)
            array = (tokens.permute(0, 2, 3, 1) if last else tokens).numpy()
            ours = partial(csi_edge.pool_mixer, array, channels_last=last)
            peer = partial(functional.avg_pool2d, tokens, 3, 1, 1, count_include_pad=False)
            yield _row(f"pool_mixer {shape}{', channels last' * last}", ours, "PyTorch", peer, 2.5)
