"""Which of PostgreSQL's casts leave a column's values as they are."""

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.engines.fitting import Casts, SqlType, StoredColumn
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.postgres.connection import Postgres
from contracts_dagster.model import EngineError, Op
from contracts_dagster.model.trees import Expr, any_of, call, cast_to, column, not_null, number
from contracts_dagster.model.types import NUMERIC, TYPES
from contracts_dagster.model.types.widening import comparable, whole_float_limit

_NUMERIC = SqlType("numeric", replace(TYPES["decimal"], name="numeric"))


class PostgresCasts(Casts):
    text = SqlType("text", replace(TYPES["string"], name="text"))

    def __init__(self, connection: Postgres) -> None:
        self._connection = connection

    def converted(self, source: StoredColumn, type_: SqlType) -> Expr:
        value, old, new = column(source.name), source.type.stored, type_.stored
        if old.family in NUMERIC and (new.family == "integer" or new.word == "float64"):
            return cast_to(value, type_.spelling)
        if old.family == "array" and new.family == "json":
            return cast_to(call("to_jsonb", value), type_.spelling)
        # By way of text, since a cast from a float to a decimal keeps only 15 digits, and not all types have a cast.
        return cast_to(cast_to(value, "TEXT"), type_.spelling)

    def holds(self, rows: Rows, source: StoredColumn, type_: SqlType) -> bool:
        value, old, new = column(source.name), source.type.stored, type_.stored
        if old.family == "array" and new.family == "json":
            return True
        # A list without items has its type by chance.
        lists = old.family == new.family == "array"
        changed = self._connection.dialect.build(Op.ANY_ITEM, value, "item", not_null) if lists else not_null(value)
        if comparable(old, new) and (old.family != "other" or _kind(source.type) == _kind(type_)):
            exact = old.family in ("integer", "decimal")
            # An integer does not read 3.00.
            back = cast_to(cast_to(self.converted(source, type_), "TEXT"), "NUMERIC" if exact else source.type.spelling)
            changed = exp.NullSafeNEQ(this=back, expression=value)
            if old.family == "json":
                # `json` has no equality.
                changed = exp.NullSafeNEQ(this=cast_to(back, "JSONB"), expression=cast_to(value, "JSONB"))
            elif (old.item or old).family in ("integer", "decimal") and (new.item or new).family == "float":
                changed = any_of([changed, _beyond(value, whole_float_limit(new.item or new), bool(old.item))])
        try:
            return not self._connection.has_row(rows.only(changed))
        except EngineError as error:
            # A value that the type refuses, or a type that cannot be compared.
            if str(getattr(error.__cause__, "sqlstate", "")).startswith(("22", "23", "42")):
                return False
            raise

    def wider(self, old: SqlType, new: SqlType) -> Iterator[SqlType]:
        yield new
        if new.stored.family in NUMERIC:
            yield _NUMERIC
        elif new.stored.family in ("string", "label"):
            yield self.text


def _kind(type_: SqlType) -> str:
    return type_.spelling.partition("(")[0]


def _beyond(value: Expr, limit: int, is_array: bool) -> Expr:
    if not is_array:
        return exp.GT(this=call("abs", cast_to(value, "NUMERIC")), expression=number(limit))
    items = call("ANY", value)
    return any_of([exp.LT(this=number(limit), expression=items), exp.GT(this=number(-limit), expression=items)])
