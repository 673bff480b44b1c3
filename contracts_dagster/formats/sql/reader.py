"""Drafts a contract from the tables that a SQL script creates."""

import re
from collections import Counter
from collections.abc import Mapping

import sqlglot
from sqlglot import exp
from sqlglot.errors import TokenError

from contracts_dagster.formats.importing.conditions import Untranslatable, add_condition, in_duckdb
from contracts_dagster.formats.importing.constraints import NO_ROWS, DraftObject, orphans_query, quoted, repeats_query
from contracts_dagster.formats.importing.draft import Draft, ImportRequest, contract_id
from contracts_dagster.formats.importing.properties import Property, mark_primary_key, walk
from contracts_dagster.formats.sql.database import Database
from contracts_dagster.formats.sql.definitions import Malformed
from contracts_dagster.formats.sql.script import statements
from contracts_dagster.formats.sql.statements import apply
from contracts_dagster.formats.sql.tables import Constraint, SqlTable
from contracts_dagster.model import Place, folded, refusal, suggestion
from contracts_dagster.model.document import decode, read_bytes
from contracts_dagster.model.names import QualifiedName
from contracts_dagster.model.queries.parsing import quiet_parser

_OTHER_NAMES = {"postgresql": "postgres", "sqlserver": "tsql", "mssql": "tsql", "synapse": "tsql", "mariadb": "mysql"}
_DIALECT_HINTS = {"mysql or bigquery": r"(?i)CREATE\s+TABLE\s+(IF NOT EXISTS )?`", "tsql": r"(?i)CREATE\s+TABLE\s+\["}
"""Of a script that is in another dialect than the default."""
_FIX = "Correct it, or name its dialect with --dialect."


def read(request: ImportRequest) -> Draft:
    return read_script(decode(read_bytes(request.path, whole=True), request.source), request)


def read_script(script: str, request: ImportRequest) -> Draft:
    database = _run(script, request)
    tables = {".".join(filter(None, reversed(table.name))): table for table in database.tables if table.columns}
    if not tables:
        fix = "Give a script that lists a table's columns, and name its dialect with --dialect."
        raise refusal(request.source, "It has no CREATE TABLE with columns.", fix)
    chosen = [tables[name] for name in request.choose(list(tables), "table")]
    draft = Draft(contract_id(chosen[0].name.name if len(chosen) == 1 else request.stem))
    draft.notes += [] if request.objects else database.notes
    counts = Counter(folded(table.name.name) for table in chosen)
    names = {
        it.name: "_".join(filter(None, reversed(it.name))) if counts[folded(it.name.name)] > 1 else it.name.name
        for it in chosen
    }
    for table in chosen:
        _add_table(table, database, names, draft)
    sized = (each for entry in draft.objects for each in walk(entry) if each.get("logicalType") == "string")
    if database.dialect in ("duckdb", "sqlite") and any("(" in each.get("physicalType", "") for each in sized):
        draft.notes.append(f"the contract holds a VARCHAR(n) to its length, which {database.dialect} does not")
    if database.dialect in ("mysql", "tsql"):
        draft.notes.append(f"the contract tells `a` from `A`, which the usual collations of {database.dialect} do not")
    if database.dialect != "duckdb" and any(
        "query" in it for entry in draft.objects for it in entry.get("quality", ())
    ):
        draft.notes.append("the SQL rules are in DuckDB's dialect, into which sqlglot put the conditions: read them")
    return draft


def _run(script: str, request: ImportRequest) -> Database:
    written = (request.dialect or "duckdb").lower()
    dialect, known = (
        _OTHER_NAMES.get(written, written),
        [each.value for each in sqlglot.dialects.Dialects if each.value],
    )
    if dialect not in known:
        raise refusal("--dialect", f"There is no dialect `{written}`.", suggestion(written, known))
    for likely, sign in () if request.dialect else _DIALECT_HINTS.items():
        if found := re.search(sign, script):
            place = Place(request.source, script.count("\n", 0, found.start()) + 1)
            raise refusal(
                place, "This name is not quoted as DuckDB would.", f"Name the dialect, as in --dialect {likely}."
            )
    database = Database(dialect)
    try:
        with quiet_parser():
            for statement in statements(script, dialect):
                apply(database, statement)
    except TokenError:
        raise refusal(
            request.source, f"Read as {dialect}, it has a quote or a comment that never ends.", _FIX
        ) from None
    except Malformed as error:
        raise refusal(Place(request.source, statement.line), str(error), _FIX) from None
    return database


