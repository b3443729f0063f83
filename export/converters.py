"""Calling third-party converters: quietly, and with one line when they fail."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from csi_edge.errors import InputError, MissingExtraError
from csi_edge.runtime.quiet import silenced


@contextmanager
def converting(target: str) -> Iterator[None]:
    """They print from C++, from Python, through logging and through warnings."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            silenced(1),
            silenced(2),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    except (InputError, MissingExtraError, MemoryError, OSError):
        raise
    except Exception as error:
        message = f"the {target} converter cannot take this model: {root_cause(error)}"
        raise InputError(message) from error
    finally:
        logging.disable(level)


def root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    # After the cause and the operator, PyTorch appends a traceback.
    message = " ".join(str(error).partition("Original traceback")[0].split())
    return f"{type(error).__name__}: {message:.400}"
