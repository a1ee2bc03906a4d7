"""DuckDB, for sorts and joins that spill to disk, and for conditions in SQL."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from zoo.core.errors import InputError


@contextmanager
def engine(**config: Any) -> Iterator[duckdb.DuckDBPyConnection]:
    """It is to download nothing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline | config) as connection:
            with suppress(duckdb.InvalidInputException):  # In a notebook that cannot draw one.
                connection.execute("SET enable_progress_bar = false")
            yield connection
    except duckdb.OutOfMemoryException:
        raise InputError("sorting or joining ran out of memory; raise --memory_mb") from None
    except duckdb.Error as error:
        raise InputError(str(error).partition("\n")[0]) from None
