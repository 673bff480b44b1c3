"""A client of Confluent Schema Registry, or of another with its API."""

import os
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient

REQUEST_SECONDS = 15
"""The client has no limit of its own."""
_SETTINGS = {"SCHEMA_REGISTRY_USER_INFO": "basic.auth.user.info", "SCHEMA_REGISTRY_CA": "ssl.ca.location"}


def registry_client(address: str, prefix: str = "", **options: object) -> Any:
    """A client with the credentials in the variables named `prefix`*, so `address` must not come from a contract."""
    settings = {setting: value for name, setting in _SETTINGS.items() if (value := os.environ.get(prefix + name))}
    limits = {"timeout": REQUEST_SECONDS, "max.retries": 1}
    return SchemaRegistryClient.new_client({"url": address, **limits, **options, **settings})


def is_missing(error: Any) -> bool:
    """Whether the registry itself said 404. One without its error code is from elsewhere, such as a wrong path."""
    return bool(error.http_status_code == 404 and error.error_code // 100 == 404)
