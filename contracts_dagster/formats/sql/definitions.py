"""Reads the definition of a column or a constraint into a table of a SQL script."""

import re
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial

import sqlglot
from sqlglot import exp

from contracts_dagster.formats.importing.conditions import SQL_FAULTS
from contracts_dagster.formats.importing.properties import Property
from contracts_dagster.formats.sql.column_types import ColumnTypes, description
from contracts_dagster.formats.sql.database import Database
from contracts_dagster.formats.sql.script import NAME, Span
from contracts_dagster.formats.sql.tables import Constraint, SqlTable
from contracts_dagster.model.names import QualifiedName
from contracts_dagster.model.trees import Expr

_CONSTRAINT = r"(?:CONSTRAINT\b|PRIMARY KEY|FOREIGN KEY|UNIQUE(?=[\s(]|$)|CHECK\s*\(|CHECK NOT|EXCLUDE(?: USING|\s*\())"
_INDEXES = {
    **dict.fromkeys(("mysql", "singlestore", "doris", "starrocks"), r"(?:KEY|INDEX|FULLTEXT|SPATIAL)\b"),
    **dict.fromkeys(("tsql", "fabric"), r"INDEX\b|PERIOD FOR"),
    "clickhouse": r"INDEX \w+ .* TYPE |PROJECTION \w+\s*\(",
    "oracle": r"SUPPLEMENTAL LOG|PERIOD FOR",
}
"""What stands among the columns, and is none. In other dialects a column may be called `key` or `index`."""
_AFTER_TYPE = (
    r"(?<![\w.])(?:NOT|NULL|DEFAULT|CONSTRAINT|PRIMARY|UNIQUE|CHECK|REFERENCES|FOREIGN|COMMENT|COLLATE|CHARACTER\s+SET"
    r"|CHARSET|GENERATED|AS|AUTO_?INCREMENT|IDENTITY|OPTIONS|ENCODE|CODEC|MATERIALIZED|ALIAS|TTL|DISTKEY|SORTKEY|ON"
    r"|ROWGUIDCOL|SPARSE|MASKED|MASKING|WITH(?!\s+(?:LOCAL\s+)?TIME))\b"
)
_STORAGE = (
    r"\b(?:NON)?CLUSTERED\b|\bENABLE\b|\bNOT\s+FOR\s+REPLICATION\b|\bUSING\s+(?:BTREE|HASH|INDEX\b.*)|\bROWGUIDCOL\b"
    r"|\bWITH\s*\(~*\)(?:\s*ON\s+\w+)?|(?<=\))\s*ON\s+\w+$|\b(?:NOT\s+)?ENFORCED\b|\b(?:NO)?RELY\b|\bNOT\s+VALID\b"
    r"|\b(?:NOT\s+)?DEFERRABLE\b|\bINITIALLY\s+\w+|\bNO\s+INHERIT\b|\b(?:FIRST|AFTER\s+\w+)$"
    r"|\bMASKED\b|\bPERSISTED\b"
)
"""Words that say how a constraint is stored or when it is checked, and not what holds."""
_SORT_ORDER = r"(?<=\w)\s+(?:ASC|DESC)(?=\s*[,)])"


class Malformed(ValueError):
    """A CREATE TABLE that no database would take."""


def _key_part(node: Expr) -> Expr:
    node = node.this if isinstance(node, exp.Ordered) else node
    if isinstance(node, exp.ColumnPrefix):
        return exp.Left(this=exp.Column(this=node.this), expression=node.expression)
    return exp.Column(this=node.copy()) if isinstance(node, exp.Identifier) else node


def parsed(database: Database, sql: str) -> Expr | None:
    with suppress(*SQL_FAULTS):
        if not isinstance(tree := sqlglot.parse_one(sql, database.dialect), exp.Command):
            return tree
    return None


def copy_columns(database: Database, table: SqlTable, name: Span, *, checks: bool, keys: bool = False) -> None:
    if (other := database.find(database.table_name(name.text))) is None:
        table.notes.append(f"the columns that it takes from {name.text} are left out: the script does not have them")
        return
    table.columns += [deepcopy(column) for column in other.columns if not table.column(column["name"])]
    kinds = ["check"] * checks + ["primary", "unique"] * keys
    table.constraints += [deepcopy(each) for each in other.constraints if each.kind in kinds]


def add_element(database: Database, table: SqlTable, element: Span) -> None:
    """A column, a constraint or an index."""
    if found := element.match(rf"LIKE ({NAME})"):
        everything = database.dialect != "postgres" or bool(found[1].match(r".*INCLUDING ALL"))
        checks, keys = (bool(found[1].match(f".*INCLUDING {it}")) for it in ("CONSTRAINTS", "INDEXES"))
        copy_columns(database, table, found[0], checks=everything or checks, keys=everything or keys)
    elif element.match(_CONSTRAINT):
        for node in _definitions(database, table, "a INT, ", element)[1:]:
            named = isinstance(node, exp.Constraint)
            for part in node.expressions[:1] if named else [node]:
                constraint = Constraint("other", element.words, node.name if named else "")
                constraint.no_inherit = bool(element.match(r".*\bNO INHERIT\b"))
                _add_constraint(database, table, part, constraint)
    elif not (database.dialect in _INDEXES and element.match(_INDEXES[database.dialect])):
        add_column(database, table, element)


