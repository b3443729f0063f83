"""Typed JSON: the dataclasses stored in runs and model files, rebuilt with every field checked.

`dataclasses.asdict` is the way out. The base install stays free of a validation library because
importing one would cost more than a whole prediction.
"""

import dataclasses
import types
from collections.abc import Sequence
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from csi_edge.errors import InputError

T = TypeVar("T")


def from_json(kind: type[T], value: object, place: str) -> T:
    """Build `kind` from parsed JSON. `place` names the value in error messages."""
    return cast(T, _convert(kind, value, place))


def check_version(what: str, found: object, supported: int) -> None:
    if type(found) is not int or found < 1:
        raise InputError(f"{what} has no valid format version")
    if found > supported:
        raise InputError(
            f"{what} has format version {found}, but this csi-edge reads up to version "
            f"{supported}; upgrade csi-edge"
        )


def _convert(kind: Any, value: object, place: str) -> object:
    if kind is Any or (type(value) is kind and kind in (int, str, bool)):
        return value
    if kind is float and isinstance(value, int | float) and abs(value) < 1e300:
        return float(value)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _convert_dataclass(kind, value, place)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal and value in arguments:
        return value
    if origin in (types.UnionType, Union):
        return _convert_union(arguments, value, place)
    if origin in (tuple, list) and isinstance(value, list | tuple):
        return origin(_convert_items(arguments, origin is tuple, value, place))
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item, f"{place}.{key}") for key, item in value.items()}
    raise _misfit(value, place)


def _convert_union(options: tuple[Any, ...], value: object, place: str) -> object:
    """The first option is tried unless the value is exactly of another."""
    if value is None and type(None) in options:
        return None
    return _convert(type(value) if type(value) in options else options[0], value, place)


def _convert_items(
    arguments: tuple[Any, ...], is_tuple: bool, items: Sequence[object], place: str
) -> list[object]:
    is_fixed_length = is_tuple and ... not in arguments
    kinds = arguments if is_fixed_length else arguments[:1] * len(items)
    if len(kinds) != len(items):
        raise _misfit(items, place)
    return [_convert(kind, item, place) for kind, item in zip(kinds, items, strict=True)]


def _misfit(value: object, place: str) -> InputError:
    return InputError(f"{place} cannot be {value!r:.60}")


def _convert_dataclass(kind: Any, value: dict[str, object], place: str) -> object:
    hints = get_type_hints(kind)
    fields = dataclasses.fields(kind)
    if unknown := value.keys() - {field.name for field in fields}:
        raise InputError(f"{place} has an unknown field {min(unknown)!r}")
    for field in fields:
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in value:
            raise InputError(f"{place} lacks the field {field.name!r}")
    return kind(**{k: _convert(hints[k], item, f"{place}.{k}") for k, item in value.items()})
