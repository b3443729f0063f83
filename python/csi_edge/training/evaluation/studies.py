"""The comparisons that the papers make, each a list of models or of changes to one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from csi_edge.errors import InputError
from csi_edge.models.registry import MODELS, default_model
from csi_edge.training.configuration import Configuration, configure


@dataclass(frozen=True)
class Study:
    models: tuple[str, ...] = ()  # unless the user names others; none: the default model
    variants: dict[str, dict[str, object]] = field(default_factory=lambda: {"": {}})


@dataclass(frozen=True)
class Candidate:
    """One row of a comparison."""

    name: str
    variant: str
    configuration: Configuration


STUDIES = {
    "baselines": Study(
        (
            "mspoolnet",
            "transformer",
            "convlstm",
            "cnn",
            "robodstan",
            "lstm",
            "bilstm",
            "bivtc",
            "vit",
        )
    ),
    "degradation": Study(),
    "ablation": Study(
        ("mspoolnet",),
        {
            "full": {},
            "no gate": {"gate": False},
            "no stem": {"stem": False},
            "attention mixer": {"mixer": "attention"},
            "time stride 1": {"first_stride": (1, 2)},
            "depth 1": {"depth": 1},
            "depth 3": {"depth": 3},
            "mixer kernel 5": {"mixer_kernel": 5},
            "mixer kernel 7": {"mixer_kernel": 7},
            "patch 5 x 8": {"patch": (5, 8)},
            "patch 9 x 32": {"patch": (9, 32)},
        },
    ),
    "phase": Study(
        ("mspoolnet",),
        {
            "amplitude": {"signal": "amplitude"},
            "sanitized phase": {"signal": "sanitized_phase"},
            "amplitude + unwrapped phase": {"signal": "amplitude_unwrapped_phase"},
            "amplitude + sanitized phase": {"signal": "amplitude_sanitized_phase"},
        },
    ),
    "dwt-baselines": Study(("cnn-plain", "cnn-lstm", "transformer-flat", "vit-nodwt", "vit-dwt")),
    "grid": Study(
        ("vit-dwt",),
        {
            f"rate {rate:g}, batch {size}": {"learning_rate": rate, "batch_size": size}
            for rate in (1e-4, 1e-3, 1e-2)
            for size in (32, 64, 128)
        },
    ),
}


def list_candidates(
    models: Sequence[str], study: str | None, recipe: str, changes: Mapping[str, object], seed: int
) -> list[Candidate]:
    plan = STUDIES[study] if study else Study()
    if list(models) == ["all"]:
        models = [name for name, model in MODELS.items() if recipe in model.recipes]
    for name in changes:
        if any(name in differences for differences in plan.variants.values()):
            raise InputError(f"the {study} study varies {name} itself")
    candidates = {}
    for model in models or plan.models or [default_model(recipe)]:
        for variant, differences in plan.variants.items():
            configuration = configure(model, recipe, {**changes, **differences}, seed)
            name = f"{configuration.model}: {variant}" if variant else configuration.model
            candidates[name] = Candidate(name, variant, configuration)
    return list(candidates.values())
