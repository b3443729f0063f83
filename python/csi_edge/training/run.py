"""A run folder: what `csi-train` writes and `csi-export` reads. Only the network needs PyTorch."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from csi_edge.atomic import staging, write_atomically
from csi_edge.datasets.entries import folded
from csi_edge.errors import InputError, blaming, needs_extra
from csi_edge.features.extract import extract
from csi_edge.features.spec import InputSpec
from csi_edge.models.recipes import Schedule
from csi_edge.models.registry import OWN, build_network, find_model
from csi_edge.models.settings import Settings
from csi_edge.runtime.confidence import Confidence
from csi_edge.schema import check_version, from_json
from csi_edge.training import predictions
from csi_edge.training.configuration import resolve_model
from csi_edge.training.metrics import Epoch, Scores, chance_level, kept_epoch
from csi_edge.training.predictions import ScoredWindow

if TYPE_CHECKING:
    from csi_edge.models.network import Network

VERSION = 3
DESCRIPTION = "run.json"
WEIGHTS = "weights.safetensors"
SAMPLES = {"calibration": "calibration.safetensors", "held_out": "held_out.safetensors"}
PROBE = "probe.safetensors"  # of a user's own network: a few inputs, and the logits it gave them
CHECKPOINT = "checkpoint.safetensors"
# A whole new run appears under this name in one step, and its files then move up one by one. Those
# that are still in it count, so that a kill at any moment leaves the old run or the new one.
ARRIVING = ".arriving"

_PROBE_WINDOWS = 4
_PROBE_TOLERANCE = 1e-3  # of the largest logit; CPUs and PyTorch's releases round differently

SampleKind = Literal["calibration", "held_out"]


class RawWindows(NamedTuple):
    windows: NDArray[Any]  # raw, as `extract` takes them
    labels: NDArray[np.int64]


@dataclass(frozen=True)
class Member:
    """One window of the split."""

    name: str
    label: str
    hash: str  # of its recording's content
    group: str = ""  # which its neighbours in the recording, and other views of it, share


@dataclass(frozen=True, repr=False)
class Members:
    train: tuple[Member, ...]
    validation: tuple[Member, ...]
    test: tuple[Member, ...]

    def trials(self, part: str) -> int:
        """How many independent trials a part of the split holds. Windows of one group and label are
        so alike that they count as one."""
        return len({(each.group or each.hash, each.label) for each in getattr(self, part)})

    def __repr__(self) -> str:
        return (
            f"<{len(self.train)} train, {len(self.validation)} validation, {len(self.test)} test>"
        )


@dataclass(frozen=True, repr=False)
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
    predictions: tuple[ScoredWindow, ...] = ()  # for the test windows
    unused_windows: int = 0  # which share packets with held-out ones

    def __repr__(self) -> str:
        return f"<RunDescription of {self.model} on {self.data_path}>"


@dataclass(frozen=True, repr=False)
class Run:
    folder: Path
    description: RunDescription
    own: Any = None  # the user's class, if the network is their own

    def __repr__(self) -> str:
        score = "not tested" if self.accuracy is None else f"test accuracy {self.accuracy:.3f}"
        classes = len(self.description.spec.labels)
        return f"<Run {self.folder}: {self.description.model}, {classes} classes, {score}>"

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def accuracy(self) -> float | None:
        """On the test windows, if there were any."""
        scores = self.description.metrics.get("test")
        return scores.accuracy if scores else None

    @property
    def predictions(self) -> tuple[ScoredWindow, ...]:
        return self.description.predictions

    @property
    def cautions(self) -> tuple[str, ...]:
        return self.description.cautions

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
        about = self.description
        if find_model(about.model) is OWN and self.own is None:
            raise InputError(
                f"{self.folder}: holds the weights of {about.model}, and loading a run imports "
                "nothing; name the class with --model, or with model= in Python"
            )
        network = self._network_with(self._read(WEIGHTS))
        if self.own is not None and not self._was_trained(network):
            raise InputError(
                f"{self.folder}: its weights were trained in {about.model}, which is another "
                f"network than {resolve_model(self.own)[0]} is now; name the trained class"
            )
        return network

    def _was_trained(self, network: "Network") -> bool:
        """Whether this is the network that was trained. Weights load into any class of the same
        shapes, so it must also give the stored logits for the stored inputs. Runs of 0.2.0 stored
        none, and are checked by the class's name."""
        if PROBE not in self.description.checksums:
            trained, named = self.description.model, resolve_model(self.own)[0]
            return re.split("[:.]", trained)[-1] == named.rpartition(":")[2]
        probe = self._read(PROBE)
        tolerance = _PROBE_TOLERANCE * np.abs(probe["logits"]).max()
        logits = _logits(network, probe["features"])
        return np.allclose(logits, probe["logits"], 0, tolerance, equal_nan=True)

    def _network_with(self, arrays: dict[str, NDArray[Any]]) -> "Network":
        with needs_extra("train"):
            import torch
        about = self.description
        network = build_network(about.model, about.spec, self.settings, self.own)
        try:
            network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()})
        except RuntimeError as error:
            raise InputError(
                f"{self.folder / WEIGHTS}: not the weights of the model in {DESCRIPTION}"
            ) from error
        return network.eval()

    def samples(self, kind: SampleKind) -> RawWindows:
        """Training windows for calibration, or held-out ones: test first, then validation.

        Where nothing was held out, the second kind serves only to compare an export with PyTorch.
        """
        arrays = self._read(SAMPLES[kind])
        if "complex_windows" in arrays:
            return RawWindows(arrays["complex_windows"].view(np.complex64), arrays["labels"])
        return RawWindows(arrays["windows"], arrays["labels"])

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
            "best_epoch": kept_epoch(run.history, run.schedule).number if run.history else 0,
            "windows": {part: len(members) for part, members in vars(run.split).items()},
            "accuracy": {part: scores.accuracy for part, scores in run.metrics.items()},
            "macro_f1": {part: scores.macro_f1 for part, scores in run.metrics.items()},
            "chance": {part: chance_level(each.confusion) for part, each in run.metrics.items()},
            "classes": self._classes(),
            "confidence": {
                "temperature": run.confidence.temperature,
                "threshold": run.confidence.threshold,
            },
            "adapted_from": run.adapted_from,
            "cautions": list(run.cautions),
        }

    def _classes(self) -> dict[str, dict[str, float | None]]:
        """Each class's windows in each part, and its recall in the test."""
        run = self.description
        counts = {
            part: Counter(folded(member.label) for member in members)
            for part, members in vars(run.split).items()
        }
        tested = run.metrics["test"].per_class if "test" in run.metrics else {}
        recalls = {label: scores.recall for label, scores in tested.items() if scores.windows}
        return {
            label: {part: counts[part][folded(label)] for part in counts}
            | {"recall": recalls.get(label)}
            for label in run.spec.labels
        }

    def _read(self, name: str) -> dict[str, NDArray[Any]]:
        content = _located(self.folder, name).read_bytes()
        if hashlib.sha256(content).hexdigest() != self.description.checksums.get(name):
            raise InputError(f"{self.folder / name}: cut or altered since it was written")
        return load(content)


