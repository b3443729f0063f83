"""Every model by name. Training, evaluation, export and their tests all go through this table."""

import sys
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from csi_edge.errors import InputError, blaming, needs_extra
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

    from csi_edge.models.network import Network


@dataclass(frozen=True)
class Architecture:
    summary: str
    network: str  # "module:Class" in this package, called as Class(spec, settings)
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
    wide_heads=True,
    norm="after",
)
_PLAIN_CNN = CnnSettings(channels=(32, 64, 128), dropout=0.3)

MODELS = {
    "motionnet": Architecture(
        "small temporal networks on Doppler measures, and a vote on the site's own channel",
        "motionnet:MotionNet",
        MotionNetSettings(exemplars=256),
        {"default": recipes.MOTIONNET},
    ),
    "mspoolnet": Architecture(
        "strided stem, temporal gate and pooling blocks",
        "mspoolnet:MSPoolNet",
        MSPoolNetSettings(),
        _FIRST_PAPER,
    ),
    "cnn": Architecture(
        "four strided convolutions", "convolutional:Cnn", CnnSettings(), _FIRST_PAPER
    ),
    "lstm": Architecture("an LSTM over packets", "recurrent:Lstm", LstmSettings(), _FIRST_PAPER),
    "bilstm": Architecture(
        "an LSTM in each direction",
        "recurrent:Lstm",
        LstmSettings(width=78, bidirectional=True),
        _FIRST_PAPER,
    ),
    "convlstm": Architecture(
        "an LSTM with convolutional gates", "recurrent:ConvLstm", ConvLstmSettings(), _FIRST_PAPER
    ),
    "transformer": Architecture(
        "attention over chunks of ten packets",
        _TRANSFORMER,
        TransformerSettings(patch_packets=10, patch_subcarriers=None, depth=3),
        _FIRST_PAPER_ATTENTION,
    ),
    "vit": Architecture(
        "attention over square patches", _TRANSFORMER, TransformerSettings(), _FIRST_PAPER_ATTENTION
    ),
    "bivtc": Architecture(
        "a ViT for each receiver",
        _TRANSFORMER,
        TransformerSettings(branches=True, head_width=256),
        _FIRST_PAPER_ATTENTION,
    ),
    "robodstan": Architecture(
        "temporal convolutions and attention for each receiver",
        "convolutional:RoboDstan",
        RoboDstanSettings(),
        _FIRST_PAPER,
    ),
    "vit-dwt": Architecture(
        "a ViT on wavelet-denoised amplitudes",
        _TRANSFORMER,
        _VIT_DWT,
        {name: recipes.with_denoising(recipe) for name, recipe in _SECOND_PAPER_ATTENTION.items()},
    ),
    "vit-nodwt": Architecture(
        "ViT-DWT without the denoising", _TRANSFORMER, _VIT_DWT, _SECOND_PAPER_ATTENTION
    ),
    "cnn-plain": Architecture(
        "the ViT-DWT paper's CNN", "convolutional:Cnn", _PLAIN_CNN, _SECOND_PAPER
    ),
    "cnn-lstm": Architecture(
        "that CNN with two LSTM layers",
        "convolutional:Cnn",
        replace(_PLAIN_CNN, lstm_layers=2),
        _SECOND_PAPER,
    ),
    "transformer-flat": Architecture(
        "attention over pieces of the flattened window",
        _TRANSFORMER,
        replace(_VIT_DWT, patch_packets=5, patch_subcarriers=None),
        _SECOND_PAPER_ATTENTION,
    ),
}
# A user's own model is named "package.module:Class", and is trained as the papers' models are.
OWN = Architecture("your own", "", Settings(), _FIRST_PAPER)
DEFAULT_MODEL = "motionnet"
MOST_PARAMETERS = 200_000_000


def default_model(recipe: str) -> str:
    return DEFAULT_MODEL if recipe == "default" else "mspoolnet"


def find_model(name: str) -> Architecture:
    if ":" in name:
        return OWN
    if name not in MODELS:
        raise InputError(
            f"there is no model {name!r}; the models are {', '.join(MODELS)}, "
            "and your own as package.module:Class"
        )
    return MODELS[name]


def import_own(name: str) -> Any:
    """What a name that the user typed stands for. Never call it with one that a file holds."""
    if "" not in sys.path:
        sys.path.append("")  # a command, unlike python -m, does not look in the current folder
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name}: cannot be imported as package.module:Class ({error})") from error


def is_classifier(own: object) -> bool:
    """Of the scikit-learn kind, as against a network's class."""
    return hasattr(own, "fit") and hasattr(own, "predict") and not hasattr(own, "forward")


def build_network(
    name: str, spec: InputSpec, settings: Settings | None = None, own: Any = None
) -> "Network":
    """An untrained network for that input. `own` is the user's class or classifier."""
    model = find_model(name)
    with needs_extra("train"):
        import torch

        from csi_edge.models.own import OwnClassifier, OwnModule
    if model is OWN:
        with blaming(name):
            return OwnClassifier(own, spec) if is_classifier(own) else OwnModule(own, spec)
    network_class = resolve_name(f"{__package__}.{model.network}")
    settings = settings or model.settings
    with torch.device("meta"):  # sizes only
        if (count := count_parameters(network_class(spec, settings))) > MOST_PARAMETERS:
            raise InputError(
                f"{name} would have {count:,} parameters; the limit is {MOST_PARAMETERS:,}"
            )
    network: Network = network_class(spec, settings)
    return network


def count_parameters(network: "nn.Module") -> int:
    return sum(parameter.numel() for parameter in network.parameters())
