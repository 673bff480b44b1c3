"""What the actions of an ALTER TABLE do to a table of a SQL script."""

from contracts_dagster.formats.importing.properties import Property
from contracts_dagster.formats.sql.database import Database
from contracts_dagster.formats.sql.definitions import add_column, add_element
from contracts_dagster.formats.sql.script import NAME, Span
from contracts_dagster.formats.sql.tables import Constraint, SqlTable, renamed
from contracts_dagster.model import folded
from contracts_dagster.model.names import unquoted


def alter_table(database: Database, table: SqlTable, action: Span) -> bool:
    """False for what is not understood."""
    if found := action.match(r"ADD(?: COLUMNS)?\s*\((~*)\)$"):
        for element in found[0].split():
            add_element(database, table, element)
    elif found := action.match(r"ADD (?:COLUMN )?(IF NOT EXISTS )?(?=([\w$#]+))"):
        if not (found[0] and table.column(unquoted(found[1].text))):
            add_element(database, table, found[2])
        if action.match(".* NOT VALID$"):
            table.notes.append(f"line {action.line}: it is NOT VALID, so older rows may break it")
    elif found := action.match(rf"DROP (?:CONSTRAINT|INDEX|KEY|FOREIGN KEY|CHECK) (IF EXISTS )?({NAME})"):
        return drop_constraint(table, unquoted(found[1].text)) or bool(found[0])
    elif found := action.match(r"MODIFY\s*\((~*)\)$"):
        return all([_modify(database, table, each) for each in found[0].split()])  # noqa: C419 - each must be applied
    elif action.match("DROP PRIMARY KEY"):
        table.constraints = [each for each in table.constraints if each.kind != "primary"]
    elif found := action.match(rf"RENAME (?:TO|AS) ({NAME})$"):
        new = table.name._replace(**{key: it for key, it in database.name(found[0].text)._asdict().items() if it})
        for constraint in _foreign_keys_to(database, table):
            constraint.parent = new
        table.name = new
    elif found := action.match(r"(RENAME|DROP|ALTER|MODIFY|CHANGE) (?:COLUMN )?(?:IF EXISTS )?(?=([\w$#]+))"):
        column = table.column(unquoted(found[1].text))
        return column is not None and _alter_column(database, table, column, found[0].text.upper(), found[2])
    else:
        return False
    return True


def _modify(database: Database, table: SqlTable, definition: Span) -> bool:
    found = definition.match(r"([\w$#]+)")
    column = table.column(unquoted(found[0].text)) if found else None
    return column is not None and _alter_column(database, table, column, "MODIFY", definition)


def _alter_column(database: Database, table: SqlTable, column: Property, verb: str, definition: Span) -> bool:
    name, rest = column["name"], (definition.match(r"[\w$#]+") or [definition])[0]
    if verb == "DROP":
        table.columns.remove(column)
        table.constraints = [
            each
            for each in table.constraints
            if folded(name) not in map(folded, [*each.columns, *(it.name for it in each.references)])
        ]
    elif verb in ("RENAME", "CHANGE") and (found := rest.match(r"(?:TO )?([\w$#]+)")):
        column["name"] = new = database.column_name(found[0].text)
        for constraint in table.constraints:
            constraint.rename(name, new)
        for constraint in _foreign_keys_to(database, table):
            constraint.parent_columns = renamed(constraint.parent_columns, name, new)
        return verb == "RENAME" or _alter_column(database, table, column, "MODIFY", rest)
    elif found := rest.match(r"(SET |DROP )?NOT NULL(?: ENABLE)?$"):
        column["required"] = not found[0].match("DROP")
    elif found := rest.match(r"(?:SET DATA )?TYPE (.*?)(?: USING .*)?$"):
        add_column(database, table, found[0], name)["description"] = column["description"]
    elif rest and not rest.match(r"(?:SET|DROP|ADD|RESET|RESTART|COMMENT|NULL|DEFAULT)\b"):
        column["required"] = False
        add_column(database, table, rest, name)
    else:
        return False
    return True


def _foreign_keys_to(database: Database, table: SqlTable) -> list[Constraint]:
    return [
        it for other in database.tables for it in other.constraints if it.parent and database.find(it.parent) is table
    ]


def drop_constraint(table: SqlTable, name: str) -> bool:
    def called(constraint: Constraint) -> str:
        # One that was given no name has PostgreSQL's.
        end = {"primary": "pkey", "unique": "key", "foreign": "fkey"}.get(constraint.kind, "check")
        columns = [] if constraint.kind == "primary" else constraint.columns
        return folded(constraint.name or "_".join([table.name.name, *columns, end]))

    before, table.constraints = table.constraints, [it for it in table.constraints if called(it) != folded(name)]
    return len(before) > len(table.constraints)