def _logits(network: "Network", features: NDArray[np.float32]) -> NDArray[np.float32]:
    import torch

    with torch.inference_mode(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # a network may draw numbers even in evaluation
        logits: NDArray[np.float32] = network(torch.tensor(features)).numpy()
    return logits


def is_run(path: Path) -> bool:
    return _located(path, DESCRIPTION).is_file() or (path / CHECKPOINT).is_file()


def check_free(folder: Path) -> None:
    """Refuse a folder where a new run would replace anything but its own checkpoint."""
    others = WEIGHTS, PROBE, *SAMPLES.values(), predictions.FILE_NAME
    for name in (DESCRIPTION, *(() if is_run(folder) else others)):
        if _located(folder, name).exists():
            raise InputError(
                f"{folder}: already holds a run ({name}); pass --overwrite to replace it"
            )


def load_run(folder: "str | Path | Run", model: object = None) -> Run:
    """`model` is the class of a run's own network, or its name as package.module:Class."""
    own = None if model is None else resolve_model(model)[1]
    run = folder if isinstance(folder, Run) else _read_run(Path(folder))
    if model is not None and (own is None or find_model(run.description.model) is not OWN):
        raise InputError(
            f"{run.folder}: keeps its model, {run.description.model}; --model only names the "
            "class of your own network"
        )
    return replace(run, own=own or run.own)


def _read_run(folder: Path) -> Run:
    path = _located(folder, DESCRIPTION)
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
        if description.schedule.epochs and not description.history:
            raise InputError("the run has no epochs")
    return Run(folder, description)


def _located(folder: Path, name: str) -> Path:
    return folder / ARRIVING / name if (folder / ARRIVING / name).exists() else folder / name


def save_run(
    folder: Path,
    description: RunDescription,
    weights: dict[str, NDArray[Any]],
    samples: Mapping[str, RawWindows],
    own: Any = None,
) -> RunDescription:
    """Into a held folder, whose old run stays whole until this one is. Adds the checksums.

    `own` is the user's class, if the network is their own.
    """
    arrays = {WEIGHTS: weights} | {SAMPLES[kind]: _arrays(each) for kind, each in samples.items()}
    if own is not None:
        network = Run(folder, description, own)._network_with(weights)
        windows = samples["calibration"].windows[:_PROBE_WINDOWS]
        features = extract(windows, description.spec.features)
        arrays[PROBE] = {"features": features, "logits": _logits(network, features)}
    _move_in(folder)
    with staging(folder) as new:
        checksums = {name: _write_arrays(new / name, each) for name, each in arrays.items()}
        description = replace(description, checksums=checksums)
        table = predictions.as_csv({description.model: description.predictions})
        write_atomically(new / predictions.FILE_NAME, table)
        write_atomically(new / DESCRIPTION, json.dumps(asdict(description), indent=1))
        new.rename(folder / ARRIVING)
    (folder / CHECKPOINT).unlink(missing_ok=True)
    _move_in(folder)
    return description


def _move_in(folder: Path) -> None:
    if (folder / ARRIVING).exists():
        for path in list((folder / ARRIVING).iterdir()):
            path.replace(folder / path.name)
        (folder / ARRIVING).rmdir()


def _arrays(samples: RawWindows) -> dict[str, NDArray[Any]]:
    if samples.windows.dtype == np.complex64:  # safetensors gained the type only in version 0.7
        pairs = np.ascontiguousarray(samples.windows).view(np.float32)
        return {"complex_windows": pairs, "labels": samples.labels}
    return samples._asdict()


def _write_arrays(path: Path, arrays: dict[str, NDArray[Any]]) -> str:
    """Returns the file's checksum."""
    content = save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    write_atomically(path, content)
    return hashlib.sha256(content).hexdigest()
