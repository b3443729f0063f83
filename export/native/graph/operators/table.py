"""Which function lowers which of PyTorch's operators."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Lowering = Callable[..., Any]
AnyLowering = TypeVar("AnyLowering", bound=Lowering)

# By "name" or "name.overload". Each is called with a Builder and the operator's own arguments, of
# which those that depend on the window are Values.
OPERATORS: dict[str, Lowering] = {}


class Missing(NamedTuple):
    """A result that the engine does not make. That only matters if the network uses it."""

    what: str


def lowers(*names: str) -> Callable[[AnyLowering], AnyLowering]:
    def register(function: AnyLowering) -> AnyLowering:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register
