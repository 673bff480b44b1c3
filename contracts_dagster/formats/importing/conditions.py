"""Conditions in SQL, such as a CHECK's: as the ODCS keys that mean the same, or else as SQL rules."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from contracts_dagster.formats.importing.constraints import NO_ROWS, DraftObject, count_query
from contracts_dagster.formats.importing.properties import Property
from contracts_dagster.model.queries.parsing import quiet_parser
from contracts_dagster.model.trees import Expr, negated

SQL_FAULTS = (SqlglotError, RecursionError, LookupError, AttributeError, TypeError)
"""Besides its own errors, sqlglot lets these out for some malformed SQL."""
_BOUNDS: dict[type[Expr], tuple[str, str]] = {
    exp.GTE: ("minimum", "maximum"),
    exp.GT: ("exclusiveMinimum", "exclusiveMaximum"),
    exp.LTE: ("maximum", "minimum"),
    exp.LT: ("exclusiveMaximum", "exclusiveMinimum"),
}
"""What a comparison says of its left side, and of its right."""
_LENGTHS = {
    "minimum": ("minLength", 0),
    "exclusiveMinimum": ("minLength", 1),
    "maximum": ("maxLength", 0),
    "exclusiveMaximum": ("maxLength", -1),
}
_PLAIN_PATTERN = re.compile(
    r"(?:\\[.\\+*?()\[\]{}|^$/-]|\[\^?(?:[\w .@+%:/#-]|\\[.-])+\]|\((?!\?)|[\w @:/#,{})|^$*+?-])+"
)
"""One that means the same in ECMA-262 as in every database."""
_BACKSLASH_ESCAPES = ("postgres", "redshift", "mysql", "bigquery", "spark", "databricks", "hive", "clickhouse")
"""The dialects in which a backslash escapes in a LIKE pattern without an ESCAPE clause."""


class Untranslatable(ValueError):
    """A constraint that a contract cannot enforce. Its message says why."""


def in_duckdb(written: str | Expr, dialect: str) -> str:
    """An expression in DuckDB's dialect, in which a rule runs on every engine. Raises Untranslatable."""
    try:
        with quiet_parser():
            tree = sqlglot.condition(written, dialect=dialect) if isinstance(written, str) else written.copy()
        for node in reversed(list(tree.walk())):
            if (other := _respelled(node, dialect)) is not node:
                tree = other if node is tree else tree
                node.replace(other)
        sql = tree.sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False)
        called = {each.name.lower() for each in sqlglot.condition(sql, dialect="duckdb").find_all(exp.Anonymous)}
    except SQL_FAULTS:
        raise Untranslatable("its SQL cannot be read, or put into DuckDB's dialect") from None
    if called and (unknown := sorted(called - _functions())):
        raise Untranslatable(f"it calls {unknown[0]}, which DuckDB does not have")
    return sql


def _respelled(node: Expr, dialect: str) -> Expr:
    if isinstance(node, exp.Div) and node.args.get("typed"):
        # DuckDB's `//` drops the remainder of integers alone, as `/` does in that dialect.
        return exp.IntDiv(this=node.this, expression=node.expression)
    if isinstance(node, exp.Like | exp.ILike):
        return _like(node, dialect)
    if isinstance(node, exp.Length) and dialect == "mysql" and node.args.get("binary"):
        return exp.Anonymous(this="strlen", expressions=[exp.cast(node.this, "text")])
    if isinstance(node, exp.Length) and dialect == "tsql":
        # LEN does not count the spaces at the end.
        return exp.Length(this=exp.Trim(this=node.this, position="TRAILING"))
    sides = (each.unnest() for each in node.iter_expressions())
    if isinstance(node, exp.Add) and dialect == "tsql" and any(it.is_string or type(it) is exp.DPipe for it in sides):
        return exp.DPipe(this=node.this, expression=node.expression)
    if isinstance(node, exp.Cast) and dialect == "postgres" and node.to.is_type("decimal") and not node.to.expressions:
        # It keeps every digit there, and three after the point in DuckDB.
        scale = len(node.this.unnest().name.partition(".")[2]) if isinstance(node.this.unnest(), exp.Literal) else 9
        return exp.Cast(this=node.this, to=exp.DataType.build(f"DECIMAL(38, {min(scale or 1, 37)})"))
    if plainer := _for_every_engine(node):
        return plainer
    if isinstance(node, exp.National):
        return exp.Literal.string(node.name)
    if isinstance(node, exp.Introducer):
        return exp.Literal.string(node.expression.name)
    if isinstance(node, exp.RegexpLike) and dialect == "snowflake" and not node.args.get("flag"):
        return exp.RegexpFullMatch(this=node.this, expression=node.expression)
    if isinstance(node, exp.EQ | exp.NEQ):
        # As PostgreSQL prints IN and NOT IN.
        right, is_any = node.expression, isinstance(node, exp.EQ)
        spelled_all = isinstance(right, exp.Anonymous) and right.name.lower() == "all" and len(right.expressions) == 1
        if isinstance(right, exp.Any if is_any else exp.All) or (spelled_all and not is_any):
            listed = right.expressions[0] if spelled_all else right.this
            while isinstance(listed, exp.Paren | exp.Cast):
                listed = listed.this
            if isinstance(listed, exp.Array):
                among = exp.In(this=node.this, expressions=listed.expressions)
                return among if is_any else exp.Not(this=among)
    if isinstance(node, exp.Not) and isinstance(node.parent, exp.Predicate):
        # `a IS NOT NULL = b` would be written as `NOT a IS NULL = b`.
        return exp.Paren(this=node.copy())
    return node


