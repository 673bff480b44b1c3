"""Python values as typed SQL constants, for the proofs of operations."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from sqlglot import exp

from contracts_dagster.model import Dialect, EngineError
from contracts_dagster.model.trees import Expr, cast_to, identifier, text
from contracts_dagster.model.types import ColumnType


def typed_constant(dialect: Dialect, value: object, type_: ColumnType) -> Expr:
    """A scalar is its spelling cast to the dialect's type. Nested values are left to sqlglot. Raises EngineError."""
    if not dialect.types.has(type_):
        raise EngineError(f"{dialect.title} has no type {type_.word}")
    if type_.item is None and not type_.fields:
        return cast_to(_spelling(value), dialect.types.spell(type_))
    if value is None:
        return exp.Case(ifs=[exp.If(this=exp.false(), true=typed_constant(dialect, _sample(type_), type_))])
    if type_.family == "array":
        assert type_.item and isinstance(value, Sequence)
        return exp.Array(expressions=[typed_constant(dialect, item, type_.item) for item in value])
    assert isinstance(value, Mapping)
    if type_.key and type_.item:
        keys = exp.Array(expressions=[typed_constant(dialect, key, type_.key) for key in value])
        items = exp.Array(expressions=[typed_constant(dialect, item, type_.item) for item in value.values()])
        return exp.Map(keys=keys, values=items)
    fields = ((identifier(name), typed_constant(dialect, value[name], own)) for name, own in type_.fields.items())
    return exp.Struct(expressions=[exp.PropertyEQ(this=name, expression=field) for name, field in fields])


def _spelling(value: object) -> Expr:
    if isinstance(value, float):
        return text(str(Decimal(repr(value))))
    return exp.Null() if value is None else text(str(value).lower() if isinstance(value, bool) else str(value))


def _sample(type_: ColumnType) -> object:
    return [None] if type_.family == "array" else dict.fromkeys(type_.fields or ["key"])
