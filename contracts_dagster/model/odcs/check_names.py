"""Check names. Dagster keeps a check's history by name, so no threshold, position or other rule affects it."""

import hashlib
import json
import re
from typing import Any

from contracts_dagster.model.schema import Column


def check_name(column: Column | None, label: str) -> str:
    label = re.sub(r"[^A-Za-z0-9_]", "_", label)
    if column is None:
        return label
    safe = re.sub(r"[^A-Za-z0-9_.]", "_", column.path)
    return f"{safe}.{label}" if safe == column.path else f"{safe}_{short_hash(column.path)}.{label}"


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:6]
