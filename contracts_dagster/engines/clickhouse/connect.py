"""Opens ClickHouse: for a Dagster resource or IO manager, an address, a client that a user gives, or a server."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from typing import Any

from contracts_dagster.engines.clickhouse.clients import Client, Http, Native
from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.addresses import settings_of
from contracts_dagster.engines.warehouse.credentials import bare_host, secret_for
from contracts_dagster.model import ContractError, EngineError, refusal
from contracts_dagster.sources.source import Given

_NATIVE_PORTS = (9000, 9440)
_TLS_PORTS = (443, 8443, 9440)
_RESPONSE_SECONDS = 24 * 3600
"""For an answer. The connection ends a statement itself, at its time limit."""


@contextmanager
def connect(target: Target) -> Iterator[ClickHouse]:
    with ExitStack() as stack:
        if target.resource is not None:
            yield ClickHouse(target, lambda: _wrapped(stack.enter_context(_of_resource(target))))
        elif target.data:
            client = _borrowed(target.data)
            yield ClickHouse(target, lambda: client)
        else:
            opener = _opener(target, stack)
            try:
                connection = ClickHouse(target, opener)
            except EngineError as error:
                cause, fix = f"{str(error)[0].upper()}{str(error)[1:]}.", "Check its host, its port and its database."
                raise _refusal(target, cause, fix) from None
            yield connection


def database(target: Target) -> object:
    """One connection reads all the databases of a server. Another user may see other tables."""
    if target.resource is None:
        return tuple(map(target.setting, ("host", "port")))
    found = [target.config.get(key) or getattr(target.resource, key, None) for key in ("host", "port", "user")]
    return (
        (*found, target.config.get("database") or getattr(target.resource, "database", None) or "default")
        if found[0]
        else None
    )


def place_of(target: Target) -> dict[str, str]:
    """The host, the port and the database of a server or an address."""
    found = settings_of(target, "clickhouse", ("host", "database"), ("secure",))
    if found.pop("secure", "").lower() in ("1", "true"):
        found["host"] = f"https://{bare_host(found.get('host', ''))}"
    return {"port": "8443" if found.get("host", "").startswith("https") else "8123"} | found


def _refusal(target: Target, cause: str, fix: str) -> ContractError:
    return target.refusal(cause, fix) if target.server else refusal("ClickHouse", cause, fix)


def _of_resource(target: Target) -> Any:
    if hasattr(target.resource, "get_connection"):
        return target.resource.get_connection()
    from clickhouse_driver import Client as Driver
    from dagster_clickhouse.resource import client_kwargs_from_resource_config

    return Driver(**client_kwargs_from_resource_config(target.config))


def _wrapped(client: Any) -> Client:
    """A subclass of the resource may give either kind."""
    return Http(client) if hasattr(client, "raw_query") else Native(client)


def _borrowed(given: Sequence[Given]) -> Client:
    client: Any = given[0][1]
    known = {kind.__name__ for kind in type(client).__mro__}
    if "Client" not in known or "AsyncClient" in known or any(data is not client for _, data in given):
        cause = "It takes one synchronous ClickHouse client, and no other data beside it."
        raise refusal("check()", cause, "Write check(contract, client), with every table on that server.")
    return _wrapped(client)


def _opener(target: Target, stack: ExitStack) -> Callable[[], Client]:
    place = place_of(target)
    if "host" not in place:
        raise target.refusal("The ClickHouse server has no host.", "Add `host`.")
    host, port = bare_host(place["host"]), int(place["port"])
    secure = place["host"].startswith("https://") or (port in _TLS_PORTS and not place["host"].startswith("http://"))
    password = secret_for(target, host, "CLICKHOUSE_PASSWORD", "CLICKHOUSE_HOST") or ""
    database = place.get("database")
    user, options = os.environ.get("CLICKHOUSE_USER") or "default", {"host": host, "port": port, "secure": secure}
    if port in _NATIVE_PORTS:
        if not find_spec("clickhouse_driver"):
            cause = f"Port {port} speaks ClickHouse's native protocol, and clickhouse-driver is not installed."
            raise _refusal(target, cause, "Use the port of HTTP, 8123 or 8443, or run `pip install clickhouse-driver`.")
        from clickhouse_driver import Client as Driver

        return lambda: Native(
            stack.enter_context(Driver(user=user, password=password, database=database or "", **options))
        )
    target.require_driver("clickhouse_connect", "clickhouse")
    from clickhouse_connect import get_client

    own: Mapping[str, Any] = {
        "query_retries": 0,
        "send_receive_timeout": _RESPONSE_SECONDS,
        "autogenerate_session_id": False,
        **options,
    }
    return lambda: Http(
        stack.enter_context(closing(get_client(username=user, password=password, database=database, **own)))
    )