def _add_table(table: SqlTable, database: Database, names: Mapping[QualifiedName, str], draft: Draft) -> None:
    name, stored = names[table.name], str(database.stored_name(table.name))
    entry = {"name": name, "description": table.description, "properties": table.columns}
    own = DraftObject(entry | ({"physicalName": stored} if stored != name else {}), draft)
    draft.objects.append(own.entry)
    for note in table.notes:
        own.note(note)
    # Whether a key may have NULLs decides how it is written, so what forbids them goes first.
    for constraint in sorted(table.constraints, key=lambda it: it.kind not in ("primary", "check")):
        try:
            _add_constraint(own, constraint, database, names)
        except Untranslatable as error:
            own.leave_unenforced(f"`{constraint.written}`", str(error), database.dialect, constraint.written)


def _add_constraint(
    own: DraftObject, found: Constraint, database: Database, names: Mapping[QualifiedName, str]
) -> None:
    dialect, plain = database.dialect, all(isinstance(it, exp.Column) and not it.table for it in found.expressions)
    listed = [each.name for each in found.expressions] if found.expressions and plain else found.columns
    key = [column for name in listed if (column := own.column(name))]
    label = found.name or "_".join([*(listed or dict.fromkeys(it.name for it in found.references)), found.kind])
    if len(key) < len(listed):
        raise Untranslatable("it names a column that the table does not have")
    if found.kind == "check" and found.condition:
        add_condition(own, label, in_duckdb(found.condition, dialect), {})
    elif found.kind == "primary" and dialect == "clickhouse":
        own.note("its PRIMARY KEY is left out: ClickHouse sorts by it, and lets it repeat")
    elif found.kind == "primary" and key:
        mark_primary_key(key)
        for column in key:
            column["required"] = True
    elif found.kind == "unique" and (key or found.expressions):
        equal_nulls = found.strict_nulls or dialect == "tsql"
        if plain and not found.condition:
            own.add_unique(label, key, {}, equal_nulls=equal_nulls)
            return
        parts = [in_duckdb(part, dialect) for part in found.expressions]
        where = [f"({part}) IS NOT NULL" for part in parts if not equal_nulls]
        where += [in_duckdb(found.condition, dialect)] if found.condition else []
        own.add_sql(label, repeats_query(parts, *where), NO_ROWS)
    elif found.kind == "foreign" and found.parent:
        _add_foreign_key(own, label, key, found, database, names)
    else:
        raise Untranslatable("ODCS has nothing like it")


def _add_foreign_key(
    own: DraftObject,
    label: str,
    key: list[Property],
    found: Constraint,
    database: Database,
    names: Mapping[QualifiedName, str],
) -> None:
    assert found.parent
    parent = database.find(found.parent) or SqlTable(found.parent)
    theirs = found.parent_columns or next((it.columns for it in parent.constraints if it.kind == "primary"), [])
    if len(theirs) != len(key):
        raise Untranslatable("the script does not say which columns of its parent it means")
    theirs = [(parent.column(name) or {"name": name})["name"] for name in theirs]
    stored = database.stored_name(parent.name)
    home = next(it for it, name in names.items() if name == own.entry["name"])
    # A table that no contract describes is looked for beside its child.
    called = names.get(parent.name) or (stored.name if stored[1:] == database.stored_name(home)[1:] else "")
    columns = [quoted(column["name"]) for column in key]
    if not own.add_link(key, called, theirs):
        relation = quoted(called) or quoted(*reversed(parent.name))
        own.add_sql(label, orphans_query(columns, relation, list(map(quoted, theirs))), NO_ROWS)
    if found.strict_nulls and len(key) > 1:
        sides = (" AND ".join(f"{name} IS {test}" for name in columns) for test in ("NULL", "NOT NULL"))
        add_condition(own, f"{label}_match_full", " OR ".join(f"({side})" for side in sides), {})
