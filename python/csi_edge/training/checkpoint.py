"""Stored work: an unfinished training, under a key of all that could change its outcome."""

import hashlib
import inspect
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from csi_edge.atomic import write_atomically
from csi_edge.datasets.dataset import Dataset
from csi_edge.errors import InputError
from csi_edge.schema import from_json
from csi_edge.training.configuration import Configuration
from csi_edge.training.metrics import Epoch
from csi_edge.training.splits import Split

State = dict[str, dict[str, Tensor]]


@dataclass(frozen=True)
class Checkpoint:
    """One safetensors file: tensors by part, and the curves so far."""

    path: Path
    key: str  # of the data and settings; a file with another key is not this training's

    def is_foreign(self) -> bool:
        """Whether a file is there that `load` would not continue from."""
        try:
            with safe_open(self.path, "pt") as file:
                return bool((file.metadata() or {}).get("key") != self.key)
        except FileNotFoundError:
            return False
        except SafetensorError:
            return True

    def save(self, state: State, history: list[Epoch]) -> None:
        tensors = {
            f"{part}/{name}": tensor.to("cpu", copy=True).contiguous()  # none may be shared
            for part, named in state.items()
            for name, tensor in named.items()
        }
        metadata = {"key": self.key, "history": json.dumps([asdict(epoch) for epoch in history])}
        write_atomically(self.path, save(tensors, metadata))

    def load(self) -> tuple[State, list[Epoch]] | None:
        if not self.path.exists() or self.is_foreign():
            return None
        state: State = {}
        with safe_open(self.path, "pt") as file:
            for full_name in file.keys():  # noqa: SIM118 (not a dict)
                part, _, name = full_name.partition("/")
                state.setdefault(part, {})[name] = file.get_tensor(full_name)
            try:
                return state, from_json(
                    list[Epoch], json.loads(file.metadata()["history"]), "history"
                )
            except (KeyError, ValueError) as error:
                raise self.damaged() from error

    def damaged(self) -> InputError:
        return InputError(f"{self.path}: cannot be resumed; delete it to start again")


def data_digest(dataset: Dataset) -> str:
    """A hash of every sample and time. The examples' own hashes will not do, as each covers only
    its first receiver."""
    digest = hashlib.sha256(repr((dataset.options, dataset.layout, dataset.labels)).encode())
    for recording in dataset.recordings:
        for stream in recording.streams:
            digest.update(stream.time_ns.tobytes())
            for block in stream.blocks:
                digest.update(block[:].data)
    return digest.hexdigest()


@cache
def code_digest() -> str:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for part in ("features", "datasets", "models", "training"):
        for path in sorted((package / part).rglob("*")):
            if path.suffix in (".py", ".safetensors"):
                digest.update(path.read_bytes())
    return digest.hexdigest()


def fingerprint(split: Split, configuration: Configuration, *digests: str) -> str:
    source = ""
    with suppress(OSError, TypeError):  # a class that was typed into a notebook has none
        source = inspect.getsource(configuration.own)
    plain = asdict(replace(configuration, own=source))
    parts = [
        [(each.key, each.label, each.fields, each.number, each.span) for each in examples]
        for examples in (split.train, split.validation, split.test)
    ]
    text = json.dumps([split.name, parts, plain, digests], default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