def _for_every_engine(node: Expr) -> Expr | None:
    """What PostgreSQL's dumps print, in a spelling that is also translated back for it."""
    if isinstance(node, exp.Cast) and node.this.is_string and node.to.is_type("text") and not node.to.expressions:
        return exp.Literal.string(node.this.name)
    if isinstance(node, exp.Collate) and node.expression.name in ("C", "POSIX"):
        return exp.Paren(this=node.this)
    if isinstance(node, exp.Extract) and node.name.lower() in ("dow", "dayofweek"):
        return exp.DayOfWeek(this=node.expression)
    if isinstance(node, exp.RegexpILike) and node.expression.is_string:
        pattern = node.expression.name
        if pattern.isascii() and not re.search(r"\\[^dsw\W]|\(\?|\[:|[^A-Z]-[A-Z]|[A-Z]-[^A-Z\]]", pattern):
            return exp.RegexpLike(this=exp.Lower(this=node.this), expression=exp.Literal.string(pattern.lower()))
    return None


def _like(node: exp.Like | exp.ILike, dialect: str) -> Expr:
    """In DuckDB's LIKE, neither a backslash nor a bracket means anything."""
    pattern = "".join(each.name for each in node.expression.find_all(exp.Literal, exp.RawString))
    has_escape = isinstance(node.parent, exp.Escape)
    if dialect in _BACKSLASH_ESCAPES and "\\" in pattern and not has_escape:
        return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))
    if dialect != "tsql" or "[" not in pattern:
        return node
    if has_escape or not node.expression.unnest().is_string:
        raise Untranslatable("DuckDB's LIKE has no sets of characters")

    def spelled(found: re.Match[str]) -> str:
        if found[1]:
            return "[" + re.sub(r"[\\\[]", r"\\\g<0>", found[1]) + "]"
        return {"%": ".*", "_": "."}.get(found[0]) or re.escape(found[0])

    regex = "(?s)" + re.sub(r"(?s)\[([^\]]+)\]|.", spelled, pattern)
    matches = exp.RegexpFullMatch(this=node.this, expression=exp.Literal.string(regex))
    return exp.Not(this=matches) if node.args.get("negate") else matches


@cache
def _functions() -> set[str]:
    from contracts_dagster.sources.database import open_duckdb

    with open_duckdb() as client:
        return {name.lower() for (name,) in client.execute("SELECT function_name FROM duckdb_functions()").fetchall()}


def add_condition(table: DraftObject, name: str, condition: str, severity: Property) -> None:
    """No row may make the condition false. It is in DuckDB's dialect, and may be NULL."""
    whole = sqlglot.condition(condition, dialect="duckdb").unnest()
    if rest := [part for part in _parts(whole, exp.And) if not _add_as_keys(table, part, severity)]:
        left = exp.and_(*rest) if len(rest) > 1 else rest[0]
        if left.find(exp.IsNan) or any(each.name.lower() == "nan" for each in left.find_all(exp.Literal)):
            table.note(f"{name} is about NaN, which a rule sees as NULL. Only `required` refuses it")
        broken = left.this if isinstance(left, exp.Not) else negated(left if len(rest) > 1 else exp.paren(left))
        table.add_sql(name, count_query(broken.sql("duckdb")), NO_ROWS | severity)


def _parts(tree: Expr, connector: type[exp.And | exp.Or]) -> list[Expr]:
    tree = tree.unnest()
    if isinstance(tree, exp.Between) and connector is exp.And and not tree.args.get("symmetric"):
        low, high = tree.args["low"], tree.args["high"]
        return [exp.GTE(this=tree.this.copy(), expression=low), exp.LTE(this=tree.this.copy(), expression=high)]
    return [part for side in tree.flatten() for part in _parts(side, connector)] if type(tree) is connector else [tree]


def _add_as_keys(table: DraftObject, test: Expr, severity: Property) -> bool:
    if column := _null_tested(table, test, negated=True):
        table.forbid_nulls(column, severity)
        return True
    choices = _parts(test, exp.Or)
    nullable = [column for choice in choices if (column := _null_tested(table, choice, negated=False))]
    choices = [choice for choice in choices if not _null_tested(table, choice, negated=False)]
    columns = [_column(table, each) for choice in choices for each in choice.find_all(exp.Column)]
    # Every key below passes NULL, so `x IS NULL OR` adds nothing to a test of x.
    if not columns or (column := columns[0]) is None or any(other is not column for other in [*columns, *nullable]):
        return False
    listed = [value for choice in choices for value in _listed(table, choice, column)]
    if None not in listed and len({isinstance(value, str) for value in listed}) == 1:
        table.allow_only(column, listed, severity)
        return True
    option = None if severity or len(choices) > 1 else _option(table, choices[0], column)
    if option is None or not table.add_option(column, *option):
        return False
    column.setdefault("logicalType", "number")
    return True


