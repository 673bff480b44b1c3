"""Adds constraints to an object of a draft, so that each holds beside those that it has already."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from contracts_dagster.formats.importing.draft import Draft
from contracts_dagster.formats.importing.properties import (
    Property,
    duckdb_rule,
    enum_of,
    find_column,
    unenforced_rule,
    unique_together,
)
from contracts_dagster.model.trees import identifier

WARNING: Property = {"severity": "warning"}
NO_ROWS: Property = {"mustBe": 0}
_REFERABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
"""A name that ODCS allows in a reference."""
_LOWER, _UPPER = ("minimum", "exclusiveMinimum", "minLength"), ("maximum", "exclusiveMaximum", "maxLength")


def quoted(*parts: str | None) -> str:
    """A name in DuckDB's SQL."""
    return ".".join(identifier(part).sql("duckdb") for part in parts if part)


def count_query(*conditions: str, counted: str = "count(*)") -> str:
    return f"SELECT {counted} FROM {{object}}{where_clause(*conditions)}"


def where_clause(*conditions: str) -> str:
    parts = [part for part in conditions if part]
    return " WHERE " + " AND ".join(f"({part})" if len(parts) > 1 else part for part in parts) if parts else ""


def repeats_query(key: Sequence[str], *conditions: str) -> str:
    """Counts the values of a key that several rows have. NULLs are equal."""
    groups = f"{count_query(*conditions, counted='count(*) AS n')} GROUP BY {', '.join(key)} HAVING count(*) > 1"
    return f"SELECT count(*) FROM ({groups}) AS repeated"


def orphans_query(
    key: Sequence[str],
    parent: str,
    parent_key: Sequence[str],
    own: str = "",
    theirs: str = "",
    *,
    partly_null: bool = False,
) -> str:
    """Counts the rows that have no parent. `own` and `theirs` are conditions on the rows of each side.

    With `partly_null`, a key of which only some parts are NULL has none.
    """

    def keys(parts: Sequence[str]) -> str:
        return ", ".join(f"{part} AS key_{n}" for n, part in enumerate(parts))

    known = [f"{part} IS NOT NULL" for part in key]
    children = count_query(*([" OR ".join(known)] if partly_null else known), own, counted=keys(key))
    parents = f"SELECT DISTINCT {keys(parent_key)} FROM {parent}{where_clause(theirs)}"
    same = " AND ".join(f"child.key_{n} = parent.key_{n}" for n in range(len(key)))
    joined = f"({children}) AS child LEFT JOIN ({parents}) AS parent ON {same}"
    return f"SELECT count(*) FROM {joined} WHERE parent.key_0 IS NULL"


@dataclass(frozen=True)
class DraftObject:
    entry: Property
    draft: Draft

    def column(self, name: str) -> Property | None:
        return find_column(self.entry.get("properties", ()), name)

    def note(self, text: str) -> None:
        self.draft.notes.append(f"{self.entry['name']}: {text}")

    def add_rule(self, rule: Property, column: Property | None = None) -> None:
        rules = (self.entry if column is None else column).setdefault("quality", [])
        if rule not in [{key: value for key, value in other.items() if key != "id"} for other in rules]:
            rules.append(rule)

    def add_sql(self, name: str, query: str, keys: Property) -> None:
        """`keys` are its threshold and its severity. `name` becomes that of its check."""
        rules, rule = self.entry.setdefault("quality", []), duckdb_rule(query, keys)
        taken, stem = {other.get("id") for other in rules}, re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:80]
        names = (f"{stem or 'rule'}{f'_{n}' * (n > 1)}" for n in range(1, len(rules) + 2))
        if not any(other == {"id": other.get("id")} | rule for other in rules):
            rules.append({"id": next(each for each in names if each not in taken)} | rule)

    def leave_unenforced(self, what: str, why: str, engine: str, written: Any) -> None:
        """Keeps a constraint in its source's words, so that reports and lint show that nothing checks it."""
        self.note(f"{what} is not enforced: {why}")
        self.add_rule(unenforced_rule(engine, written))

    def forbid_nulls(self, column: Property, severity: Property) -> None:
        if severity:
            self.add_rule({"metric": "nullValues"} | NO_ROWS | severity, column)
        else:
            column["required"] = True

    def allow_only(self, column: Property, values: Sequence[Any], severity: Property) -> None:
        if severity or column.setdefault("enum", enum_of(values)) != enum_of(values):
            listed = {"metric": "invalidValues", "arguments": {"validValues": list(values)}}
            self.add_rule(listed | NO_ROWS | severity, column)

    def add_option(self, column: Property, key: str, value: Any) -> bool:
        """Of two bounds the tighter one stays. False where `logicalTypeOptions` cannot say that both hold."""
        options = column.get("logicalTypeOptions", {})
        if key in options and key in (*_LOWER, *_UPPER):
            value = (max if key in _LOWER else min)(value, options[key])
        elif options.get(key, value) != value:
            return False
        options = options | {key: value}
        for low in (each for each in _LOWER if each in options):
            for high in (each for each in _UPPER if each in options):
                if options[low] > options[high] or (options[low] == options[high] and "exclusive" in low + high):
                    return False
        column["logicalTypeOptions"] = options
        return True

    def add_unique(self, name: str, key: Sequence[Property], severity: Property, *, equal_nulls: bool = False) -> None:
        """As SQL's UNIQUE, which ignores a row with any NULL part. With `equal_nulls`, no row is ignored.

        Call it once the columns are known to be required or not: the contract ignores only a key that is wholly NULL.
        """
        names, required = [quoted(column["name"]) for column in key], [bool(each.get("required")) for each in key]
        if len(key) > 1 and not equal_nulls and not all(required):
            self.add_sql(name, repeats_query(names, *(f"{each} IS NOT NULL" for each in names)), NO_ROWS | severity)
            return
        if len(key) > 1:
            self.add_rule(unique_together([column["name"] for column in key]) | severity)
        elif severity:
            self.add_rule({"metric": "duplicateValues"} | NO_ROWS | severity, key[0])
        else:
            key[0]["unique"] = True
        if equal_nulls and not any(required):
            nulls = count_query(*(f"{each} IS NULL" for each in names))
            self.add_sql(f"{name[:70]}_nulls", nulls, {"mustBeLessOrEqualTo": 1} | severity)

    def add_link(self, key: Sequence[Property], parent: str, parent_key: Sequence[str]) -> bool:
        """A foreign key to the object `parent`. False where ODCS cannot spell a name in a reference."""
        own = [self.entry["name"], *(column["name"] for column in key)] if len(key) > 1 else []
        if not all(map(_REFERABLE.fullmatch, [parent, *parent_key, *own])):
            return False
        to = [f"{parent}.{name}" for name in parent_key]
        link: Property = {"from": [f"{own[0]}.{name}" for name in own[1:]], "to": to} if own else {"to": to[0]}
        if link not in (links := (self.entry if own else key[0]).setdefault("relationships", [])):
            links.append(link)
        return True
