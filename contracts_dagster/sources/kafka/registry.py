"""The schemas that messages name, from the registry that the environment names."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from confluent_kafka.schema_registry.error import SchemaRegistryError

from contracts_dagster.model import EngineError
from contracts_dagster.schemas.confluent import is_missing, registry_client
from contracts_dagster.sources.kafka.records import Undecodable
from contracts_dagster.sources.kafka.settings import Cluster

URL = "SCHEMA_REGISTRY_URL"


@contextmanager
def registry_of(cluster: Cluster) -> Iterator["Registry | None"]:
    """A cluster's own variable wins, also where it is empty."""
    prefix = cluster.prefix if cluster.prefix and cluster.prefix + URL in os.environ else ""
    with ExitStack() as stack:
        yield Registry(prefix, cluster.seconds, stack) if os.environ.get(prefix + URL) else None


class Registry:
    """It connects when it is first asked, and raises EngineError."""

    def __init__(self, prefix: str, seconds: float, stack: ExitStack) -> None:
        self._prefix, self._seconds, self._stack = prefix, seconds, stack

    def schema(self, id_: int | uuid.UUID) -> Any:
        """None if it has none of this id."""
        if isinstance(id_, int):
            return self._ask(lambda: self._client.get_schema(id_))
        return self._ask(lambda: self._client.get_schema_by_guid(str(id_)))

    def references(self, schema: Any, found: dict[str, str] | None = None) -> dict[str, str]:
        """By name, the text of each schema that it refers to, after those that this one refers to in turn."""
        found = {} if found is None else found
        for each in (each for each in schema.references or () if each.name not in found):
            # A version that was deleted stays in use by the schemas that refer to it.
            version = self._ask(lambda it=each: self._client.get_version(it.subject, it.version, True))  # type: ignore[misc]
            if version is None:
                raise Undecodable(
                    f"its schema refers to version {each.version} of {each.subject}, which the registry lacks"
                )
            found[each.name] = ""
            self.references(version.schema, found)
            del found[each.name]
            found[each.name] = version.schema.schema_str
        return found

    @cached_property
    def _client(self) -> Any:
        options = {"timeout": self._seconds, "max.retries": 1, "retries.wait.ms": 200}
        return self._stack.enter_context(registry_client(os.environ[self._prefix + URL], self._prefix, **options))

    def _ask(self, request: Callable[[], Any]) -> Any:
        # Its address may hold a password, and so may whatever quotes the address.
        place = f"the schema registry in {self._prefix}{URL}"
        try:
            return request()
        except SchemaRegistryError as error:
            if is_missing(error):
                return None
            status = error.http_status_code
            fix = f"Check KEY:SECRET in {self._prefix}SCHEMA_REGISTRY_USER_INFO" if status in (401, 403) else "Check it"
            raise EngineError(f"{place} answered {status}. {fix}") from None
        except Exception as error:  # noqa: BLE001 - the client lets out whatever HTTP, TLS or an odd reply raises
            fix = f"Check its address, and the other {self._prefix}SCHEMA_REGISTRY_* variables"
            raise EngineError(f"{place} cannot be reached ({type(error).__name__}). {fix}") from None
