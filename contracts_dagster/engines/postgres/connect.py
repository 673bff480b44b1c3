"""A PostgreSQL server of a contract, or a connection that a user gives."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from contracts_dagster.engines.interface import Store
from contracts_dagster.engines.servers import require_driver, setting
from contracts_dagster.model.contract import Contract, Server
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.source import Given, Source

if TYPE_CHECKING:
    import psycopg

CONNECT_SECONDS = 15
# The driver's own words quote the user and, from a malformed URL, the password. So they only choose among ours.
_FAULTS = {
    "no password supplied": "it asks for a password, and none was given",
    "authentication failed|role .* does not exist|not permitted to log in": "it refused the user or the password",
    "pg_hba": "its pg_hba.conf does not admit this user from this machine",
    "database .* does not exist": "it has no such database",
    "permission denied for database": "this user may not connect to the database",
    "too many|connection slots": "it has no connection to spare",
    "starting up|shutting down|recovery|not yet accepting": "it is starting or stopping",
    "connection refused|no such file": "nothing listens at its address",
    "timeout|timed out": "it did not answer in time",
    "resolve host|translate host": "its host name is not known",
    "invalid|missing .=.|unexpected|bad value": "its address or options are malformed",
    "ssl|certificate": "TLS could not be set up",
}


def connect(url: str = "", **address: Any) -> "psycopg.Connection[Any]":
    """What the arguments leave out comes from libpq's environment. No error says anything of either."""
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    defaults = {"fallback_application_name": "contracts_dagster", "client_encoding": "UTF8"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        defaults["connect_timeout"] = str(CONNECT_SECONDS)
    try:
        options: dict[str, Any] = defaults | conninfo_to_dict(url, **address)
        return psycopg.connect(**options)
    except (psycopg.Error, UnicodeError) as error:
        faults = (fault for words, fault in _FAULTS.items() if re.search(words, str(error), re.IGNORECASE))
        fault = next(faults, "the connection failed; psql with the same settings will say why")
    # Outside the handler, so that no log finds the driver's error as this one's context.
    raise EngineError(f"PostgreSQL cannot be used: {fault}")


@contextmanager
def open_server(contract: Contract, server: Server) -> Iterator[Store]:
    require_driver(contract, server, "psycopg", "postgres")
    place = contract.document.place(server.at)
    host, port, database, schema = (setting(contract, server, key) for key in ("host", "port", "database", "schema"))
    if re.search("[@=]|://", host or "") or "://" in (database or ""):
        cause = f"The server {server.name} has a connection string where a name belongs."
        raise refusal(place, cause, "Write only the host and the database. Put credentials in PGUSER and PGPASSWORD.")
    try:
        connection = connect(host=host, port=port, dbname=database)
    except EngineError as error:
        fix = f"Check the server {server.name}, and PGUSER with PGPASSWORD or ~/.pgpass."
        raise refusal(place, f"{error}.", fix) from None
    with closing(connection):
        yield _store(connection, schema)


@contextmanager
def open_data(contract: Contract, given: Sequence[Given], server: Server | None) -> Iterator[Store]:
    """The tables are in the schema of the contract's PostgreSQL server, or else on the search path."""
    import psycopg

    connection = given[0][1]
    if not isinstance(connection, psycopg.Connection) or any(data is not connection for _, data in given):
        cause = "It takes one synchronous psycopg connection, and no other data beside it."
        raise refusal("check()", cause, "Write check(contract, connection), with every table in that database.")
    if connection.closed or connection.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
        cause = "It is closed, or its transaction has failed."
        raise refusal("the PostgreSQL connection", cause, "Roll back, or give an open connection.")
    ours = server is not None and server.type in ("postgres", "postgresql")
    yield _store(connection, setting(contract, server, "schema") if ours else None)


def _store(connection: "psycopg.Connection[Any]", schema: str | None) -> Store:
    from contracts_dagster.engines.postgres.connection import Postgres

    return Store(Postgres(connection), lambda table, _: Source(relation=table_named(table.physical_name, schema)))
