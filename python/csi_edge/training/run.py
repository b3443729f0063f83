"""A run folder: what `csi-train` writes and `csi-export` reads. Only the network needs PyTorch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from csi_edge.atomic import write_atomically
from csi_edge.errors import InputError, blaming, needs_extra
from csi_edge.features.spec import InputSpec
from csi_edge.models.recipes import Schedule
from csi_edge.models.registry import build_network, find_model
from csi_edge.models.settings import Settings
from csi_edge.runtime.confidence import Confidence
from csi_edge.schema import check_version, from_json
from csi_edge.training.history import Epoch, kept_epoch
from csi_edge.training.metrics import Scores

if TYPE_CHECKING:
    from csi_edge.models.network import Network

VERSION = 1
DESCRIPTION = "run.json"
WEIGHTS = "weights.safetensors"
SAMPLES = {"calibration": "calibration.safetensors", "held_out": "held_out.safetensors"}
CHECKPOINT = "checkpoint.safetensors"

SampleKind = Literal["calibration", "held_out"]


class Samples(NamedTuple):
    windows: NDArray[Any]  # raw, as `extract` takes them
    labels: NDArray[np.int64]


@dataclass(frozen=True)
class Member:
    """One window of the split."""

    name: str
    label: str
    hash: str  # of its recording's content


@dataclass(frozen=True)
class Members:
    train: tuple[Member, ...]
    validation: tuple[Member, ...]
    test: tuple[Member, ...]


@dataclass(frozen=True)
class RunDescription:
    version: int
    model: str
    settings: dict[str, Any]  # of the architecture; their type depends on the model
    parameters: int
    recipe: str
    schedule: Schedule
    augmentations: tuple[str, ...]
    seed: int
    data_path: str
    data: dict[str, Any]  # the data options
    simulated: bool
    metrics: dict[str, Scores]  # "validation" and "test", where recordings were kept for them
    cautions: tuple[str, ...]
    spec: InputSpec
    history: tuple[Epoch, ...]
    split: Members
    checksums: dict[str, str]  # file name -> SHA-256
    confidence: Confidence = field(default_factory=Confidence)
    adapted_from: str | None = None  # the folder of the run that this one went on from
    inherited_hashes: tuple[str, ...] = ()  # of the recordings that that run had seen


@dataclass(frozen=True)
class Run:
    folder: Path
    description: RunDescription

    @property
    def seen_hashes(self) -> frozenset[str]:
        split = self.description.split
        own = (member.hash for member in split.train + split.validation)
        return frozenset((*own, *self.description.inherited_hashes))

    @property
    def settings(self) -> Settings:
        with blaming(self.folder / DESCRIPTION):
            kind = type(find_model(self.description.model).settings)
            return from_json(kind, self.description.settings, "settings")

    def load_network(self) -> "Network":
        """On the CPU, in evaluation mode."""
        with needs_extra("train"):
            import torch
        weights = {name: torch.tensor(array) for name, array in self._read(WEIGHTS).items()}
        network = build_network(self.description.model, self.description.spec, self.settings)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(
                f"{self.folder / WEIGHTS}: not the weights of the model in {DESCRIPTION}"
            ) from error
        return network.eval()

    def samples(self, kind: SampleKind) -> Samples:
        """Training windows for calibration, or held-out ones: test first, then validation."""
        arrays = self._read(SAMPLES[kind])
        if "complex_windows" in arrays:
            return Samples(arrays["complex_windows"].view(np.complex64), arrays["labels"])
        return Samples(arrays["windows"], arrays["labels"])

    def summary(self) -> dict[str, Any]:
        run = self.description
        return {
            "model": run.model,
            "recipe": run.recipe,
            "parameters": run.parameters,
            "labels": list(run.spec.labels),
            "input_shape": list(run.spec.input_shape),
            "data": run.data_path,
            "simulated": run.simulated,
            "seed": run.seed,
            "epochs": len(run.history),
            "best_epoch": kept_epoch(run.history, run.schedule).number,
            "windows": {part: len(members) for part, members in vars(run.split).items()},
            "accuracy": {part: scores.accuracy for part, scores in run.metrics.items()},
            "macro_f1": {part: scores.macro_f1 for part, scores in run.metrics.items()},
            "confidence": asdict(run.confidence),
            "adapted_from": run.adapted_from,
            "cautions": list(run.cautions),
        }

    def _read(self, name: str) -> dict[str, NDArray[Any]]:
        content = (self.folder / name).read_bytes()
        if hashlib.sha256(content).hexdigest() != self.description.checksums.get(name):
            raise InputError(f"{self.folder / name}: cut or altered since it was written")
        return load(content)


def is_run(path: Path) -> bool:
    return (path / DESCRIPTION).is_file() or (path / CHECKPOINT).is_file()


def check_free(folder: Path) -> None:
    """Refuse a folder where a new run would replace anything but its own checkpoint."""
    for name in (DESCRIPTION, *(() if is_run(folder) else (WEIGHTS, *SAMPLES.values()))):
        if (folder / name).exists():
            raise InputError(
                f"{folder}: already holds a run ({name}); pass --overwrite to replace it"
            )


def load_run(folder: Path) -> Run:
    path = folder / DESCRIPTION
    if not path.is_file():
        if is_run(folder):
            raise InputError(f"{folder}: training is unfinished; repeat csi-train to resume it")
        cause = (
            f"not a run folder, as it has no {DESCRIPTION}" if folder.exists() else "no such folder"
        )
        raise InputError(f"{folder}: {cause}")
    with blaming(path):
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON ({error})") from error
        check_version(
            "the run", document.get("version") if isinstance(document, dict) else None, VERSION
        )
        description = from_json(RunDescription, document, "run")
        if not description.history:
            raise InputError("the run has no epochs")
    return Run(folder, description)


def write_arrays(path: Path, arrays: dict[str, NDArray[Any]]) -> str:
    """Returns the file's checksum."""
    content = save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    write_atomically(path, content)
    return hashlib.sha256(content).hexdigest()


def write_samples(path: Path, samples: Samples) -> str:
    if samples.windows.dtype == np.complex64:  # safetensors gained the type only in version 0.7
        pairs = np.ascontiguousarray(samples.windows).view(np.float32)
        return write_arrays(path, {"complex_windows": pairs, "labels": samples.labels})
    return write_arrays(path, samples._asdict())


def write_description(folder: Path, description: RunDescription) -> Run:
    """Written last, since it marks the run as finished."""
    write_atomically(folder / DESCRIPTION, json.dumps(asdict(description), indent=1))
    return Run(folder, description)
