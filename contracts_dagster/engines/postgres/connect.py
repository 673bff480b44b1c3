"""Opens PostgreSQL: for a Dagster resource, an address, a connection that a user gives, or a server."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError, refusal

if TYPE_CHECKING:
    import psycopg

    from contracts_dagster.engines.postgres.connection import Postgres

CONNECT_SECONDS = 15
_THIS_MACHINE = (None, "localhost", "127.0.0.1", "::1")
_IDENTITY = """SELECT extract(EPOCH FROM pg_catalog.pg_postmaster_start_time()), pg_catalog.current_database(),
    current_user, pg_catalog.current_schemas(false)"""
# The driver's messages may quote the user and the password, so each is replaced by one of ours.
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


def open_client(url: str = "", **address: Any) -> "psycopg.Connection[Any]":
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
def connect(target: Target) -> Iterator["Postgres"]:
    target.require_driver("psycopg", "postgres")
    from contracts_dagster.engines.postgres.connection import Postgres, reported

    if target.resource is not None:
        with reported(), target.resource.get_connection() as client:
            # What a subclass has set up stays, and each transaction from here on is ours.
            client.commit()
            client.autocommit = True
            yield Postgres(client)
    elif target.data:
        yield Postgres(_borrowed(target))
    else:
        with closing(_of_server(target) if target.address is None else _of_address(target.address)) as client:
            yield Postgres(client)


def database(target: Target) -> object:
    """A resource's server is asked, since it may have several addresses. Another user may see other tables."""
    if target.resource is None:
        return tuple(map(target.setting, ("host", "port", "database")))
    with connect(target) as connection:
        return connection.execute(_IDENTITY)


def _of_address(address: str) -> "psycopg.Connection[Any]":
    try:
        return open_client(address)
    except EngineError as error:
        fix = "Give it as postgresql://USER@HOST:PORT/DATABASE, with the password in PGPASSWORD."
        raise refusal("the PostgreSQL database", f"{error}.", fix) from None


def _of_server(target: Target) -> "psycopg.Connection[Any]":
    assert target.server
    name, (host, port, database) = target.server.name, map(target.setting, ("host", "port", "database"))
    if re.search("[@=]|://", host or "") or "://" in (database or ""):
        cause = f"The server {name} has a connection string where a name belongs."
        raise target.refusal(cause, "Write only the host and the database. Put credentials in PGUSER and PGPASSWORD.")
    trusted = target.trusted_hosts is None or host in (*target.trusted_hosts, os.environ.get("PGHOST"), *_THIS_MACHINE)
    try:
        # With an empty password libpq reads ~/.pgpass, which names the host that each password is for.
        return open_client(host=host, port=port, dbname=database, password=None if trusted else "")
    except EngineError as error:
        fix = f"Check the server {name}, and PGUSER with PGPASSWORD or ~/.pgpass."
        fix = fix if trusted else f"Check the server {name}. PGPASSWORD is sent to it only if PGHOST names its host."
        raise target.refusal(f"{error}.", fix) from None


def _borrowed(target: Target) -> "psycopg.Connection[Any]":
    import psycopg

    fix = "Write check(contract, connection), with every table in that database."
    client = target.borrowed(psycopg.Connection, "synchronous psycopg connection", fix)
    if client.closed or client.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
        cause = "It is closed, or its transaction has failed."
        raise refusal("the PostgreSQL connection", cause, "Roll back, or give an open connection.")
    return client
