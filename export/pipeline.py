"""From a run folder to checked model files."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from tqdm import tqdm

from csi_edge.atomic import write_atomically
from csi_edge.bench import check_set
from csi_edge.bench.parity import Logits, Scores, score
from csi_edge.errors import InputError, blaming
from csi_edge.export import native
from csi_edge.export.converters import converting
from csi_edge.export.schemes import Features
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec
from csi_edge.runtime import load
from csi_edge.runtime.container import SUFFIXES, Format, float_twin, read_model
from csi_edge.runtime.description import ModelDescription
from csi_edge.training.run import WEIGHTS, Run


class Exported(NamedTuple):
    path: Path
    format: Format
    description: ModelDescription
    scores: Scores  # on held-out windows, against PyTorch


def export_run(
    run: Run, folder: Path, formats: Sequence[Format] | None, int8: bool, overwrite: bool
) -> list[Exported]:
    """Write the files, then load each as a user would and score it. `formats=None` is native
    where the engine supports the network, and ONNX otherwise."""
    network, description = run.load_network(), describe(run)
    with blaming(run.folder):
        formats = _usable_formats(network, description.model, formats)
    paths = {kind: folder / f"model{SUFFIXES[kind]}" for kind in formats}
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: not a folder; -o names the folder that the models go in")
    if not overwrite:
        _check_free(folder, list(paths.values()), int8, description)
    spec, held_out = description.spec, run.samples("held_out")
    reference = torch_logits(network, spec, held_out.windows)
    if not np.isfinite(reference).all():
        raise InputError(f"{run.folder}: the network's output is not finite; train it again")
    calibration = extract(run.samples("calibration").windows, spec.features) if int8 else None

    exported = []
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        staging = Path(name)
        for kind in tqdm(formats, "exporting", unit="format", leave=False, disable=None):
            with blaming(run.folder):
                path = staging / paths[kind].name
                written = write_models(path, kind, network, description, calibration)
            for model in map(load, written):
                scores = score(model.logits(held_out.windows), held_out.labels, reference)
                exported.append(Exported(folder / model.path.name, kind, model.description, scores))
        checks = check_set.CheckSet(*held_out, reference)
        check_set.write_check_set(staging, checks, description.weights_hash)
        # In this order, not even a kill leaves two networks in the folder, or one unchecked.
        for path in _other_networks(folder, description):
            path.unlink()
        for path in [folder / check_set.FILE_NAME, *(file.path for file in reversed(exported))]:
            (staging / path.name).replace(path)
    return exported


def describe(run: Run) -> ModelDescription:
    about = run.description
    return ModelDescription(
        model=about.model,
        precision="float32",
        spec=about.spec,
        data_options={**about.data, "manifest": None},  # a path that only this machine has
        training_hashes=tuple(sorted(run.seen_hashes)),
        simulated=about.simulated,
        weights_hash=about.checksums[WEIGHTS],
        confidence=about.confidence,
    )


def write_models(
    path: Path,
    kind: Format,
    network: nn.Module,
    description: ModelDescription,
    calibration: Features | None,
) -> list[Path]:
    """Write `path` in float32, or, given training features, in int8 with its float twin."""
    as_float = replace(description, precision="float32")
    as_int8 = replace(description, precision="int8")
    files: dict[Path, tuple[ModelDescription, Features | None]] = {path: (as_float, None)}
    if calibration is not None:
        files = {path: (as_int8, calibration), float_twin(path): (as_float, None)}
    if kind == "native":
        for file, (about, features) in files.items():
            native.write_native(file, network, about.to_json(), features)
        return list(files)
    with converting(kind):
        writer = import_module(f"csi_edge.export.{kind}")
        graph = writer.Graph(network, description.spec.feature_shape)
        contents = [graph.to_file(about, features) for about, features in files.values()]
    for file, content in zip(files, contents, strict=True):
        write_atomically(file, content)
    return list(files)


def torch_logits(network: nn.Module, spec: InputSpec, windows: NDArray[Any]) -> Logits:
    with torch.inference_mode():
        features = (torch.from_numpy(extract(window[None], spec.features)) for window in windows)
        return torch.cat([network(one) for one in features]).numpy()


def _usable_formats(
    network: nn.Module, name: str, formats: Sequence[Format] | None
) -> Sequence[Format]:
    supported = native.supports(network)
    if formats is None:
        return ["native" if supported else "onnx"]
    if "native" in formats and not supported:
        raise InputError(
            f"the native engine has no stages for this {name} network; use --format onnx,tflite"
        )
    return formats


def _check_free(folder: Path, paths: list[Path], int8: bool, description: ModelDescription) -> None:
    """Another format may join an export of the same weights, whose check set stays the same."""
    taken = [*paths, *(map(float_twin, paths) if int8 else ())]
    taken += _other_networks(folder, description)
    if not check_set.belongs(folder, description.weights_hash):
        taken.append(folder / check_set.FILE_NAME)
    for path in taken:
        if path.exists():
            raise InputError(f"{path}: already exists; pass --overwrite to replace it")


def _other_networks(folder: Path, description: ModelDescription) -> list[Path]:
    """The files that an export of other weights left in the folder, in any format."""
    models, found = [folder / f"model{suffix}" for suffix in SUFFIXES.values()], []
    for path in [*models, *map(float_twin, models)]:
        with suppress(InputError):
            if read_model(path).description.weights_hash != description.weights_hash:
                found.append(path)
    return found
