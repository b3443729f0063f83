"""Raw window to logits, called from Python: our engine against NumPy and the best stock runtime."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import csi_edge
from benchmarks.speed import peers
from benchmarks.speed.stock import Shape, prepare, random_windows
from benchmarks.speed.timing import median_seconds
from csi_edge.closed_form.novelty import KNOWN_WINDOWS, Observed, fit_novelty
from csi_edge.models.registry import DEFAULT_MODEL, build_network
from csi_edge.runtime.confidence import Confidence
from csi_edge.runtime.model import Model

Row = dict[str, Any]
Peer = Callable[[NDArray[Any]], object]

PAPER_SHAPE = (2, 450, 256)
OTHER_SHAPES = [(1, 50, 56), (1, 500, 52), (3, 201, 113), (2, 360, 232), (4, 2000, 256)]


def open_peers(files: Sequence[Path], model: Model) -> dict[str, Peer]:
    settings = model.spec.features

    def pipeline(network: peers.Network, windows: NDArray[Any]) -> object:
        return [network(peers.numpy_input(window, settings)[None]) for window in windows]

    found: dict[str, Peer] = {}
    window = random_windows((1, *model.input_shape))
    logits = model.logits(window).ravel()
    for runtime, (open_file, suffixes) in peers.RUNTIMES.items():
        if runtime == "OpenVINO" and model.description.model != "mspoolnet":
            continue  # it takes minutes to compile MotionNet, and then loses to LiteRT
        for path in (path for path in files if path.suffix in suffixes):
            try:
                peer = partial(pipeline, open_file(path))
                error = np.abs(np.ravel(peer(window)) - logits).max()
            except RuntimeError:
                print(f"{runtime} cannot run {path}", file=sys.stderr)
                continue
            if "f32" in path.name and not error < 0.2 * np.abs(logits).max():
                print(f"{runtime} gives other logits than we do with {path}", file=sys.stderr)
            found[f"{runtime} {path.name}"] = peer
    return found


def race(
    ours: dict[str, Model], others: dict[str, Peer], windows: NDArray[Any], rounds: int
) -> dict[str, float]:
    calls = {name: partial(model.logits, windows) for name, model in ours.items()}
    return median_seconds(
        calls | {name: partial(peer, windows) for name, peer in others.items()}, rounds
    )


def compare(
    case: str, seconds: dict[str, float], ours: str, among: Sequence[str], target: float | None
) -> Row:
    best = min(among, key=seconds.__getitem__)
    return {
        "case": case,
        "ours": seconds[ours],
        "peer": seconds[best],
        "against": best,
        "target": target,
    }


def headline(extra_files: Sequence[Path]) -> Iterator[Row]:
    files = prepare("mspoolnet", PAPER_SHAPE)
    ours = {"int8": csi_edge.load(files.int8), "float32": csi_edge.load(files.float32)}
    others = open_peers([*files.stock, *extra_files], ours["int8"])
    seconds = race(ours, others, random_windows((1, *PAPER_SHAPE)), rounds=25)
    isa = ours["int8"].backend.isa
    yield compare(f"int8, {isa}", seconds, "int8", list(others), 4 if isa == "avx2" else 5)
    yield compare(f"float32, {isa}", seconds, "float32", [n for n in others if "f32" in n], 1.5)
    for name in others:
        yield compare("int8, each peer", seconds, "int8", [name], None)


def default_model() -> Iterator[Row]:
    """Ours is all of `predict`, with its check for unfamiliar windows. The peers stop at logits."""
    files, paper = prepare(DEFAULT_MODEL, PAPER_SHAPE), prepare("mspoolnet", PAPER_SHAPE)
    model, windows = _with_novelty_check(files.int8), random_windows((1, *PAPER_SHAPE))
    others = open_peers(files.stock, model)
    seconds = median_seconds(
        {name: partial(peer, windows) for name, peer in others.items()}
        | {
            "logits": partial(model.logits, windows),
            "predict": partial(model.predict, windows[0]),
            "MSPoolNet": partial(csi_edge.load(paper.int8).predict, windows[0]),
        }
    )
    yield compare(f"{DEFAULT_MODEL} logits", seconds, "logits", list(others), None)
    yield compare(f"{DEFAULT_MODEL} predict", seconds, "predict", list(others), 4)
    yield compare(f"{DEFAULT_MODEL} predict", seconds, "predict", ["MSPoolNet"], 0.67)


def _with_novelty_check(path: Path) -> Model:
    """Of as many examples as training keeps at most."""
    model, rng = csi_edge.load(path), np.random.default_rng(0)
    [outputs] = model.backend.logits_and_embeddings(random_windows((1, *model.input_shape)))[1]
    classes, widths = len(model.labels), build_network(DEFAULT_MODEL, model.spec).measure_widths
    logits, measures, noise = (
        rng.random((KNOWN_WINDOWS, width), np.float32)
        for width in (classes, len(outputs), len(model.spec.receivers))
    )
    known = Observed(logits, measures, 1 + noise, np.arange(KNOWN_WINDOWS) % classes)
    check = replace(fit_novelty(known, None, None, widths), limit=1.0)
    model.description = replace(model.description, confidence=Confidence(novelty=check))
    return model


def other_shapes() -> Iterator[Row]:
    for name in dict.fromkeys(("mspoolnet", DEFAULT_MODEL)):
        for shape in (PAPER_SHAPE, *OTHER_SHAPES):
            yield from _shape(name, shape)


def _shape(name: str, shape: Shape) -> Iterator[Row]:
    files = prepare(name, shape)
    ours = {"int8": csi_edge.load(files.int8)}
    others = open_peers(files.stock, ours["int8"])
    label = f"{name} {'x'.join(map(str, shape))}"
    first = compare(
        label, race(ours, others, random_windows((1, *shape)), 5), "int8", list(others), 2
    )
    yield first
    if shape != OTHER_SHAPES[2]:
        return
    best = {first["against"]: others[first["against"]]}
    for form, windows in input_forms(shape).items():
        yield compare(f"{label}, {form}", race(ours, best, windows, 5), "int8", list(best), 2)


def input_forms(shape: Shape) -> dict[str, NDArray[Any]]:
    one = random_windows((1, *shape))
    return {
        "int16": one.view(np.float32).reshape(*one.shape, 2).astype(np.int16),
        "complex128": one.astype(np.complex128),
        "every other packet": np.repeat(one, 2, axis=2)[:, :, ::2],
        "transposed": one.swapaxes(2, 3).copy().swapaxes(2, 3),
        "batch of 1000": np.repeat(one, 1000, axis=0),
    }


def threads() -> Iterator[Row]:
    for name in dict.fromkeys(("mspoolnet", DEFAULT_MODEL)):
        path = prepare(name, PAPER_SHAPE).int8
        models = {"one thread": csi_edge.load(path), "two": csi_edge.load(path, threads=2)}
        for count, target in ((1, 1.5), (64, 1.8)):
            seconds = race(models, {}, random_windows((count, *PAPER_SHAPE)), 15)
            yield compare(
                f"{name}, two threads, batch of {count}", seconds, "two", ["one thread"], target
            )
