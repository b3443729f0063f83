"""What the library raises and warns, and what the commands turn into one line."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress


class InputError(ValueError):
    """A file, array or option that the user can put right. The message names place and cause."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message names the install command."""


class CsiWarning(UserWarning):
    """The work went on, but something was skipped or looks suspect."""


def warn_again(message: str) -> None:
    """For what may recur in a long run: Python neither hides it as a repeat nor remembers it."""
    warnings.warn_explicit(message, CsiWarning, __file__, 0)


def brief(items: Iterable[object], most: int = 6) -> str:
    """A list of any length, short enough for a message or a repr."""
    names = list(items)
    more = f" and {len(names) - most} more" if names[most:] else ""
    return ", ".join(f"{name!s:.60}" for name in names[:most]) + more or "none"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = _install_command(extra)
        raise MissingExtraError(f"{error.name} is not installed; run: {advice}") from error


def _install_command(extra: str) -> str:
    """It works from any folder and with no environment active, however csi-edge was installed.

    pip finds csi-edge installed, and adds what the extra lacks. With the version pinned, it never
    takes another project of that name from an index.
    """
    import shlex
    from importlib.metadata import PackageNotFoundError, version

    requirement = f".[{extra}]"  # for a checkout that runs without being installed
    with suppress(PackageNotFoundError):
        requirement = f"csi-edge[{extra}]=={version('csi-edge')}"
    return shlex.join([sys.executable, "-m", "pip", "install", requirement])


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Put `place`, usually a path, before the message of an InputError raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(place)):
            raise
        raise InputError(f"{place}: {error}") from error
