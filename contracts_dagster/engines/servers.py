"""What a contract's server may say: where the tables are, and never who may read them."""

import os
import re
from importlib.util import find_spec

from contracts_dagster.model.contract import Contract, Server
from contracts_dagster.model.problems import refusal

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_CREDENTIAL = re.compile(r"(?i)pass|pwd|secret|token|key|credential|user|ur[il]$|dsn$|remote$")


def setting(contract: Contract, server: Server | None, key: str) -> str | None:
    """With each `${NAME}` or `${NAME:-default}` taken from the environment."""
    if server is None or server.settings.get(key) is None:
        return None
    place = contract.document.place((*server.at, key))

    def value(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        # Whoever can edit a contract could otherwise have a secret sent to a host, or shown as a table's name.
        if _CREDENTIAL.search(name):
            cause = f"The {key} of the server {server.name} reads {name}, which may hold a credential."
            raise refusal(place, cause, f"Use a variable that holds only the {key}, and is named for it.")
        if (found := os.environ.get(name) or default) is None:
            raise refusal(place, f"The {key} of the server {server.name} reads {name}, which is not set.", "Set it.")
        return found

    return _VARIABLE.sub(value, str(server.settings[key]))


def is_spark(server: Server) -> bool:
    return server.type in ("databricks", "hive") or str(server.settings.get("format")).lower() == "spark"


def home(contract: Contract, server: Server | None) -> tuple[str | None, str | None]:
    """The catalog and the schema of its tables. None leaves either to the connection."""
    schema = setting(contract, server, "schema")
    if server is None or not is_spark(server):
        return None, schema
    catalog = setting(contract, server, "catalog")
    return catalog, schema or setting(contract, server, "database") or (catalog and "default")


def require_driver(contract: Contract, server: Server, package: str, extra: str) -> None:
    if find_spec(package) is None:
        cause = f"The server {server.name} needs {package}, which is not installed."
        raise refusal(contract.document.place(server.at), cause, f"pip install 'contracts-dagster[{extra}]'")
