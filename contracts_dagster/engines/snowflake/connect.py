"""Opens Snowflake: for a Dagster resource or IO manager, a connection that a user gives, an address, or a server."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.addresses import settings_of
from contracts_dagster.engines.warehouse.credentials import bare_host, secret_for
from contracts_dagster.model import ContractError, EngineError, refusal

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

    from contracts_dagster.engines.snowflake.connection import Snowflake

LOGIN_SECONDS = 20
_VARIABLES = ("user", "password", "token", "authenticator", "private_key_file", "private_key_file_pwd", "role")
_SECRETS = ("password", "token", "private_key_file_pwd", "oauth_client_secret", "proxy_password")
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@contextmanager
def connect(target: Target) -> Iterator["Snowflake"]:
    target.require_driver("snowflake.connector", "snowflake")
    from contracts_dagster.engines.snowflake.connection import Snowflake

    if target.data:
        client = _borrowed(target)
        yield Snowflake(target, lambda: client, [])
        return
    resource = _resource(target) if target.resource is not None else None
    arguments = _of_resource(resource) if resource else arguments_for(target)
    with ExitStack() as stack:
        log_in = partial(_log_in, arguments, resource, stack)
        yield Snowflake(target, log_in, [str(arguments[key]) for key in _SECRETS if arguments.get(key)])


def database(target: Target) -> object:
    """One session reads every database of its account, but a resource's tables are named without theirs."""
    if target.resource is None:
        return tuple((target.setting(key) or "").lower() for key in ("account", "host", "port"))
    arguments = _of_resource(_resource(target))
    return tuple(str(arguments.get(key)).lower() for key in ("account", "host", "port", "database", "user", "role"))


def arguments_for(target: Target) -> dict[str, Any]:
    """The connector's arguments for a server or an address. Raises ContractError."""
    place = settings_of(target, "snowflake", ("account", "database", "schema"), ("warehouse", "host"))
    account, host = place.get("account", ""), place.get("host", "")
    if not re.fullmatch(r"[\w.-]+", account) or not re.fullmatch(r"(https?://)?([\w.-]*|\[::1\])/?", host):
        raise _refusal(target, "Its account or its host is more than a name.", "Write them as myorg-myaccount does.")
    if "SNOWFLAKE_USER" in os.environ:
        # Every way to log in gives something away, so all of them are held to the account and the host.
        secret_for(target, account, "SNOWFLAKE_USER", "SNOWFLAKE_ACCOUNT")
        host and secret_for(target, host, "SNOWFLAKE_USER", "SNOWFLAKE_HOST")
        keys = (*_VARIABLES, "warehouse", "host", "port")
        found = {key: value for key in keys if (value := os.environ.get(f"SNOWFLAKE_{key.upper()}"))}
        found = ({"authenticator": "oauth"} if "token" in found else {}) | found
    else:
        found = _from_file(target, account, host)
    found |= place
    if str(found.get("host")).startswith("http://") and bare_host(found["host"]) not in _LOOPBACK:
        raise _refusal(target, "Its host would be sent credentials without TLS.", "Leave out http://.")
    if host := found.get("host", ""):
        found |= {"host": bare_host(host)} | ({"protocol": "http"} if host.startswith("http://") else {})
    return found


def _from_file(target: Target, account: str, host: str) -> dict[str, Any]:
    """The connection in connections.toml that is for this account and host: the default one, or else the only one."""
    from snowflake.connector.config_manager import CONFIG_MANAGER

    try:
        listed: Any = CONFIG_MANAGER["connections"]
        default = CONFIG_MANAGER["default_connection_name"]
        fitting = {
            name: each.unwrap() if hasattr(each, "unwrap") else dict(each)
            for name, each in listed.items()
            if str(each.get("account")).lower() == account.lower()
            and (not host or bare_host(each.get("host", "")) == bare_host(host))
        }
    except Exception:  # noqa: BLE001 - the parser's words may quote a password
        raise _refusal(target, "connections.toml or config.toml cannot be read.", "Correct it.") from None
    if default in fitting or len(fitting) == 1:
        return dict(fitting.get(default) or next(iter(fitting.values())))
    if fitting:
        cause = f"connections.toml has several connections for the account {account}: {', '.join(fitting)}."
        raise _refusal(target, cause, "Name one in SNOWFLAKE_DEFAULT_CONNECTION_NAME.")
    fix = "Set SNOWFLAKE_ACCOUNT, SNOWFLAKE_USER and SNOWFLAKE_PRIVATE_KEY_FILE, or add it to connections.toml."
    raise _refusal(target, f"There are no credentials for the Snowflake account {account}.", fix)


def _refusal(target: Target, cause: str, fix: str) -> ContractError:
    return refusal("the snowflake address", cause, fix) if target.address else target.refusal(cause, fix)


def _resource(target: Target) -> Any:
    """The SnowflakeResource behind what a step is given, or one with an IO manager's configuration."""
    from dagster_snowflake import SnowflakeResource

    found = getattr(target.resource, "snowflake_connection_resource", target.resource)
    if isinstance(found, SnowflakeResource):
        return found
    with suppress(Exception):  # Pydantic's message may quote a password.
        return SnowflakeResource(**{key: value for key, value in target.config.items() if value is not None})
    raise EngineError("the Snowflake IO manager needs a user, and one of a password, a key and an authenticator")


def _of_resource(resource: Any) -> Mapping[str, Any]:
    with suppress(OSError, TypeError, ValueError):
        return dict(resource._connection_args)
    raise EngineError("the private key of the Snowflake resource cannot be read. Check it and its password")


def _log_in(arguments: Mapping[str, Any], resource: Any, stack: ExitStack) -> "SnowflakeConnection":
    import snowflake.connector

    if resource and not type(resource).get_connection.__module__.startswith("dagster_snowflake."):
        # A subclass may fetch its credentials only now. With SQLAlchemy, it gives a wrapper.
        client = stack.enter_context(resource.get_connection())
        return getattr(client, "driver_connection", client)  # type: ignore[no-any-return]
    quiet = {"log_imported_packages_in_telemetry": False, "platform_detection_timeout_seconds": 0.0}
    brief = {"login_timeout": LOGIN_SECONDS, "backoff_policy": _pauses, "application": "contracts_dagster"}
    parameters = {"CLIENT_TELEMETRY_ENABLED": False, **(arguments.get("session_parameters") or {})}
    try:
        client = snowflake.connector.connect(
            **quiet | brief | dict(arguments) | {"session_parameters": parameters, "autocommit": True}
        )
    except (FileNotFoundError, PermissionError, TypeError, ValueError):
        raise EngineError("the private key or the token file for Snowflake cannot be read. Check it") from None
    client.telemetry_enabled = False
    stack.callback(_close, client)
    return client


def _pauses() -> Iterator[int]:
    """A login is tried again at once, since we pause ourselves. A result is asked for until its query's time is up."""
    return chain((0, 0, 1, 2, 4, 8), repeat(16))


def _close(client: "SnowflakeConnection") -> None:
    with suppress(Exception):  # The results are in, and the server ends an idle session itself.
        client.close(retry=False)


def _borrowed(target: Target) -> "SnowflakeConnection":
    from snowflake.connector import SnowflakeConnection

    fix = "Write check(contract, connection), with every table in that account."
    client = target.borrowed(SnowflakeConnection, "Snowflake connection", fix)
    if client.is_closed():
        raise refusal("the Snowflake connection", "It is closed.", "Give an open connection.")
    return client
