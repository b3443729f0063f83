"""Opening a history to read it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from csi_edge.errors import InputError
from csi_edge.history.schema import FORMAT_VERSION, checked_version
from csi_edge.history.upgrade import read_as_upgraded

# SQLite lets any column hold any value, so damage can also show as a wrong type.
DAMAGE = sqlite3.Error, TypeError, ValueError, LookupError, ArithmeticError


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view, also while csi-live writes, and in a folder that we cannot write."""
    real = path.resolve()
    is_in_use = any(Path(f"{real}-{log}").exists() for log in ("wal", "journal"))
    address = f"{real.as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as database:
            database.execute("PRAGMA temp_store = MEMORY")
            database.execute("BEGIN")
            if checked_version(database) < FORMAT_VERSION:
                read_as_upgraded(database)
            yield database
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except DAMAGE as error:
        raise InputError(f"{path}: the history cannot be read: {error}") from error
