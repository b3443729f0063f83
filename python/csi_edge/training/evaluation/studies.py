"""The comparisons that the papers make, each a list of models or of changes to one model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, count, product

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
    models: object, study: str | None, recipe: str, changes: Mapping[str, object], seed: int
) -> list[Candidate]:
    """`models` is one model, a list of them, or a mapping from names to them."""
    if study is not None and study not in STUDIES:
        raise InputError(f"there is no study {study!r}; there are {', '.join(STUDIES)}")
    plan = STUDIES[study] if study else Study()
    for name in changes:
        if any(name in differences for differences in plan.variants.values()):
            raise InputError(f"the {study} study varies {name} itself")
    titled = _titled(models, recipe) or _titled(plan.models or default_model(recipe), recipe)
    candidates: dict[str, Candidate] = {}
    for (title, model), (variant, differences) in product(titled, plan.variants.items()):
        configuration = configure(model, recipe, {**changes, **differences}, seed)
        name = configuration.model.rpartition(":")[2] if title is None else str(title)
        name = f"{name}: {variant}" if variant else name
        if configuration.own is not None:  # two of one class may differ in their settings
            names = chain([name], (f"{name} {number}" for number in count(2)))
            name = next(each for each in names if each not in candidates)
        candidates[name] = Candidate(name, variant, configuration)
    return list(candidates.values())


def _titled(models: object, recipe: str) -> list[tuple[object, object]]:
    """Each model with the user's title for it, or None. "all" is those that have the recipe."""
    if isinstance(models, Mapping):
        return list(models.items())
    titled: list[tuple[object, object]] = []
    for model in models if isinstance(models, list | tuple) else [models]:
        if isinstance(model, str) and model.lower() == "all":
            titled += [(None, name) for name, each in MODELS.items() if recipe in each.recipes]
        else:
            titled.append((None, model))
    return titled
