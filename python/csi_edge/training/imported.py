"""Weights that were trained elsewhere, and the input and labels that they were trained with."""

import hashlib
import pickle
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from csi_edge.datasets.entries import folded
from csi_edge.errors import InputError, blaming
from csi_edge.features.settings import FeatureSettings
from csi_edge.features.spec import InputSpec
from csi_edge.models.own import OwnModule

_MOST_NESTING = 3  # of a checkpoint's dictionaries
_COUNTER = "num_batches_tracked"  # batch norm's; old files lack it, and no output depends on it


@dataclass(frozen=True)
class Imported:
    """Each part may be given alone."""

    weights: Path | None = None
    labels: tuple[str, ...] | None = None  # in the order of the network's outputs
    raw: bool = False

    @property
    def digest(self) -> str:
        """A hash of the weights, the labels and the kind of input, so that an unfinished training
        is resumed only with the same ones."""
        content = b"" if self.weights is None else self.weights.read_bytes()
        return hashlib.sha256(repr((self.labels, self.raw)).encode() + content).hexdigest()

    def fit(self, spec: InputSpec) -> InputSpec:
        if self.raw:
            columns, denoising = tuple(range(spec.subcarriers)), spec.features.denoising
            spec = replace(
                spec, features=FeatureSettings(columns, False, "linear", denoising=denoising)
            )
        return spec if self.labels is None else replace(spec, labels=_ordered(spec, self.labels))

    def load_into(self, network: nn.Module) -> None:
        assert self.weights is not None
        module = network.module if isinstance(network, OwnModule) else network
        with blaming(self.weights):
            module.load_state_dict(_state_for(module, _read(self.weights)), strict=False)


def _ordered(spec: InputSpec, labels: Sequence[str]) -> tuple[str, ...]:
    """The labels in the user's order, spelt as in the data. They may name classes that the data
    lacks, but must name all that it has."""
    known = {folded(label): label for label in spec.labels}
    keys = [folded(label.strip()) for label in labels]
    if len(set(keys)) < len(keys) or not all(keys):
        raise InputError("--labels must name each class once, with commas between them")
    if missing := [label for key, label in known.items() if key not in keys]:
        raise InputError(f"--labels leaves out the data's {', '.join(missing)}")
    return tuple(known.get(key, label.strip()) for key, label in zip(keys, labels, strict=True))


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        if is_safetensors:
            return safetensors.torch.load_file(path)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, "cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        is_code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        cause = (
            "holds Python objects, whose loading could run code"
            if is_code
            else "cannot be read as a state dict or a safetensors file"
        )
        raise InputError(f"{cause}; write it with torch.save(model.state_dict(), FILE)") from error


def _dictionaries(content: Any, depth: int = _MOST_NESTING) -> Iterator[dict[str, Tensor]]:
    """Every dictionary of tensors in a checkpoint. Checkpoints hold the weights beside other
    things, under any name."""
    if not isinstance(content, Mapping) or not depth:
        return
    if tensors := {str(name): each for name, each in content.items() if torch.is_tensor(each)}:
        yield tensors
    for each in content.values():
        yield from _dictionaries(each, depth - 1)


def _state_for(module: nn.Module, content: Any) -> dict[str, Tensor]:
    """The checkpoint's state dict that fits the module, without any prefix that a wrapper such as
    DataParallel has put before the names."""
    wanted, dictionaries = module.state_dict(), list(_dictionaries(content))
    if not dictionaries:
        raise InputError("holds no state dict; write it with torch.save(model.state_dict(), FILE)")
    first = next(iter(wanted))
    states = [
        {name.removeprefix(prefix): each for name, each in found.items() if name.startswith(prefix)}
        for found in dictionaries
        for prefix in (
            name.removesuffix(first) for name in found if f".{name}".endswith(f".{first}")
        )
    ]
    states.sort(key=lambda state: len(state.keys() ^ wanted.keys()))
    fitting = [state for state in states if not _misfit(state, wanted)]
    if not fitting:
        raise InputError(_misfit(states[0] if states else max(dictionaries, key=len), wanted))
    best, *others = fitting
    if any(
        not torch.equal(best[name], other.get(name, best[name]))
        for other in others
        for name in best
    ):
        raise InputError(f"holds {len(fitting)} sets of weights that fit; save the one you mean")
    return best


def _misfit(state: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> str:
    if missing := [name for name in wanted if name not in state and not name.endswith(_COUNTER)]:
        return f"has no {missing[0]}, which the network needs; check --model and --set"
    for name, tensor in state.items():
        if name not in wanted:
            return f"has {name}, which the network lacks; check --model and --set"
        if tensor.shape != wanted[name].shape:
            return (
                f"{name} has the shape {tuple(tensor.shape)}, but the network's is "
                f"{tuple(wanted[name].shape)}; check --window, --raw and --labels"
            )
        if tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized:
            return f"{name} is not a plain tensor"
        if tensor.isnan().any():
            return f"{name} holds NaN"
    return ""
