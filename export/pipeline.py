"""From a run folder to checked model files."""

import shutil
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from csi_edge.atomic import holding, replacing, write_atomically
from csi_edge.bench import check_set
from csi_edge.bench.parity import (
    UNSCORED,
    Limits,
    Logits,
    Parity,
    default_limits,
    failures,
    score,
    with_typed,
)
from csi_edge.errors import CsiWarning, InputError, blaming, needs_extra
from csi_edge.export.converters import converting
from csi_edge.export.schemes import Features
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec
from csi_edge.runtime import load
from csi_edge.runtime.container import SUFFIXES, Format, float_twin, read_model
from csi_edge.runtime.description import ModelDescription
from csi_edge.training.adaptation import CALIBRATION_BYTES
from csi_edge.training.run import WEIGHTS, Run, load_run

with needs_extra("train"):
    import torch
    from torch import nn

    from csi_edge.export.native.graph.program import UnsupportedError
    from csi_edge.models.layers import with_folded_heads

GRAPHS = {
    "native": "csi_edge.export.native:NativeGraph",
    "onnx": "csi_edge.export.onnx:OnnxGraph",
    "tflite": "csi_edge.export.tflite:TfliteGraph",
}
FAILED = "failed"  # the subfolder for files that failed their check and would replace others
_UNROLLING = (
    "TFLite gets a recurrent layer unrolled, step by step: hundreds of packets take minutes and a "
    "gigabyte to convert, and run several times slower than in the native format or ONNX"
)


class Graph(Protocol):
    """A network converted once, from which the float and the int8 file are both made."""

    def to_file(self, description: ModelDescription, calibration: Features | None) -> bytes: ...


@dataclass(frozen=True, repr=False)
class ExportedFile:
    path: Path
    format: Format
    description: ModelDescription
    scores: Parity  # against PyTorch
    limits: Limits
    failures: list[str]

    def __repr__(self) -> str:
        return f"<{self.path}: {self.description.kind}, {'; '.join(self.failures) or 'passed'}>"


@dataclass(frozen=True, repr=False)
class Export:
    """It also stands for the path of its first file, so `csi_edge.load` takes it."""

    files: list[ExportedFile]
    scored_on: str | None  # "test" or "validation"; None: no recording was held out

    @property
    def path(self) -> Path:
        return self.files[0].path

    @property
    def passed(self) -> bool:
        return not any(file.failures for file in self.files)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        names = ", ".join(file.path.name for file in self.files)
        return (
            f"<Export {self.path.parent}: {names}; check {'passed' if self.passed else 'FAILED'}>"
        )


def export_model(
    run: Run | str | Path,
    out: str | Path,
    quantize: str | None = "int8",
    format: str | Sequence[str] | None = None,
    *,
    model: object = None,
    overwrite: bool = False,
    min_accuracy: float | None = None,
    min_agreement: float | None = None,
    max_accuracy_loss: float | None = None,
    max_logit_error: float | None = None,
) -> Export:
    """Write a run's model files into the folder `out` and check them, as csi-export does.

    `format` is any of "native", "onnx" and "tflite"; by default native where the engine can run the
    network, and else ONNX. `model` is the class of your own network, if `run` is a folder. A failed
    check warns, and shows in the result's `passed`. Its files are kept, but never replace others.
    """
    trained, folder = load_run(run, model), Path(out)
    if quantize not in ("int8", "none", None):
        raise InputError(f"quantize is int8 or none, not {quantize!r}")
    network, description = trained.load_network(), describe(trained)
    with blaming(trained.folder):
        formats = _usable_formats(network, description.spec, format)
    names, int8 = {kind: f"model{SUFFIXES[kind]}" for kind in formats}, quantize == "int8"
    typed = Limits(min_accuracy, None, min_agreement, max_accuracy_loss, max_logit_error)
    # Converting takes long. It is done elsewhere, so that a kill leaves nothing in the folder.
    with holding(folder), tempfile.TemporaryDirectory(prefix="csi-export-") as workshop:
        replaced = _replaced(folder, [folder / name for name in names.values()], int8, description)
        if replaced and not overwrite:
            raise InputError(f"{replaced[0]}: already exists; pass --overwrite to replace it")
        scored_on, checks = _check_set(trained, network)
        trials = trained.description.split.trials(scored_on) if scored_on else None
        features = description.spec.features
        calibration = extract(_calibration_windows(trained), features) if int8 else None
        files = []
        for kind in tqdm(formats, "exporting", unit="format", leave=False, disable=None):
            with blaming(trained.folder):
                path = Path(workshop, names[kind])
                graph = formats[kind] or _open_graph(kind, network, description.spec)
                written = _write_graph(path, kind, graph, description, calibration)
            for loaded in map(load, written):
                about, path = loaded.description, folder / loaded.path.name
                scores = score(
                    loaded.class_scores(checks.windows), checks.labels, checks.logits, trials
                )
                limits = with_typed(default_limits(about.precision, scores), typed)
                files.append(
                    ExportedFile(path, kind, about, scores, limits, failures(scores, limits))
                )
        check_set.write_check_set(Path(workshop), checks, description.weights_hash)
        is_set_aside = bool(replaced) and any(file.failures for file in files)
        target = folder / FAILED if is_set_aside else folder
        files = [replace(file, path=target / file.path.name) for file in files]
        _move_in(Path(workshop), target, description)
    if failed := next((file for file in files if file.failures), None):
        kept = f"; the earlier export in {folder} is unchanged" * is_set_aside
        warnings.warn(f"{failed.path} failed its check: {failed.failures[0]}{kept}", CsiWarning, 2)
    return Export(files, scored_on)


