"""Check names. A name is a check's history in Dagster, so it depends on no threshold, position or neighbour."""

import hashlib
import json
import re
from typing import Any

from contracts_dagster.model.document import Pointer
from contracts_dagster.model.odcs.reading import Reading
from contracts_dagster.model.schema import Column, Table


def check_name(column: Column | None, label: str) -> str:
    label = re.sub(r"[^A-Za-z0-9_]", "_", label)
    if column is None:
        return label
    safe = re.sub(r"[^A-Za-z0-9_.]", "_", column.path)
    return f"{safe}.{label}" if safe == column.path else f"{safe}_{short_hash(column.path)}.{label}"


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:6]


def identity(reading: Reading, at: Pointer, table: Table, column: Column | None, label: str) -> dict[str, Any]:
    """The fields that say which clause this is and where it was written."""
    place = reading.document.place(at)
    return {"name": check_name(column, label), "object": table.name, "column": column, "place": place, "at": at}
