"""The rules for a whole contracts folder: its `policy.yaml`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from contracts_dagster.model.document import Document
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.validation import validate

_SCHEMA = {
    "type": "object",
    "properties": {
        "migrationWindowDays": {"type": "integer", "minimum": 0, "maximum": 36500},
        "signers": {"type": "object", "additionalProperties": {"type": "array", "items": {"type": "string"}}},
        "revokedKeys": {"type": "array", "items": {"type": "string"}},
    },
    "additionalProperties": False,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Policy:
    document: Document | None = None
    migration_window: timedelta = timedelta(days=30)
    signers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """SSH public keys by team."""
    revoked_keys: tuple[str, ...] = ()


def read_policy(document: Document) -> Policy:
    if document.data is None:
        return Policy(document=document)
    if problems := validate(document, _SCHEMA, "the policy"):
        raise ContractError(*problems)
    data = document.data
    return Policy(
        document=document,
        migration_window=timedelta(days=data.get("migrationWindowDays", Policy.migration_window.days)),
        signers={team: tuple(keys) for team, keys in data.get("signers", {}).items()},
        revoked_keys=tuple(data.get("revokedKeys", ())),
    )
