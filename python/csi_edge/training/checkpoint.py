"""An unfinished training in one safetensors file: tensors by part, and the curves so far."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from csi_edge.atomic import write_atomically
from csi_edge.errors import InputError
from csi_edge.schema import from_json
from csi_edge.training.history import Epoch

State = dict[str, dict[str, Tensor]]


@dataclass(frozen=True)
class Checkpoint:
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
            f"{part}/{name}": tensor.cpu().contiguous()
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
