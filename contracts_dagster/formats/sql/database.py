"""The tables that a SQL script leaves behind, once each of its statements is applied."""

import re
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

import sqlglot
from sqlglot import exp

from contracts_dagster.formats.importing.conditions import SQL_FAULTS
from contracts_dagster.formats.importing.properties import Property, object_of
from contracts_dagster.formats.sql.column_types import ColumnTypes, description
from contracts_dagster.formats.sql.script import NAME, Span
from contracts_dagster.formats.sql.tables import Constraint, SqlTable, renamed
from contracts_dagster.model import folded
from contracts_dagster.model.names import DEFAULT_SCHEMAS, QualifiedName, split_qualified, unquoted
from contracts_dagster.model.trees import Expr

_CREATE = (
    rf"CREATE (?:OR REPLACE )?((?:(?!(?:AS|FOR|ON)\b)\w+ )*?)TABLE (?:IF NOT EXISTS )?({NAME})"
    r"(?: ON CLUSTER \S+| CLUSTER BY(?: LINEAR)?\s*\(~*\)(?=\s*\())?"
)
_CONSTRAINT = r"(?:CONSTRAINT\b|PRIMARY KEY|FOREIGN KEY|UNIQUE(?=[\s(]|$)|CHECK\s*\(|CHECK NOT|EXCLUDE(?: USING|\s*\())"
_INDEXES = {
    **dict.fromkeys(("mysql", "singlestore", "doris", "starrocks"), r"(?:KEY|INDEX|FULLTEXT|SPATIAL)\b"),
    **dict.fromkeys(("tsql", "fabric"), r"INDEX\b|PERIOD FOR"),
    "clickhouse": r"INDEX \w+ .* TYPE |PROJECTION \w+\s*\(",
    "oracle": r"SUPPLEMENTAL LOG|PERIOD FOR",
}
"""What stands among the columns, and is none. In other dialects a column may be called `key` or `index`."""
_SETS_SCHEMA = {
    **dict.fromkeys(("postgres", "redshift"), r"SET (?:SESSION |LOCAL )?search_path\s*(?:=|TO\b)\s*"),
    **dict.fromkeys(
        ("mysql", "singlestore", "doris", "starrocks", "clickhouse", "hive", "spark", "databricks", "trino", "duckdb"),
        r"USE (?:SCHEMA |DATABASE )?(?!CATALOG )",
    ),
    "snowflake": r"USE SCHEMA |CREATE (?:OR REPLACE )?(?:TRANSIENT )?SCHEMA (?:IF NOT EXISTS )?",
}
"""What comes before the name of the schema in which the next tables are made."""
_OTHER_STATEMENTS = (
    r"(?:CREATE|ALTER|DROP|COMMENT|SET|RESET|SELECT|WITH|INSERT|REPLACE|UPDATE|DELETE|MERGE|COPY|TRUNCATE|USE|BEGIN|START"
    r"|COMMIT|END|LOCK|UNLOCK|PRAGMA|ANALYZE|VACUUM|REFRESH|DELIMITER|PRINT|DECLARE|RETURN|IF)\b"
)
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
_HARMLESS = (
    r"OWNER TO|(?:EN|DIS)ABLE |REPLICA |CLUSTER |(?:NO )?FORCE |ATTACH |CHECK CONSTRAINT|SET\s*\(|AUTO_INCREMENT"
    rf"|ADD (?:CONSTRAINT {NAME} )?DEFAULT\b"
    rf"|ALTER (?:COLUMN )?{NAME} (?:(?:SET|DROP) (?:DEFAULT|STA|STO|COMP)|ADD GENERATED)"
)


class Malformed(ValueError):
    """A CREATE TABLE that no database would take."""


