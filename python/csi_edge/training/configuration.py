"""What is trained: a model, its recipe, the user's changes to them, and a seed."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from csi_edge.errors import InputError
from csi_edge.features.settings import Denoising
from csi_edge.models.recipes import RECIPE_NAMES, Recipe
from csi_edge.models.registry import find_model, import_own, is_classifier
from csi_edge.models.settings import Settings
from csi_edge.schema import from_json

T = TypeVar("T")


@dataclass(frozen=True)
class Configuration:
    model: str
    settings: Settings
    recipe_name: str
    recipe: Recipe
    seed: int = 0
    own: Any = None  # the user's class or classifier, where `model` is not in the registry

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {self.seed}")

    def changed(self, changes: Mapping[str, object]) -> "Configuration":
        """Set fields of the architecture, schedule, features or denoising, by bare name."""
        left = dict(changes)
        if "epochs" in left:  # an explicit budget is kept to, however small the data
            left.setdefault("least_steps", 0)
        features = self.recipe.features
        denoising = _take(features.denoising or Denoising(), left)
        if changes.keys() & asdict(denoising).keys():
            features = replace(features, denoising=denoising)
        settings = _take(self.settings, left)
        recipe = replace(
            self.recipe, schedule=_take(self.recipe.schedule, left), features=_take(features, left)
        )
        if "augmentations" in left:
            names = left.pop("augmentations") or ()
            listed = [names] if isinstance(names, str) else names
            chosen = from_json(tuple[str, ...], listed, "augmentations")
            recipe = replace(recipe, augmentations=chosen, keeps_speeds_apart=False)
        if left or "columns" in changes:
            raise InputError(
                f"{self.model} has no setting {min(left, default='columns')!r}; "
                f"it has {', '.join(self._setting_names())}"
            )
        return replace(self, settings=settings, recipe=recipe)

    def _setting_names(self) -> list[str]:
        parts = self.settings, self.recipe.schedule, self.recipe.features, Denoising()
        names = [name for part in parts for name in asdict(part) if name != "columns"]
        return [*names, "augmentations"]


def configure(
    model: object,
    recipe: str = "default",
    changes: Mapping[str, object] | None = None,
    seed: int = 0,
) -> Configuration:
    """`model` is a name, a network's class or a scikit-learn classifier."""
    name, own = resolve_model(model)
    entry = find_model(name)
    if recipe not in RECIPE_NAMES:
        raise InputError(f"the recipes are {' and '.join(RECIPE_NAMES)}, not {recipe!r}")
    if recipe not in entry.recipes:
        raise InputError(f"{name} has no {recipe} recipe, since no paper describes it")
    plain = Configuration(name, entry.settings, recipe, entry.recipes[recipe], seed, own)
    if is_classifier(own) and recipe == "default":
        # It sees no order in time, and standardising would take each subcarrier's level too.
        plain = plain.changed({"scaling": "log"})
    return plain.changed(changes or {})


def resolve_model(model: object) -> tuple[str, Any]:
    """The name under which it is stored, and the user's own class or classifier if it is one."""
    if isinstance(model, str) and ":" not in model:
        return model.strip().lower().replace("_", "-"), None
    own = import_own(model.strip()) if isinstance(model, str) else model
    named = getattr(own, "func", own)  # of a functools.partial
    named = named if hasattr(named, "__name__") else type(named)
    name = model.strip() if isinstance(model, str) else f"{named.__module__}:{named.__name__}"
    if is_classifier(own):
        try:
            return name, own() if isinstance(own, type) else own
        except TypeError as error:
            raise InputError(f"{name}: needs arguments; name a ready instance of it") from error
    if not callable(own) or (hasattr(own, "forward") and not isinstance(own, type)):
        raise InputError(
            f"{name}: give a network's class, which is built anew as Class(shape, classes) for "
            "each training, or a scikit-learn classifier"
        )
    return name, own


def named_changes(settings: Mapping[str, object] | None, **named: object) -> dict[str, object]:
    """`settings`, and those of the options with a keyword of their own that were given."""
    return {**(settings or {}), **{name: each for name, each in named.items() if each is not None}}


def parse_change(text: str) -> tuple[str, object]:
    """`gate=false`, `patch=5,16` or `patch=5x16`, `mixer=attention`, `patience=none`."""
    name, equals, value = (part.strip().lower() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    name = name.replace("-", "_")
    if value == "none" and name != "rule":  # the one setting that has a value of that name
        return name, None
    for spelling in (value, f"[{value.replace('x', ',').strip('()')}]"):
        try:
            return name, json.loads(spelling)
        except ValueError:
            continue
    return name, [item.strip() for item in value.split(",")] if "," in value else value


def _take(part: T, changes: dict[str, object]) -> T:
    """`part` with the changes that name its fields, which are removed from `changes`."""
    values: dict[str, Any] = asdict(part)  # type: ignore[call-overload]
    values |= {name: changes.pop(name) for name in values if name in changes}
    return from_json(type(part), values, "settings")
