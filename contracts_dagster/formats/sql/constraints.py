"""The constraints of an exported table. Its CHECK conditions are built from the checks' own predicates."""

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.checks.comparisons import not_multiple, one_of, out_of_range
from contracts_dagster.model import Column, Dialect, EngineError, Op, Table, trees
from contracts_dagster.model import clauses as c
from contracts_dagster.model.patterns.translation import is_small, respell
from contracts_dagster.model.trees import Expr, all_of, any_of, identifier, not_null, number, table_named
from contracts_dagster.model.types import NESTED, NUMERIC, TYPES, ColumnType
from contracts_dagster.model.types.widening import nearest_type
from contracts_dagster.schemas.context import ExportContext

_OPPOSITES: dict[type[Expr], type[Expr]] = {exp.LT: exp.GTE, exp.GT: exp.LTE, exp.EQ: exp.NEQ}
_OPPOSITES |= {opposite: test for test, opposite in _OPPOSITES.items()}


def key_constraints(context: ExportContext, table: Table, created: list[Table]) -> list[Expr]:
    def names(columns: tuple[Column, ...]) -> list[Expr]:
        return [identifier(column.physical_name) for column in columns]

    keys: dict[tuple[Column, ...], Expr] = {}
    for clause in unique_keys(context, table):
        context.carry(clause)
        key = clause.columns
        if isinstance(clause, c.PrimaryKey):
            keys[key] = exp.PrimaryKey(expressions=names(key))
        keys.setdefault(key, exp.UniqueColumnConstraint(this=exp.Schema(expressions=names(key))))
    constraints = list(keys.values())
    for link in context.clauses(table, c.ForeignKey):
        parent = link.parent
        if parent.table not in created:
            context.lose(link, "its parent is not created before it in this script")
        elif parent.key not in [clause.columns for clause in unique_keys(context, parent.table)]:
            context.lose(link, "SQL needs the parent's columns to be a key")
        elif [column.storage for column in link.key] != [column.storage for column in parent.key]:
            context.lose(link, "its type differs from the parent's")
        elif link.blocking and all(column in table.columns for column in link.key):
            context.carry(link)
            _note_nan_keys(context, link.key)
            target = exp.Schema(this=table_named(*parent.table.stored_name), expressions=names(parent.key))
            constraints.append(exp.ForeignKey(expressions=names(link.key), reference=exp.Reference(this=target)))
    return constraints


def column_constraints(context: ExportContext, column: Column) -> tuple[bool, list[Expr]]:
    """Whether a top-level column is NOT NULL, and the CHECK conditions for it and for the fields of its structs."""
    conditions = list(_conditions(context, column, trees.column(column.physical_name), None))
    ddl = context.dialect.ddl
    # Such an array is never NULL, unless it is stored as something else.
    repeats = ddl.repeated_fields and column.storage.word == "array" and context.items(column).storage.word != "array"
    return ddl.not_null and _is_required(context, column) and not repeats, conditions


def unique_keys(context: ExportContext, table: Table) -> Iterator[c.Clause]:
    """The clauses that a PRIMARY KEY or UNIQUE on their columns can state."""
    for clause in context.contract.clauses_of(table) if context.dialect.ddl.keys else ():
        columns = clause.columns
        plain = all(column in table.columns and column.storage.family not in (*NESTED, "json") for column in columns)
        # The contract takes NULL parts of a key for equal, and SQL does not.
        exact = len(columns) == 1 or all(column.required for column in columns)
        if clause.scope == "key" and clause.blocking and plain and exact:
            _note_nan_keys(context, columns)
            yield clause


def _note_nan_keys(context: ExportContext, key: tuple[Column, ...]) -> None:
    for column in key:
        if not column.required and _holds_nan(_stored(column, context.dialect)):
            context.note(column, "its key constraint takes NaN for a value, and the contract takes it for NULL")


def _stored(column: Column, dialect: Dialect) -> ColumnType:
    type_ = nearest_type(column.storage, dialect.types)
    return replace(type_, holds_nan=type_.family == "decimal" and dialect.types.decimals_hold_nan)


def _holds_nan(type_: ColumnType) -> bool:
    return type_.family == "float" or type_.holds_nan


