"""Every model by name. Training, evaluation, export and their tests all go through this table."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from csi_edge.errors import InputError, needs_extra
from csi_edge.features.spec import InputSpec
from csi_edge.models import recipes
from csi_edge.models.recipes import Recipe
from csi_edge.models.settings import (
    CnnSettings,
    ConvLstmSettings,
    LstmSettings,
    MotionNetSettings,
    MSPoolNetSettings,
    RoboDstanSettings,
    Settings,
    TransformerSettings,
)

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Model:
    summary: str
    network: str  # "module:Class" in this package, called as Class(shape, classes, settings)
    settings: Settings
    recipes: dict[str, Recipe]  # "default", and "paper" where a paper describes the model


_FIRST_PAPER = {"default": recipes.OURS, "paper": recipes.MSPOOLNET_PAPER}
_SECOND_PAPER = {"default": recipes.OURS, "paper": recipes.VIT_DWT_PAPER}
_FIRST_PAPER_ATTENTION = _FIRST_PAPER | {"default": recipes.OURS_FOR_ATTENTION}
_SECOND_PAPER_ATTENTION = _SECOND_PAPER | {"default": recipes.OURS_FOR_ATTENTION}
_TRANSFORMER = "transformer:Transformer"
_VIT_DWT = TransformerSettings(
    patch_packets=20,
    patch_subcarriers=20,
    width=256,
    heads=2,
    dropout=0.3,
    activation="relu",
    head_width=256,
    scale_input=True,
)
_PLAIN_CNN = CnnSettings(channels=(32, 64, 128), dropout=0.3)

MODELS = {
    "motionnet": Model(
        "small temporal networks on motion energy, Doppler direction and shape",
        "motionnet:MotionNet",
        MotionNetSettings(),
        {"default": recipes.MOTIONNET},
    ),
    "mspoolnet": Model(
        "strided stem, temporal gate and pooling blocks",
        "mspoolnet:MSPoolNet",
        MSPoolNetSettings(),
        _FIRST_PAPER,
    ),
    "cnn": Model("four strided convolutions", "convolutional:Cnn", CnnSettings(), _FIRST_PAPER),
    "lstm": Model("an LSTM over packets", "recurrent:Lstm", LstmSettings(), _FIRST_PAPER),
    "bilstm": Model(
        "an LSTM in each direction",
        "recurrent:Lstm",
        LstmSettings(width=78, bidirectional=True),
        _FIRST_PAPER,
    ),
    "convlstm": Model(
        "an LSTM with convolutional gates", "recurrent:ConvLstm", ConvLstmSettings(), _FIRST_PAPER
    ),
    "transformer": Model(
        "attention over chunks of ten packets",
        _TRANSFORMER,
        TransformerSettings(patch_packets=10, patch_subcarriers=None, depth=3),
        _FIRST_PAPER_ATTENTION,
    ),
    "vit": Model(
        "attention over square patches", _TRANSFORMER, TransformerSettings(), _FIRST_PAPER_ATTENTION
    ),
    "bivtc": Model(
        "a ViT for each receiver",
        _TRANSFORMER,
        TransformerSettings(branches=True, head_width=256),
        _FIRST_PAPER_ATTENTION,
    ),
    "robodstan": Model(
        "temporal convolutions and attention for each receiver",
        "convolutional:RoboDstan",
        RoboDstanSettings(),
        _FIRST_PAPER,
    ),
    "vit-dwt": Model(
        "a ViT on wavelet-denoised amplitudes",
        _TRANSFORMER,
        _VIT_DWT,
        {name: recipes.with_denoising(recipe) for name, recipe in _SECOND_PAPER_ATTENTION.items()},
    ),
    "vit-nodwt": Model(
        "ViT-DWT without the denoising", _TRANSFORMER, _VIT_DWT, _SECOND_PAPER_ATTENTION
    ),
    "cnn-plain": Model("the ViT-DWT paper's CNN", "convolutional:Cnn", _PLAIN_CNN, _SECOND_PAPER),
    "cnn-lstm": Model(
        "that CNN with two LSTM layers",
        "convolutional:Cnn",
        replace(_PLAIN_CNN, lstm_layers=2),
        _SECOND_PAPER,
    ),
    "transformer-flat": Model(
        "attention over pieces of the flattened window",
        _TRANSFORMER,
        replace(_VIT_DWT, patch_packets=5, patch_subcarriers=None),
        _SECOND_PAPER_ATTENTION,
    ),
}
DEFAULT_MODEL = "motionnet"
MOST_PARAMETERS = 200_000_000


def default_model(recipe: str) -> str:
    return DEFAULT_MODEL if recipe == "default" else "mspoolnet"


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}; the models are {', '.join(MODELS)}")
    return MODELS[name]


def build_network(
    name: str,
    shape: tuple[int, int, int],
    classes: int,
    settings: Settings | None = None,
    phase_steps: bool = False,
) -> "nn.Module":
    """An untrained network from features (B, *shape) to logits (B, classes).

    `phase_steps` says that half of the channels are those. Only MotionNet treats them apart.
    """
    model = find_model(name)
    with needs_extra("train"):
        import torch

        network_class = resolve_name(f"{__package__}.{model.network}")
    plan = [shape, classes, settings or model.settings]
    if isinstance(model.settings, MotionNetSettings):
        plan.append(phase_steps)
    with torch.device("meta"):  # sizes only
        if (count := count_parameters(network_class(*plan))) > MOST_PARAMETERS:
            raise InputError(
                f"{name} would have {count:,} parameters; the limit is {MOST_PARAMETERS:,}"
            )
    network: nn.Module = network_class(*plan)
    return network


def network_for(name: str, spec: InputSpec, settings: Settings | None = None) -> "nn.Module":
    steps = spec.features.has_phase_steps
    return build_network(name, spec.feature_shape, len(spec.labels), settings, steps)


def count_parameters(network: "nn.Module") -> int:
    return sum(parameter.numel() for parameter in network.parameters())
