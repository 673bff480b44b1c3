"""The JSON in which the cursor, the journal and people's requests are stored."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from contracts_dagster.model.problems import require_format

FORMAT = 1

T = TypeVar("T")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def plain(value: object) -> dict[str, Any]:
    """A dataclass as JSON values."""
    fields: dict[str, Any] = json.loads(_adapter(type(value)).dump_json(value, by_alias=True))
    return fields


def dumps(value: object) -> str:
    fields = _adapter(type(value)).dump_python(value, mode="json", by_alias=True, exclude_defaults=True)
    return json.dumps({"format": FORMAT, **fields}, separators=(",", ":"))


def loads(type_: type[T], text: str, what: str) -> T:
    """Ignores fields that it does not know, so a later release may add some. Raises ValueError on other text."""
    fields = json.loads(text)
    if not isinstance(fields, dict) or "format" not in fields:
        raise ValueError("it has no format number")
    require_format(fields["format"], FORMAT, f"a stored {what}")
    value: T = _adapter(type_).validate_python(fields)
    return value
