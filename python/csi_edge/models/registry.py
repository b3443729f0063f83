"""Every model by name. Training, evaluation, export and their tests all go through this table."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from csi_edge.errors import InputError, needs_extra
from csi_edge.models import recipes
from csi_edge.models.recipes import Recipe
from csi_edge.models.settings import MSPoolNetSettings, Settings

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Model:
    summary: str
    network: str  # "module:Class" in this package, called as Class(shape, classes, settings)
    settings: Settings
    recipes: dict[str, Recipe]  # "default", and "paper" where a paper describes the model


MODELS = {
    "mspoolnet": Model(
        "strided stem, temporal gate and pooling blocks",
        "mspoolnet:MSPoolNet",
        MSPoolNetSettings(),
        {"default": recipes.MSPOOLNET_OURS, "paper": recipes.MSPOOLNET_PAPER},
    ),
}
DEFAULT_MODEL = "mspoolnet"


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}; the models are {', '.join(MODELS)}")
    return MODELS[name]


def build_network(
    name: str, shape: tuple[int, int, int], classes: int, settings: Settings | None = None
) -> "nn.Module":
    """An untrained network from features (B, *shape) to logits (B, classes)."""
    model = find_model(name)
    with needs_extra("train"):
        network_class = resolve_name(f"{__package__}.{model.network}")
    network: nn.Module = network_class(shape, classes, settings or model.settings)
    return network
