"""How a model's input is prepared and how it is trained: each paper's way, and ours."""

from dataclasses import dataclass, replace
from typing import Literal

from csi_edge.errors import InputError
from csi_edge.features.settings import Denoising, FeatureSettings

RECIPE_NAMES = ("default", "paper")
# A placeholder. The subcarriers are chosen when training sees the data.
ANY_COLUMNS = (0,)


@dataclass(frozen=True)
class Schedule:
    """The defaults are table 2 of the MSPoolNet paper."""

    epochs: int = 150
    batch_size: int = 64
    learning_rate: float = 1e-3
    weight_decay: float = 1e-2
    warmup_epochs: int = 3
    decay: Literal["cosine", "none"] = "cosine"
    clip_norm: float | None = 1.0
    patience: int | None = 15  # epochs without a better validation score; None: never stop early
    least_steps: int = 0  # small data gets more epochs, and no early stop, up to this many steps
    label_smoothing: float = 0.0
    validation_share: float = 0.15  # of the recordings left for training
    # Which epoch's weights are kept. Picking the best by a few dozen windows mostly picks noise.
    keep: Literal["best", "last"] = "best"
    overlap: bool = False  # train on overlapping windows of long recordings
    fragments: bool = False  # and on parts of motions, as windows of no class

    def __post_init__(self) -> None:
        limits = {
            "epochs": (0, 100_000),
            "batch_size": (1, 65_536),
            "learning_rate": (1e-9, 1),
            "weight_decay": (0, 10),
            "warmup_epochs": (0, 100_000),
            "clip_norm": (1e-9, 1e9),
            "patience": (1, 100_000),
            "least_steps": (0, 100_000),
            "label_smoothing": (0, 0.9),
            "validation_share": (0.01, 0.5),
        }
        for name, (lowest, highest) in limits.items():
            value = getattr(self, name)
            if value is not None and not lowest <= value <= highest:
                raise InputError(f"{name} must be from {lowest:g} to {highest:g}, not {value}")


@dataclass(frozen=True)
class Recipe:
    features: FeatureSettings
    schedule: Schedule
    augmentations: tuple[str, ...] = ()  # names in training.augmentation
    # The paper whose choice of packets and subcarriers is followed. With None, the packets are
    # resampled and the live subcarriers are found from the data.
    paper: Literal["mspoolnet", "vit_dwt"] | None = None
    # Live subcarriers to leave out at each edge. Frames of the 802.11a kind lack the outer two,
    # and a transmitter may mix them in at any time.
    trimmed_edge: int = 0
    # Whether `shift` takes the place of `warp` where classes turn out to differ only in speed.
    keeps_speeds_apart: bool = False


MSPOOLNET_PAPER = Recipe(FeatureSettings(ANY_COLUMNS), Schedule(), paper="mspoolnet")
VIT_DWT_PAPER = Recipe(
    FeatureSettings(ANY_COLUMNS, scaling="linear"),
    Schedule(
        epochs=60,
        learning_rate=1e-2,
        weight_decay=2e-3,
        warmup_epochs=0,
        decay="none",
        clip_norm=None,
        patience=10,
    ),
    paper="vit_dwt",
)
OURS = Recipe(
    FeatureSettings(ANY_COLUMNS, remove_gain=True),
    Schedule(epochs=40, batch_size=16, least_steps=200, overlap=True, fragments=True),
    augmentations=("shift",),
)
OURS_FOR_ATTENTION = replace(OURS, schedule=replace(OURS.schedule, learning_rate=4e-4))
MOTIONNET = Recipe(
    FeatureSettings(ANY_COLUMNS, remove_gain=True, scaling="log", signal="amplitude_phase_steps"),
    Schedule(
        epochs=30,
        warmup_epochs=10,
        batch_size=32,
        learning_rate=6e-3,
        weight_decay=0.05,
        patience=None,
        least_steps=1000,
        label_smoothing=0.1,
        keep="last",
        overlap=True,
        fragments=True,
    ),
    augmentations=("warp", "scale", "gap", "notch"),
    trimmed_edge=2,
    keeps_speeds_apart=True,
)


def with_denoising(recipe: Recipe) -> Recipe:
    return replace(recipe, features=replace(recipe.features, denoising=Denoising()))
