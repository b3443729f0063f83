"""Networks on the general stages, against the best stock runtime behind our own preprocessing."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from numpy.typing import NDArray

import csi_edge
from benchmarks.speed import peers
from benchmarks.speed.models import PAPER_SHAPE, Peer, Row, compare, race
from benchmarks.speed.stock import Shape, prepare, random_windows
from csi_edge.errors import InputError
from csi_edge.features.extract import extract
from csi_edge.runtime.model import Model

SMALL_SHAPE = (1, 200, 52)
OF_USERS = "Residual", "Separable", "Mobile", "Dilated", "Bidirectional", "StockEncoder"
USUAL = [
    *("cnn", "cnn-plain", "cnn-lstm", "lstm", "bilstm", "convlstm", "robodstan"),
    *("transformer", "transformer-flat", "vit", "bivtc", "vit-dwt", "vit-nodwt"),
    *(f"tests.export.user_networks:{name}" for name in OF_USERS),
]
MEAN_TARGET, WORST_TARGET = 2, 1.2


def open_peers(files: Sequence[Path], model: Model) -> dict[Path, Peer]:
    def pipeline(network: peers.Network, windows: NDArray[Any]) -> object:
        return network(extract(windows, model.spec.features))

    found: dict[Path, Peer] = {}
    for path in files:
        try:
            network = (peers.onnx_runtime if path.suffix == ".onnx" else peers.litert)(path)
            pipeline(network, random_windows((1, *model.input_shape)))
        except Exception as error:  # the runtimes' errors have no common base
            print(f"{path} does not run: {error!s:.100}", file=sys.stderr)
        else:
            found[path] = partial(pipeline, network)
    return found


def any_network(names: Sequence[str]) -> Iterator[Row]:
    for shape in (PAPER_SHAPE, SMALL_SHAPE):
        rows = [row for name in names if (row := _race(name, shape))]
        yield from rows
        means = {side: geometric_mean(row[side] for row in rows) for side in ("ours", "peer")}
        yield {"case": "geometric mean", **means, "against": "", "target": MEAN_TARGET}


def _race(name: str, shape: Shape) -> Row | None:
    try:
        files = prepare(name, shape, "default")
    except (InputError, RuntimeError) as error:
        if shape == PAPER_SHAPE:
            raise
        print(f"{name} does not fit {shape}: {error}", file=sys.stderr)
        return None
    model = csi_edge.load(files.int8)
    others = {path.name: peer for path, peer in open_peers(files.stock, model).items()}
    seconds = race({"ours": model}, others, random_windows((1, *shape)), rounds=7)
    case = f"{name.rpartition(':')[2]} {'x'.join(map(str, shape))}, {model.backend.isa}"
    print(f"{case}: {model.description.quantization}", file=sys.stderr)
    return compare(case, seconds, "ours", list(others), WORST_TARGET)