@dataclass
class Database:
    dialect: str
    tables: list[SqlTable] = field(default_factory=list)
    types: list[SqlTable] = field(default_factory=list)
    """Each domain, enum and composite type, as a table with the one column `value`."""
    notes: list[str] = field(default_factory=list)
    current_schema: str | None = None
    """As USE or the search path last set it."""
    created_in: set[str | None] = field(default_factory=set)
    """For each table the current schema, or None if it named its own."""

    def stored_name(self, name: QualifiedName) -> QualifiedName:
        """Without a schema that goes without saying: the default one, or the only one that the script is run in."""
        is_usual = folded(name.schema or "") in DEFAULT_SCHEMAS or self.created_in == {name.schema}
        return QualifiedName(name.name) if is_usual and not name.catalog else name

    def find(self, name: QualifiedName, among: Iterable[SqlTable] | None = None) -> SqlTable | None:
        def schema(of: QualifiedName) -> str:
            return "" if folded(of.schema or "") in DEFAULT_SCHEMAS else folded(of.schema or "")

        alike = [it for it in (self.tables if among is None else among) if folded(it.name.name) == folded(name.name)]
        same = [it for it in alike if it.name == name] or [it for it in alike if schema(it.name) == schema(name)]
        loose = [it for it in alike if not (it.name.schema and name.schema)]
        return same[0] if same else loose[0] if len(loose) == 1 else None

    def name(self, written: str) -> QualifiedName:
        written = re.sub(r'("(?:[^"]|"")*")|([^"]+)', lambda it: it[1] or self._bare(it[2]), written)
        return split_qualified(written) or QualifiedName(written)

    def _table_name(self, written: str) -> QualifiedName:
        return self._placed(self.name(written))

    def _placed(self, name: QualifiedName) -> QualifiedName:
        """In the current schema, unless only the default one has such a table."""
        if name.schema or not self.current_schema:
            return name
        here = name._replace(schema=self.current_schema)
        in_current, in_default = (any(self._is(it.name, each) for it in self.tables) for each in (here, name))
        return name if in_default and not in_current else here

    def _bare(self, name: str) -> str:
        return name.lower() if self.dialect in ("postgres", "redshift") else name

    def _column_name(self, written: str) -> str:
        return self._bare(written) if unquoted(written) == written else unquoted(written)

    def apply(self, statement: Span) -> None:
        """Raises Malformed."""
        if found := statement.match(_CREATE):
            self._create(statement, *found)
        elif found := statement.match(rf"ALTER TABLE (?:IF EXISTS )?(?:ONLY )?({NAME})(?: WITH (?:NO)?CHECK)?"):
            table = self.find(self._table_name(found[0].text))
            for action in found[1].split():
                if not action.match(_HARMLESS) and not (table and self._alter(table, action)):
                    (table or self).notes.append(
                        f"line {action.line} is left out: ALTER TABLE {found[0].text} {action.words}"
                    )
        elif found := statement.match(rf"CREATE UNIQUE (?:\w+ )?INDEX\b(.*?)\bON (?:ONLY )?({NAME})[^(]*\((~*)\)"):
            self._unique_index(statement, *found)
        elif found := statement.match(
            rf"CREATE (?:OR REPLACE )?(?:TYPE|DOMAIN) (?:IF NOT EXISTS )?({NAME}) (?:AS\b|FROM )?"
        ):
            self._create_type(*found)
        elif found := statement.match(rf"COMMENT ON (TABLE|COLUMN) ({NAME}) IS\b"):
            self._comment(*found)
        elif found := statement.match(r"DROP TABLE (?:IF EXISTS )?(.*?)(?: CASCADE.*| RESTRICT| PURGE)?$"):
            dropped = [self._table_name(name.text) for name in found[0].split()]
            self.tables = [it for it in self.tables if not any(self._is(it.name, name) for name in dropped)]
        elif found := statement.match(rf"DROP INDEX (?:CONCURRENTLY )?(?:IF EXISTS )?({NAME})"):
            for table in self.tables:
                self._drop_constraint(table, self.name(found[0].text).name)
        elif found := statement.match(rf"(?:{_SETS_SCHEMA.get(self.dialect, '(?!)')})({NAME}|'_*')"):
            first = self.name(found[0].text.strip("'").partition(",")[0]).name
            self.current_schema = first if first not in ("$user", "pg_catalog") else None
        elif found := statement.match(rf"CREATE [\w\s=@]*?\bVIEW (?:IF NOT EXISTS )?({NAME})"):
            self.notes.append(
                f"{found[0].text}: it is a view, and the script does not give its types, so it is left out"
            )
        elif statement.match(
            r"RENAME\b|ALTER (?:TYPE|DOMAIN) (?!.*OWNER TO)|DO\b|CREATE (?:ASSERTION|RULE)"
        ) or not statement.match(_OTHER_STATEMENTS):
            self.notes.append(f"line {statement.line} is left out: {statement.words}")

    @staticmethod
    def _is(one: QualifiedName, other: QualifiedName) -> bool:
        plain = (it._replace(schema=None) if folded(it.schema or "") in DEFAULT_SCHEMAS else it for it in (one, other))
        return len({folded(str(it)) for it in plain}) == 1

    def _create(self, statement: Span, kind: Span, name: Span, rest: Span) -> None:
        table = SqlTable(self.name(name.text))
        if kind.match(r".*\b(?:TEMP|TEMPORARY|VOLATILE)\b") or name.text.startswith("#"):
            return
        self.created_in.add(None if table.name.schema else self.current_schema)
        table.name = table.name._replace(schema=table.name.schema or self.current_schema)
        if not (found := rest.match(r"\((~*)\)")):
            if rest.match(r"\("):
                raise Malformed(f"The bracket after {name.text} is never closed.")
            if not (found := rest.match(rf"LIKE {NAME}")):
                self.notes.append(f"{table.name}: the script does not list its columns, so it is left out")
                return
            found = [rest, found[0].part(found[0].end)]
        body, tail = found
        if namesake := next((it for it in self.tables if self._is(it.name, table.name)), None):
            if statement.match(r".*?TABLE IF NOT EXISTS"):
                return
            self.tables.remove(namesake)
            self.notes.append(f"{table.name}: line {statement.line} creates it again, so the earlier one is left out")
        for parents in (tail.match(r".*?\bINHERITS\s*\((~*)\)") or [])[:1]:
            for parent in parents.split():
                self._copy(table, parent, checks=True)
            table.constraints = [each for each in table.constraints if not each.no_inherit]
        for element in body.split():
            self._element(table, element)
        for listed in (tail.match(r".*?\bPARTITIONED BY\s*\((~*)\)") or [])[:1]:
            # Hive and Spark define such columns there.
            for element in (each for each in listed.split() if each.match(r"\w+ \w")):
                self._element(table, element)
        if about := tail.match(r".*?\b(COMMENT\s*=?\s*'_*'|OPTIONS\s*\(~*\))"):
            table.description = description(self._parsed(f"CREATE TABLE t (a INT) {about[0].text}"))
        self.tables.append(table)

    def _parsed(self, sql: str) -> Expr | None:
        with suppress(*SQL_FAULTS):
            if not isinstance(tree := sqlglot.parse_one(sql, self.dialect), exp.Command):
                return tree
        return None

    def _copy(self, table: SqlTable, name: Span, *, checks: bool, keys: bool = False) -> None:
        if (other := self.find(self._table_name(name.text))) is None:
            table.notes.append(
                f"the columns that it takes from {name.text} are left out: the script does not have them"
            )
            return
        table.columns += [deepcopy(column) for column in other.columns if not table.column(column["name"])]
        kinds = ["check"] * checks + ["primary", "unique"] * keys
        table.constraints += [deepcopy(each) for each in other.constraints if each.kind in kinds]

    def _element(self, table: SqlTable, element: Span) -> None:
        """A column, a constraint or an index."""
        if found := element.match(rf"LIKE ({NAME})"):
            everything = self.dialect != "postgres" or bool(found[1].match(r".*INCLUDING ALL"))
            checks, keys = (bool(found[1].match(f".*INCLUDING {it}")) for it in ("CONSTRAINTS", "INDEXES"))
            self._copy(table, found[0], checks=everything or checks, keys=everything or keys)
        elif element.match(_CONSTRAINT):
            for node in self._definitions(table, "a INT, ", element)[1:]:
                named = isinstance(node, exp.Constraint)
                for part in node.expressions[:1] if named else [node]:
                    constraint = Constraint("other", element.words, node.name if named else "")
                    constraint.no_inherit = bool(element.match(r".*\bNO INHERIT\b"))
                    self._constraint(table, part, constraint)
        elif not (self.dialect in _INDEXES and element.match(_INDEXES[self.dialect])):
            self._column(table, element)

    def _column(self, table: SqlTable, element: Span, name: str = "") -> Property:
        """With `name`, the element starts at its type."""
        rest = element
        if not name:
            if not (found := element.match(r"([\w$#]+|'_*')")):
                raise Malformed(f"`{element.words}` is neither a column nor a constraint.")
            name, rest = self._column_name(found[0].text).strip("'" * (found[0].mask[0] == "'")), found[1]
        type_, rules = rest.match(rf"(.*?)(?={_AFTER_TYPE}|$)") or [rest, rest]
        types = ColumnTypes(self.dialect, self._type_keys, lambda text: table.notes.append(f"{name}: {text}"))
        column: Property = {"name": name, "description": element.remark} | types.keys(type_.text)
        if earlier := table.column(name):
            column["required"] = column.get("required") or earlier.get("required")
        if earlier and earlier["name"] == name:
            table.columns[table.columns.index(earlier)] = column
        else:
            table.columns.append(column)
        domain = self.find(self.name(type_.text), self.types) if type_ else None
        for constraint in deepcopy(domain.constraints) if domain else ():
            constraint.rename("value", name)
            table.constraints.append(constraint)
        items = type_.match(rf"({NAME})\s*\[")
        if items and (of := self.find(self.name(items[0].text), self.types)) and of.constraints:
            table.notes.append(f"{name}: the CHECK of {of.name} is not enforced on the items of an array")
        if rules.match(r".*\bCOLLATE\b"):
            table.notes.append(f"{name}: its collation is left out: strings are compared by code point")
        for definition in self._definitions(table, "a INT ", rules) if rules else ():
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
                    self._constraint(table, kind, Constraint("other", element.words, rule.name, [name]), inline=True)
        return column

    def _type_keys(self, written: str) -> Property | None:
        found = self.find(self.name(written), self.types)
        return (
            {key: deepcopy(it) for key, it in found.columns[0].items() if key not in ("name", "description")}
            if found
            else None
        )

    def _definitions(self, table: SqlTable, start: str, span: Span) -> list[Expr]:
        """The span as part of a CREATE TABLE, or as much of it as can be parsed."""
        text = span.without(rf"{_STORAGE}|^FOREIGN\s+KEY(?=\s+REFERENCES)", _SORT_ORDER)
        for end in [len(text), *reversed([found.start() for found in re.finditer(r"(?<=\S)\s+|^", span.mask)])]:
            if end == 0 or (tree := self._parsed(f"CREATE TABLE t ({start}{text[:end]}\n)")):
                if text[end:].strip():
                    table.notes.append(f"line {span.line}: `{span.part(end).words}` is not understood, and is left out")
                return list(tree.this.expressions) if end and tree else []
        return []

    def _constraint(self, table: SqlTable, node: Expr, found: Constraint, *, inline: bool = False) -> None:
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
            parts = (it.name if it.quoted else self._bare(it.name) for it in reversed(parent.parts))
            found.parent = self._placed(QualifiedName(*parts))
            found.parent_columns = names(reference.this.expressions)
            found.strict_nulls = "MATCH FULL" in map(str, reference.args.get("options") or ())
        elif inline:
            return
        table.constraints.append(found)

    def _unique_index(self, statement: Span, called: Span, name: Span, listed: Span, tail: Span) -> None:
        parts = (part.without(r"\s(?:ASC|DESC|NULLS\s+\w+)\b") for part in listed.split())
        parts = (re.sub(r'(?<=[\w")])\s+"?\w+_ops"?\s*$', "", part) for part in parts)
        parts = (re.sub(r"^(\S+?)\s*\((\d+)\)\s*$", r"LEFT(\1, \2)", part) for part in parts)
        where = tail.match(r".*?\bWHERE\b(.*?)(?:\bWITH\s*\(.*)?$")
        tree = self._parsed(f"SELECT {', '.join(parts)} FROM t" + (f" WHERE {where[0].text}" if where else ""))
        if (table := self.find(self._table_name(name.text))) is None or not isinstance(tree, exp.Select):
            (table or self).notes.append(f"line {statement.line} is left out: {statement.words}")
            return
        own = (called.match(rf"(?:CONCURRENTLY )?(?:IF NOT EXISTS )?({NAME})?") or [called])[0].text
        index = Constraint("unique", statement.words, own and self.name(own).name, expressions=tree.expressions)
        index.condition = tree.args["where"].this if where else None
        index.strict_nulls = bool(tail.match(r".*NULLS NOT DISTINCT"))
        table.constraints.append(index)

    def _create_type(self, name: Span, definition: Span) -> None:
        type_ = SqlTable(self.name(name.text))
        if fields := definition.match(r"\((~*)\)$"):
            for element in fields[0].split():
                self._column(type_, element)
            type_.notes += [f"`{each.written}` is not enforced on a field" for each in type_.constraints]
            type_.columns, type_.constraints = [object_of(type_.columns)], []
        else:
            self._column(type_, definition, "value")
        self.notes += [f"{type_.name}: {note.removeprefix('value: ')}" for note in type_.notes]
        self.types.insert(0, type_)

    def _comment(self, kind: Span, name: Span, text: Span) -> None:
        said = self._parsed(f"SELECT {text.text}")
        about = "".join(it.name for it in said.walk() if isinstance(it.args.get("this"), str)) if said else None
        if kind.text.upper() == "TABLE":
            if table := self.find(self._table_name(name.text)):
                table.description = about
        elif (parts := name.match(r"(.*)\.")) and (table := self.find(self._table_name(parts[0].text))):
            (table.column(unquoted(parts[1].text)) or {})["description"] = about

    def _alter(self, table: SqlTable, action: Span) -> bool:
        """False for what is not understood."""
        if found := action.match(r"ADD(?: COLUMNS)?\s*\((~*)\)$"):
            for element in found[0].split():
                self._element(table, element)
        elif found := action.match(r"ADD (?:COLUMN )?(IF NOT EXISTS )?(?=([\w$#]+))"):
            if not (found[0] and table.column(unquoted(found[1].text))):
                self._element(table, found[2])
            if action.match(".* NOT VALID$"):
                table.notes.append(f"line {action.line}: it is NOT VALID, so older rows may break it")
        elif found := action.match(rf"DROP (?:CONSTRAINT|INDEX|KEY|FOREIGN KEY|CHECK) (IF EXISTS )?({NAME})"):
            return self._drop_constraint(table, unquoted(found[1].text)) or bool(found[0])
        elif found := action.match(r"MODIFY\s*\((~*)\)$"):
            return all([self._modify(table, each) for each in found[0].split()])  # noqa: C419 - each must be applied
        elif action.match("DROP PRIMARY KEY"):
            table.constraints = [each for each in table.constraints if each.kind != "primary"]
        elif found := action.match(rf"RENAME (?:TO|AS) ({NAME})$"):
            new = table.name._replace(**{key: it for key, it in self.name(found[0].text)._asdict().items() if it})
            for constraint in self._references(table):
                constraint.parent = new
            table.name = new
        elif found := action.match(r"(RENAME|DROP|ALTER|MODIFY|CHANGE) (?:COLUMN )?(?:IF EXISTS )?(?=([\w$#]+))"):
            column = table.column(unquoted(found[1].text))
            return column is not None and self._alter_column(table, column, found[0].text.upper(), found[2])
        else:
            return False
        return True

    def _modify(self, table: SqlTable, definition: Span) -> bool:
        found = definition.match(r"([\w$#]+)")
        column = table.column(unquoted(found[0].text)) if found else None
        return column is not None and self._alter_column(table, column, "MODIFY", definition)

    def _alter_column(self, table: SqlTable, column: Property, verb: str, definition: Span) -> bool:
        name, rest = column["name"], (definition.match(r"[\w$#]+") or [definition])[0]
        if verb == "DROP":
            table.columns.remove(column)
            table.constraints = [
                each
                for each in table.constraints
                if folded(name) not in map(folded, [*each.columns, *(it.name for it in each.references)])
            ]
        elif verb in ("RENAME", "CHANGE") and (found := rest.match(r"(?:TO )?([\w$#]+)")):
            column["name"] = new = self._column_name(found[0].text)
            for constraint in table.constraints:
                constraint.rename(name, new)
            for constraint in self._references(table):
                constraint.parent_columns = renamed(constraint.parent_columns, name, new)
            return verb == "RENAME" or self._alter_column(table, column, "MODIFY", rest)
        elif found := rest.match(r"(SET |DROP )?NOT NULL(?: ENABLE)?$"):
            column["required"] = not found[0].match("DROP")
        elif found := rest.match(r"(?:SET DATA )?TYPE (.*?)(?: USING .*)?$"):
            self._column(table, found[0], name)["description"] = column["description"]
        elif rest and not rest.match(r"(?:SET|DROP|ADD|RESET|RESTART|COMMENT|NULL|DEFAULT)\b"):
            column["required"] = False
            self._column(table, rest, name)
        else:
            return False
        return True

    def _references(self, table: SqlTable) -> list[Constraint]:
        return [it for other in self.tables for it in other.constraints if it.parent and self.find(it.parent) is table]

    def _drop_constraint(self, table: SqlTable, name: str) -> bool:
        def called(constraint: Constraint) -> str:
            # One that was given no name has PostgreSQL's.
            end = {"primary": "pkey", "unique": "key", "foreign": "fkey"}.get(constraint.kind, "check")
            columns = [] if constraint.kind == "primary" else constraint.columns
            return folded(constraint.name or "_".join([table.name.name, *columns, end]))

        before, table.constraints = table.constraints, [it for it in table.constraints if called(it) != folded(name)]
        return len(before) > len(table.constraints)


def _key_part(node: Expr) -> Expr:
    node = node.this if isinstance(node, exp.Ordered) else node
    if isinstance(node, exp.ColumnPrefix):
        return exp.Left(this=exp.Column(this=node.this), expression=node.expression)
    return exp.Column(this=node.copy()) if isinstance(node, exp.Identifier) else node
