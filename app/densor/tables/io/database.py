"""The result of an SQL query, from any database that SQLAlchemy has a driver for."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from densor.schemas.errors import DensorError, InputError
from densor.tables.io.arrays import from_objects
from densor.tables.io.extras import require
from densor.tables.io.header import distinct

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_BLOCK_CELLS = 1 << 17
_CONNECT_SECONDS = 10
_SQLITE_STEPS = 100_000
_AMBIGUOUS = re.compile(r"://[^/]*:.*@.*@|\?.*=.*@", re.DOTALL)
"""Such a URL is split at the wrong `@`, and part of its password would be looked up as a host."""


def read(address: str, query: str) -> Iterator[pl.DataFrame]:
    """Runs the query once and commits nothing. Each frame has the types of its own values."""
    require("sqlalchemy", "sql", "a database URL")
    import sqlalchemy

    url = _parse(address)
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except sqlalchemy.exc.NoSuchModuleError:
        raise InputError(f"SQLAlchemy knows no database called {url.drivername!r}") from None
    except ImportError as error:
        remedy = "Densor with its `sql` extra" if error.name == "psycopg" else "that driver"
        raise DensorError(f"{url.drivername} needs {error.name}: install {remedy}") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError, TypeError) as error:
        raise InputError(_cause(error, url)) from None
    try:
        with engine.connect() as connection:
            yield from _fetch(connection, query)
    except (sqlalchemy.exc.SQLAlchemyError, ValueError, TypeError) as error:
        cause = getattr(error, "orig", None) or error
        if getattr(cause, "sqlite_errorname", None) == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        raise InputError(_cause(cause, url)) from None


def _parse(address: str) -> "URL":
    import sqlalchemy

    if _AMBIGUOUS.search(address):
        raise InputError("write an `@` in the password as %40")
    try:
        url = sqlalchemy.make_url(re.sub("^postgres:", "postgresql:", address))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError("expected a URL such as postgresql://user:password@host:5432/database") from None
    if url.drivername == "postgresql" or url.drivername.startswith("postgresql+psycopg"):
        return url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), **url.query})
    if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
        # SQLite would otherwise create a file that is not there.
        file = Path(url.database).absolute().as_uri()
        return url.set(database=file).update_query_dict({"mode": "ro", "uri": "true"})
    return url


def _fetch(connection: "Connection", query: str) -> Iterator[pl.DataFrame]:
    if connection.dialect.name == "sqlite":
        # Python can act on a signal only if SQLite calls it now and then.
        connection.connection.set_progress_handler(lambda: None, _SQLITE_STEPS)
    options = connection.execution_options(stream_results=True, no_parameters=True, postgresql_readonly=True)
    with options.exec_driver_sql(query.strip().removesuffix(";")) as result:
        names = distinct([str(name) for name in result.keys()])  # noqa: SIM118
        yield pl.DataFrame(schema=dict.fromkeys(names, pl.Null))
        for rows in result.yield_per(_BLOCK_CELLS // max(1, len(names)) + 1).partitions():
            yield pl.DataFrame(list(map(_column, names, zip(*rows, strict=True))))


def _column(name: str, values: Sequence[Any]) -> pl.Series:
    if not {dict, list}.isdisjoint(map(type, values)):  # JSON and arrays, whose shape may differ by row.
        values = [None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values]
    return from_objects(name, list(values))


def _cause(error: BaseException, url: "URL") -> str:
    """A driver's message may quote what it was given."""
    line = str(error).strip().partition("\n")[0]
    secrets = [
        url.password,
        *(v for k, v in url.query.items() if re.search("pass|pwd|secret|token|odbc", k, re.I)),
    ]
    for secret in filter(None, secrets):
        line = line.replace(str(secret), "***")
    return line[:300]
