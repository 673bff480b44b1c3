"""The clauses that hold for a table now: required columns, keys, small enums and freshness."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlglot import exp

from contracts_dagster.checks.types import without_nan
from contracts_dagster.engines.interface import Connection
from contracts_dagster.formats.importing.draft import Draft
from contracts_dagster.formats.importing.personal import is_personal, may_be_personal, words
from contracts_dagster.formats.importing.properties import Property, enum_of, mark_primary_key, walk
from contracts_dagster.model import parse_moment, trees
from contracts_dagster.model.trees import Expr, all_of, cast, count_rows, named, not_null, number, select, subquery
from contracts_dagster.sources.source import Source

MOST_ENUM_VALUES = 12
ROWS_PER_ENUM_VALUE = 4
"""With fewer, the values that were seen are unlikely to be all that there are."""
FRESHNESS_DAYS = (1, 2, 4, 8, 16, 32, 64)

_KEY_WORDS = ("id", "key", "pk", "uuid", "guid", "code", "number", "no", "nr", "num", "sku", "ref", "reference")
_LOAD_WORDS = ("updated", "modified", "loaded", "ingested", "inserted", "created", "event", "timestamp", "ts", "time")
_AGGREGATES_A_QUERY = 500


@dataclass(frozen=True)
class ProfiledTable:
    """A table on an open connection."""

    connection: Connection
    source: Source
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The stored type of each column, where it came from a file."""

    def select(self, *expressions: Expr, where: Expr | None = None) -> exp.Select:
        return select(expressions, self.source.relation, where)

    def measure(self, aggregates: Sequence[Expr]) -> list[Any]:
        batches = (aggregates[i : i + _AGGREGATES_A_QUERY] for i in range(0, len(aggregates), _AGGREGATES_A_QUERY))
        return [value for batch in batches for value in self.connection.fetch(self.select(*batch))[0]]

    def value(self, entry: Property) -> Expr:
        """A column's typed value, also where it is stored as text, and with NaN as NULL."""
        conversion = self.source.conversions.get(entry["name"])
        value = conversion.value if conversion else trees.column(entry["name"])
        if entry.get("logicalType") != "number":
            return value
        (stored,) = self.connection.describe(self.select(named(value, "value"))).values()
        return without_nan(self.connection.dialect, value, stored)


def profile(entry: Property, rows: ProfiledTable, draft: Draft, now: datetime) -> None:
    """Adds to an object of the draft what holds for its rows."""
    columns = entry["properties"]
    total, *filled = rows.measure([count_rows(), *(exp.Count(this=rows.value(c)) for c in columns)])
    samples = {column["name"]: _distinct_texts(column, rows, 1000) for column in columns if _is_text(column)}
    personal = [c for c in walk(entry) if "name" in c and is_personal(c["name"], samples.get(c["name"], ()))]
    for column in personal:
        column["classification"] = "restricted"
    if personal:
        names = ", ".join(column["name"] for column in personal)
        draft.notes.append(f"{entry['name']}: classified as restricted, since they look personal: {names}")
    if not total:
        draft.notes.append(f"{entry['name']}: it has no rows, so nothing is proposed beyond its schema")
        return
    for column, count in zip(columns, filled, strict=True):
        column["required"] = count == total
        sample = samples.get(column["name"])
        if sample and len(sample) <= MOST_ENUM_VALUES and not column.get("enum") and not _is_key_like(column, "code"):
            _propose_enum(column, rows, count)
    _propose_keys(columns, rows, total)
    _propose_freshness(entry, rows, draft, now)


def _is_text(column: Property) -> bool:
    return column.get("logicalType") == "string"


def _distinct_texts(column: Property, rows: ProfiledTable, first: int | None) -> list[str]:
    """The distinct values of the `first` rows. With None, those of all rows, up to one more than an enum may have."""
    value = cast(rows.value(column), "TEXT")
    present = rows.select(named(value, "value"), where=not_null(value))
    query = select([trees.column("value")], subquery(present.limit(first) if first else present, "present")).distinct()
    return sorted(text for (text,) in rows.connection.fetch(query if first else query.limit(MOST_ENUM_VALUES + 1)))


def _propose_enum(column: Property, rows: ProfiledTable, count: int) -> None:
    values = _distinct_texts(column, rows, None)
    small = 2 <= len(values) <= min(MOST_ENUM_VALUES, count / ROWS_PER_ENUM_VALUE)
    plain = all(len(value) <= 40 and value.isprintable() for value in values)
    if small and plain and not may_be_personal(column["name"], values):
        column["enum"] = enum_of(values)


def _is_key_like(column: Property, *but: str) -> bool:
    last = "".join(words(column["name"])[-1:])
    return column.get("logicalType") in ("string", "integer") and last in _KEY_WORDS and last not in but


def _propose_keys(columns: list[Property], rows: ProfiledTable, total: int) -> None:
    """A key must also be named like one, since a few amounts or times may all differ by chance."""

    def is_unique(*key: Property) -> bool:
        values = [rows.value(column) for column in key]
        repeats = rows.select(number(1), where=all_of(map(not_null, values))).group_by(*values).having("count(*) > 1")
        return not rows.connection.fetch(repeats.limit(1))

    first = [column for column in columns[:1] if _is_text(column) and total >= 10 and "classification" not in column]
    key_like = [column for column in columns if _is_key_like(column) or column in first]
    complete = [column for column in key_like if column["required"]]
    key = [column for column in columns if column.get("primaryKey")]
    if not key and total > 1:
        # A plain `id` comes before one that may be another table's.
        complete.sort(key=lambda column: words(column["name"]) != ["id"])
        times = [c for c in columns if c.get("logicalType") in ("timestamp", "date") and c["required"]]
        pairs = [[a, b] for a in complete[:1] for b in (*complete[1:3], *times[:2])] if total >= 10 else []
        key = next((key for key in (*([c] for c in complete[:5]), *pairs) if is_unique(*key)), [])
        mark_primary_key(key)
    for column in complete if total >= 100 else ():
        if [column] != key and is_unique(column):
            column["unique"] = True


def _propose_freshness(entry: Property, rows: ProfiledTable, draft: Draft, now: datetime) -> None:
    def rank(column: Property) -> tuple[int, bool]:
        said = words(column["name"])
        hint = next((i for i, word in enumerate(_LOAD_WORDS) if word in said), len(_LOAD_WORDS))
        return hint, column["logicalType"] == "date"

    times = [c for c in entry["properties"] if c.get("logicalType") in ("timestamp", "date")]
    times = sorted((column for column in times if "classification" not in column), key=rank)
    newest = rows.measure([cast(exp.Max(this=rows.value(column)), "TEXT") for column in times])
    ages = []
    for column, text in zip(times, newest, strict=True):
        # Infinity, and times to come such as a due date, say nothing of when rows arrive.
        with suppress(ValueError):
            if (age := (now - parse_moment(text or "")).total_seconds()) > -300:
                ages.append((column, age))
    for column, age in ages:
        # Twice the present age, and a day more for a date, so that the promise outlasts the moment of the import.
        needed = 2 * age / 86400 + (column["logicalType"] == "date")
        if days := next((days for days in FRESHNESS_DAYS if days >= needed), None):
            level = {"property": "latency", "value": days, "unit": "d", "element": f"{entry['name']}.{column['name']}"}
            draft.top.setdefault("slaProperties", []).append(level)
            return
    if ages:
        age = min(age for _, age in ages) / 86400
        draft.notes.append(f"{entry['name']}: no freshness is proposed, since its newest row is {age:,.0f} days old")
