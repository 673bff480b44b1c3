"""Opens Trino: for a client that is a Dagster resource or that a user gives, an address, or a server."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.addresses import settings_of
from contracts_dagster.engines.warehouse.credentials import bare_host, secret_for
from contracts_dagster.model import EngineError

if TYPE_CHECKING:
    from trino.dbapi import Connection as Client

    from contracts_dagster.engines.trino.connection import Trino

_TLS_PORTS = ("443", "8443")


@contextmanager
def connect(target: Target) -> Iterator["Trino"]:
    target.require_driver("trino", "trino")
    from contracts_dagster.engines.trino.connection import Trino

    if target.resource is not None or target.data:
        yield Trino(target, _borrowed(target))
    else:
        with closing(open_client(target)) as client:
            yield Trino(target, client)


def database(target: Target) -> object:
    """One connection reads every catalog, but a table's name may leave its catalog and schema to the client."""
    if (client := target.resource) is None:
        return tuple(map(target.setting, ("host", "port")))
    return client.host, client.port, client.user, client.catalog, client.schema, client.auth


def open_client(target: Target) -> "Client":
    """For a server or an address. It sends nothing yet."""
    from trino import auth, dbapi

    keys = settings_of(target, "trino", ("host", "catalog", "schema"))
    if "host" not in keys:
        raise target.refusal("The Trino server has no host.", "Add `host`, or set the variable that it names.")
    host, user = keys["host"], os.environ.get("TRINO_USER", "")
    token, password = (secret_for(target, host, name, "TRINO_HOST") for name in ("TRINO_JWT", "TRINO_PASSWORD"))
    if (token or password) and host.startswith("http://"):
        raise EngineError("a password or a token is sent only over HTTPS, and its host starts with http://")
    if password and not token and not user:
        raise EngineError("TRINO_PASSWORD is set, and TRINO_USER is not")
    login = auth.JWTAuthentication(token.strip()) if token else password and auth.BasicAuthentication(user, password)
    secure = login or host.startswith("https://") or (keys.get("port") in _TLS_PORTS and "://" not in host)
    if (name := bare_host(host)).count(":") > 1 and "[" not in name:
        name = f"[{name}]"
    try:
        return dbapi.Connection(
            host=f"{'https' if secure else 'http'}://{name}",
            port=int(keys.get("port") or (443 if secure else 8080)),
            # A token says itself whose it is.
            user=user or (None if token else "contracts_dagster"),
            auth=login or None,
            source="contracts_dagster",
            catalog=keys.get("catalog"),
            schema=keys.get("schema"),
            timezone="UTC",
        )
    except ValueError:
        raise EngineError("its host is malformed") from None


def _borrowed(target: Target) -> "Client":
    from trino.dbapi import Connection

    client = target.borrowed(Connection, "Trino connection", "Write check(contract, trino.dbapi.connect(...)).")
    if client.transaction is not None:
        # Outside it the checks would miss its rows, and inside it one failed query would roll it back.
        raise EngineError("its connection is inside a transaction. Commit that first")
    return client
