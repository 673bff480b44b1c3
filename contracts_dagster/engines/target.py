"""What an engine connects to. A contract's server says where the tables are, and never who may read them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import accumulate
from typing import Any, TypeVar

from contracts_dagster.model import Contract, ContractError, Server, Table, refusal
from contracts_dagster.model.problems import install_extra
from contracts_dagster.model.variables import Unresolved, resolve
from contracts_dagster.sources.source import Given

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Target:
    """The first of these that is set: `resource`, `address`, `data`, `server`."""

    resource: Any = None
    """A Dagster resource, or a database IO manager's client."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """The resource's configuration."""
    writing: bool = False
    """Whether it is opened for a load, which may create the database."""
    address: str | None = None
    """A URL or a path, from the command line."""
    data: Sequence[Given] = ()
    """What `check()` was given: connections, frames or paths."""
    contract: Contract | None = None
    server: Server | None = None
    run: str | None = None
    """The id of the Dagster run, for the tags of queries."""
    tables: Sequence[Table] = ()
    """Those of the contract that will be read from its server. Empty is all."""
    following: bool = False
    """Whether those of `tables` that are streams are left unread: each source then has only its `stream`."""
    trusted_hosts: Collection[str] | None = None
    """Set where the server is not one that the user asked for. Only these hosts of its may then be sent a password."""
    progress: Callable[[str], None] | None = None

    def setting(self, key: str) -> str | None:
        """A key of the server, with each `${NAME}` or `${NAME:-default}` taken from the environment."""
        if self.server is None or self.server.settings.get(key) is None:
            return None
        try:
            return resolve(str(self.server.settings[key]))
        except Unresolved as error:
            raise self.refusal(f"The {key} of the server {self.server.name} {error}.", error.fix, key) from None

    def namespace(self) -> tuple[str | None, str | None]:
        """No catalog, and the server's `schema`, which some types of server call `namespace`."""
        return None, self.setting("schema") or self.setting("namespace")

    def refusal(self, cause: str, fix: str, *keys: str) -> ContractError:
        """An error at the server's place in its contract."""
        assert self.contract and self.server
        return refusal(self.contract.document.place((*self.server.at, *keys)), cause, fix)

    def borrowed(self, class_: type[T], what: str, fix: str) -> T:
        """The one client that is its resource, or that `check()` was given. Raises ContractError for any other data."""
        client = self.data[0][1] if self.resource is None else self.resource
        if not isinstance(client, class_) or any(data is not client for _, data in self.data):
            raise refusal("check()", f"It takes one {what}, and no other data beside it.", fix)
        return client

    def require_driver(self, package: str, extra: str) -> None:
        # `find_spec` raises where the package that would hold this one is missing.
        if not all(map(find_spec, accumulate(package.split("."), "{}.{}".format))):
            fix = install_extra(extra)
            cause = f"This needs the extra `{extra}`: {package} is not installed."
            raise self.refusal(cause, fix) if self.server else refusal(extra, cause, fix)