def _null_tested(table: DraftObject, test: Expr, *, negated: bool) -> Property | None:
    if isinstance(test, exp.Not):
        return _null_tested(table, test.this.unnest(), negated=not negated)
    is_test = isinstance(test, exp.Is) and isinstance(test.expression, exp.Null)
    return _column(table, test.this) if is_test and bool(test.args.get("negate")) == negated else None


def _column(table: DraftObject, node: Expr) -> Property | None:
    """Also through a cast that changes nothing, as PostgreSQL's dumps have them."""
    node = node.unnest()
    if isinstance(node, exp.Cast) and node.to.is_type("text", "varchar") and not node.to.expressions:
        column = _column(table, node.this)
        return column if column and column.get("logicalType") == "string" else None
    return table.column(node.name) if isinstance(node, exp.Column) and not node.table else None


def _listed(table: DraftObject, test: Expr, column: Property) -> list[Any]:
    """The values that it allows. None stands for what is no such value."""
    if isinstance(test, exp.In | exp.EQ) and _column(table, test.this):
        nodes = test.expressions if isinstance(test, exp.In) else [test.expression]
        return [_value(node, column.get("logicalType")) for node in nodes] or [None]
    return [None]


def _option(table: DraftObject, test: Expr, column: Property) -> tuple[str, Any] | None:
    logical = column.get("logicalType", None if column.get("physicalType") else "number")
    if not isinstance(test, exp.Binary) or any(test.args.get(key) for key in ("flag", "options", "full_match")):
        return None
    left, right = test.this.unnest(), test.expression.unnest()
    if keys := _BOUNDS.get(type(test)):
        key, measured, limit = (keys[0], left, right) if left.find(exp.Column) else (keys[1], right, left)
        if "logicalType" not in column and any(each.is_string for each in limit.find_all(exp.Literal)):
            return None
        if logical in ("integer", "number", "date", "timestamp") and _column(table, measured):
            return None if (value := _value(limit, logical)) is None else (key, value)
        if logical == "string" and isinstance(measured, exp.Length) and _column(table, measured.this):
            size, (key, step) = _value(limit, "integer"), _LENGTHS[key]
            return (key, size + step) if size is not None and size + step >= 0 else None
    elif logical == "string" and _column(table, left) and (text := _value(right, logical)) is not None:
        if isinstance(test, exp.NEQ) and not text:
            return "minLength", 1
        if isinstance(test, exp.RegexpLike | exp.RegexpFullMatch) and _PLAIN_PATTERN.fullmatch(text):
            return "pattern", text if isinstance(test, exp.RegexpLike) else f"^(?:{text})$"
    elif logical == "integer" and isinstance(test, exp.EQ) and isinstance(left, exp.Mod) and _column(table, left.this):
        factor = _value(left.expression, logical)
        return ("multipleOf", factor) if factor and factor > 0 and _value(right, logical) == 0 else None
    return None


def _value(node: Expr, logical: str | None) -> Any:
    """A constant as a value of a column of this type. None if it is not plainly one."""
    node = node.unnest()
    if isinstance(node, exp.Cast):
        value = _value(node.this, logical)
        if logical in ("integer", "number"):
            return value if type(value) is int and node.to.is_type(*exp.DataType.NUMERIC_TYPES) else None
        kinds = {"string": ("text", "varchar"), "date": ("date",), "timestamp": ("timestamp", "timestampntz")}
        return value if node.to.is_type(*kinds.get(logical or "", ("null",))) and not node.to.expressions else None
    if isinstance(node, exp.Boolean):
        return node.this if logical in ("boolean", None) else None
    if isinstance(node, exp.Neg):
        value = _value(node.this, logical)
        return -value if type(value) in (int, Decimal) else None
    if not isinstance(node, exp.Literal):
        return None
    with suppress(ValueError, InvalidOperation):
        if logical in ("integer", "number") or (logical is None and not node.is_string):
            if not (number := Decimal(node.name)).is_finite() or abs(number.adjusted()) > 40:
                return None
            # Text is cast to the column's type, which may round it.
            return int(number) if number == int(number) else None if node.is_string else number
        if node.is_string and logical == "date":
            return date.fromisoformat(node.name).isoformat()
        if node.is_string and logical == "timestamp" and not (moment := datetime.fromisoformat(node.name)).tzinfo:
            return moment.isoformat()
    if logical is None and re.fullmatch(r"(?i)[-+\d.: T]+|true|false", node.name):
        # The database casts it to the column's type, which is not known here.
        return None
    return node.name if node.is_string and logical in ("string", None) else None