def add_column(database: Database, table: SqlTable, element: Span, name: str = "") -> Property:
    """With `name`, the element starts at its type."""
    rest = element
    if not name:
        if not (found := element.match(r"([\w$#]+|'_*')")):
            raise Malformed(f"`{element.words}` is neither a column nor a constraint.")
        name, rest = database.column_name(found[0].text).strip("'" * (found[0].mask[0] == "'")), found[1]
    type_, rules = rest.match(rf"(.*?)(?={_AFTER_TYPE}|$)") or [rest, rest]
    types = ColumnTypes(
        database.dialect, partial(_type_keys, database), lambda text: table.notes.append(f"{name}: {text}")
    )
    column: Property = {"name": name, "description": element.remark} | types.keys(type_.text)
    if earlier := table.column(name):
        column["required"] = column.get("required") or earlier.get("required")
    if earlier and earlier["name"] == name:
        table.columns[table.columns.index(earlier)] = column
    else:
        table.columns.append(column)
    domain = database.find(database.name(type_.text), database.types) if type_ else None
    for constraint in deepcopy(domain.constraints) if domain else ():
        constraint.rename("value", name)
        table.constraints.append(constraint)
    items = type_.match(rf"({NAME})\s*\[")
    if items and (of := database.find(database.name(items[0].text), database.types)) and of.constraints:
        table.notes.append(f"{name}: the CHECK of {of.name} is not enforced on the items of an array")
    if rules.match(r".*\bCOLLATE\b"):
        table.notes.append(f"{name}: its collation is left out: strings are compared by code point")
    for definition in _definitions(database, table, "a INT ", rules) if rules else ():
        column["description"] = description(definition) or column["description"]
        for rule in definition.args.get("constraints") or ():
            kind = rule.args.get("kind")
            if isinstance(kind, exp.NotNullColumnConstraint):
                column["required"] = not kind.args.get("allow_null")
            elif isinstance(kind, exp.ComputedColumnConstraint) or (
                isinstance(kind, exp.GeneratedAsIdentityColumnConstraint) and kind.args.get("expression")
            ):
                column["required"] = column.get("required") or bool(rules.match(r".*\bNOT NULL\b"))
                table.notes.append(f"{name}: that it is computed from other columns is not checked")
            elif kind:
                _add_constraint(
                    database, table, kind, Constraint("other", element.words, rule.name, [name]), inline=True
                )
    return column


def _type_keys(database: Database, written: str) -> Property | None:
    found = database.find(database.name(written), database.types)
    return (
        {key: deepcopy(it) for key, it in found.columns[0].items() if key not in ("name", "description")}
        if found
        else None
    )


def _definitions(database: Database, table: SqlTable, start: str, span: Span) -> list[Expr]:
    """The span as part of a CREATE TABLE, or as much of it as can be parsed."""
    text = span.without(rf"{_STORAGE}|^FOREIGN\s+KEY(?=\s+REFERENCES)", _SORT_ORDER)
    for end in [len(text), *reversed([found.start() for found in re.finditer(r"(?<=\S)\s+|^", span.mask)])]:
        if end == 0 or (tree := parsed(database, f"CREATE TABLE t ({start}{text[:end]}\n)")):
            if text[end:].strip():
                table.notes.append(f"line {span.line}: `{span.part(end).words}` is not understood, and is left out")
            return list(tree.this.expressions) if end and tree else []
    return []


def _add_constraint(
    database: Database, table: SqlTable, node: Expr, found: Constraint, *, inline: bool = False
) -> None:
    def names(listed: Iterable[Expr]) -> list[str]:
        return [name.name for each in listed if (name := each.find(exp.Identifier))]

    if isinstance(node, exp.PrimaryKey | exp.PrimaryKeyColumnConstraint):
        found = replace(found, kind="primary", columns=names(node.expressions) or found.columns)
    elif isinstance(node, exp.UniqueColumnConstraint):
        listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
        name = found.name or (node.this.name if listed else "")
        found = replace(found, kind="unique", name=name, columns=names(listed) or found.columns)
        found.strict_nulls = bool(node.args.get("nulls"))
        found.expressions = [_key_part(each) for each in listed]
    elif isinstance(node, exp.CheckColumnConstraint):
        found = replace(found, kind="check", condition=node.this)
    elif reference := node if isinstance(node, exp.Reference) else node.args.get("reference"):
        parent = next(reference.find_all(exp.Table))
        found = replace(found, kind="foreign", columns=found.columns or names(node.expressions))
        parts = (it.name if it.quoted else database.bare_name(it.name) for it in reversed(parent.parts))
        found.parent = database.in_schema(QualifiedName(*parts))
        found.parent_columns = names(reference.this.expressions)
        found.strict_nulls = "MATCH FULL" in map(str, reference.args.get("options") or ())
    elif inline:
        return
    table.constraints.append(found)
