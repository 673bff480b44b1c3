"""How a cluster is reached. The environment says which brokers its credentials are for, and no others get them."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from contracts_dagster.model import EngineError

LIMIT = "CONTRACTS_KAFKA_MESSAGES"
_SECONDS = "CONTRACTS_KAFKA_SECONDS"
_BROKERS = re.compile(r"(KAFKA_(?:\w+_)?)BOOTSTRAP_SERVERS")
_SECURITY = ("SECURITY_PROTOCOL", "SASL_", "SSL_")
_SECRET = re.compile(r"password|secret|passphrase|pem|config|assertion")


@dataclass(frozen=True)
class Cluster:
    brokers: str
    prefix: str | None
    """Of the variables that are for it."""
    security: Mapping[str, str] = field(repr=False)
    """By librdkafka's names."""
    limit: int
    """The most offsets in one read."""
    seconds: float
    """How long to wait for any one answer."""

    def without_secrets(self, words: str) -> str:
        for secret in (value for name, value in self.security.items() if _SECRET.search(name)):
            words = words.replace(secret, "***")
        return words


def cluster_at(host: str) -> Cluster:
    """Raises EngineError."""
    if not (brokers := _brokers(host)):
        raise EngineError("the server has no `host`")
    if "@" in host:
        raise EngineError("the server's `host` holds credentials. Put them in KAFKA_SASL_USERNAME and _PASSWORD")
    named = ((found[1], value) for name, value in sorted(os.environ.items()) if (found := _BROKERS.fullmatch(name)))
    prefix = next((prefix for prefix, value in named if set(brokers) <= set(_brokers(value))), None)
    if prefix is None and _security("KAFKA_") and not os.environ.get("KAFKA_BOOTSTRAP_SERVERS"):
        fix = f"If they are for {','.join(brokers)}, set KAFKA_BOOTSTRAP_SERVERS to that"
        raise EngineError(f"the environment has Kafka credentials, and does not say for which brokers. {fix}")
    security = _security(prefix) if prefix else {}
    return Cluster(",".join(brokers), prefix, security, int(_number(LIMIT, 1_000_000, 1)), _number(_SECONDS, 15, 0.1))


def _brokers(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text.lower())


def _security(prefix: str) -> dict[str, str]:
    own = {name.removeprefix(prefix): value for name, value in os.environ.items() if name.startswith(prefix) and value}
    return {name.lower().replace("_", "."): value for name, value in own.items() if name.startswith(_SECURITY)}


def _number(name: str, default: float, least: float) -> float:
    written = os.environ.get(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", written) or float(written) < least:
        raise EngineError(f"{name} is `{written}`. Set it to a number, {least} or more")
    return float(written)