def _calibration_windows(trained: Run) -> NDArray[Any]:
    """The run's kept training windows, up to CALIBRATION_BYTES. A run of large windows keeps more
    than that, for adaptation."""
    windows = trained.samples("calibration").windows
    return windows[: max(1, CALIBRATION_BYTES // windows[0].nbytes)]


def _check_set(run: Run, network: nn.Module) -> tuple[str | None, check_set.CheckSet]:
    """All held-out windows are compared with PyTorch. Only the test ones count for accuracy, if
    there are any: training was steered by the validation windows."""
    split, (windows, labels) = run.description.split, run.samples("held_out")
    part = "test" if split.test else "validation" if split.validation else None
    labels = np.where(
        np.arange(len(labels)) < len(split.test or split.validation), labels, UNSCORED
    )
    logits = torch_logits(network, run.description.spec, windows)
    if not np.isfinite(logits).all():
        raise InputError(f"{run.folder}: the network's output is not finite; train it again")
    return part, check_set.CheckSet(windows, labels, logits)


def _move_in(workshop: Path, folder: Path, description: ModelDescription) -> None:
    """Moves the new files into the output folder, and deletes those of other networks.

    Nothing is replaced until all new files are on that folder's disk. Each model file is usable
    alone, and can tell whether a float twin or check set is its own, so a kill between two renames
    still leaves a working model.
    """
    with ExitStack() as stack:
        for path in sorted(workshop.iterdir()):
            shutil.copyfile(path, stack.enter_context(replacing(folder / path.name)))
    for path in _other_networks(folder, description):
        path.unlink()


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
    graph = _open_graph(kind, network, description.spec)
    return _write_graph(path, kind, graph, description, calibration)


def _open_graph(kind: Format, network: nn.Module, spec: InputSpec) -> Graph:
    if kind == "tflite" and any(isinstance(layer, nn.RNNBase) for layer in network.modules()):
        warnings.warn(_UNROLLING, CsiWarning, 3)
    with converting(kind):
        graph: Graph = resolve_name(GRAPHS[kind])(with_folded_heads(network), spec.feature_shape)
    return graph


def _write_graph(
    path: Path,
    kind: Format,
    graph: Graph,
    description: ModelDescription,
    calibration: Features | None,
) -> list[Path]:
    as_float = replace(description, precision="float32")
    as_int8 = replace(description, precision="int8")
    files: dict[Path, tuple[ModelDescription, Features | None]] = {path: (as_float, None)}
    if calibration is not None:
        files = {path: (as_int8, calibration), float_twin(path): (as_float, None)}
    with converting(kind):
        contents = [graph.to_file(about, features) for about, features in files.values()]
    for file, content in zip(files, contents, strict=True):
        write_atomically(file, content)
    return list(files)


def torch_logits(network: nn.Module, spec: InputSpec, windows: NDArray[Any]) -> Logits:
    with torch.inference_mode():
        features = (torch.from_numpy(extract(window[None], spec.features)) for window in windows)
        return torch.cat([network(one) for one in features]).numpy()


def _usable_formats(
    network: nn.Module, spec: InputSpec, asked: str | Sequence[str] | None
) -> dict[Format, Graph | None]:
    """The formats to write. The native one comes with its graph, because only making that shows
    whether the engine can run the network."""
    formats: dict[Format, Graph | None] = dict.fromkeys(_parse_formats(asked or "native"))
    try:
        if "native" in formats:
            formats["native"] = _open_graph("native", network, spec)
    except UnsupportedError as error:
        problem = f"the native engine has no stage for {error}"
        if asked:
            raise InputError(f"{problem}; use --format onnx,tflite") from error
        warnings.warn(f"{problem}, so the model is written as ONNX", CsiWarning, 3)
        return {"onnx": None}
    return formats


def _parse_formats(asked: str | Sequence[str]) -> list[Format]:
    known = {str(kind): kind for kind in SUFFIXES}
    names = [
        each.strip().lower() for each in (asked.split(",") if isinstance(asked, str) else asked)
    ]
    if not set(names) <= set(known):
        raise InputError(f"--format takes any of {','.join(known)}, not {asked!r}")
    return [known[each] for each in names]


def _replaced(
    folder: Path, paths: list[Path], int8: bool, description: ModelDescription
) -> list[Path]:
    """The files that a new export would replace or delete. Another format may join an export of
    the same weights, whose check set stays the same."""
    taken = [*paths, *(map(float_twin, paths) if int8 else ())]
    taken += _other_networks(folder, description)
    with suppress(InputError):  # a damaged check set is replaced like that of another network
        if check_set.belongs(folder, description.weights_hash):
            return [path for path in taken if path.exists()]
    return [path for path in (*taken, folder / check_set.FILE_NAME) if path.exists()]


def _other_networks(folder: Path, description: ModelDescription) -> list[Path]:
    """The files that an export of other weights left in the folder, in any format."""
    models, found = [folder / f"model{suffix}" for suffix in SUFFIXES.values()], []
    for path in [*models, *map(float_twin, models)]:
        with suppress(InputError):
            if read_model(path).description.weights_hash != description.weights_hash:
                found.append(path)
    return found