def _is_required(context: ExportContext, column: Column) -> bool:
    return column.required or any(isinstance(same[0], c.Required) for _, same in context.blocking_clauses(column))


def _conditions(context: ExportContext, column: Column, value: Expr, parent: Expr | None) -> Iterator[Expr]:
    """`parent` is the struct that has the value as a field."""
    dialect, ddl, stored = context.dialect, context.dialect.ddl, _stored(column, context.dialect)
    required = _is_required(context, column)
    # The contract takes NaN for NULL, and SQL takes it for a value.
    nan = dialect.build(Op.IS_NAN, value, stored) if _holds_nan(stored) and Op.IS_NAN in dialect.ops else None
    can_check = ddl.checks and (nan is not None or not _holds_nan(stored))
    if can_check and required:
        yield from [_opposite(nan)] if nan else ()
        yield from [any_of([dialect.build(Op.STRUCT_IS_NULL, parent), not_null(value)])] if parent else ()
    if can_check and column.type.length and not ddl.enforces_length:
        yield exp.LTE(this=dialect.build(Op.CHAR_LENGTH, value), expression=number(column.type.length))
    for clause, equivalent in context.blocking_clauses(column):
        if isinstance(equivalent[0], c.Required):
            stated = can_check if parent else ddl.not_null
            if stated and not can_check and _holds_nan(stored):
                context.lose(clause, "the contract takes NaN for NULL, and NOT NULL lets it in")
            elif stated:
                context.carry(clause)
        elif can_check and None not in (tests := [_condition(each, value, stored, dialect) for each in equivalent]):
            context.carry(clause)
            for test in (test for test in tests if test and test != exp.true()):
                yield any_of([nan, test]) if nan and not required else test
    if ddl.checks and stored.family == "object" and {Op.FIELD, Op.STRUCT_IS_NULL} <= dialect.ops.keys():
        for child in column.properties:
            yield from _conditions(context, child, dialect.build(Op.FIELD, value, child.physical_name, stored), value)


def _condition(clause: c.Clause, value: Expr, stored: ColumnType, dialect: Dialect) -> Expr | None:
    """A test that accepts exactly the rows that the clause accepts. None where the dialect cannot say it."""
    if not clause.column:
        return None
    declared, zone = clause.column.storage, clause.column.type.default_timezone
    # A number or a time that the dialect can store only as text would be compared wrongly.
    if declared.family != stored.family and not (declared.family in NUMERIC and stored.family in NUMERIC):
        return None
    try:
        match clause:
            case c.Enum() if clause.values:
                if stored.family in ("string", "label"):
                    value, stored = dialect.build(Op.STRING, value, stored), TYPES["string"]
                return one_of(dialect, value, stored, zone, clause.values)
            case c.Range():
                return _opposite(out_of_range(dialect, value, stored, zone, clause.low, clause.high))
            case c.MultipleOf() if stored.family != "float":
                return _opposite(not_multiple(dialect, value, stored, clause.factor))
            case c.Pattern() | c.StringFormat() if stored.family == "string" and dialect.regex:
                pattern = respell(clause.pattern, dialect.regex) if is_small(clause.pattern) else None
                return None if pattern is None else dialect.build(Op.REGEX_MATCH, value, pattern)
            case c.Length() if stored.family in ("string", "array"):
                string = stored.family == "string"
                size = dialect.build(Op.CHAR_LENGTH, value) if string else dialect.build(Op.SIZE, value, stored)
                sides = ((exp.GTE, clause.minimum), (exp.LTE, clause.maximum))
                return all_of(test(this=size, expression=number(limit)) for test, limit in sides if limit is not None)
    except EngineError:
        # The dialect lacks an operation, or the type has no constants.
        return None
    return None


def _opposite(test: Expr) -> Expr:
    """NOT, as a person would write it: `a >= 0 AND a <= 9` for `a < 0 OR a > 9`."""
    if isinstance(test, exp.Or):
        return all_of([_opposite(test.this), _opposite(test.expression)])
    if isinstance(test, exp.Not):
        inner: Expr = test.this
        return inner
    if opposite := _OPPOSITES.get(type(test)):
        return opposite(**test.args)
    return exp.true() if test == exp.false() else trees.negated(test)
