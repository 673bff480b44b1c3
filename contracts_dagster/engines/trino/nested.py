"""Rows, arrays and maps in Trino's SQL, which has no subquery in a lambda and no UNNEST among a SELECT's columns."""

from collections.abc import Callable, Mapping

from sqlglot import exp

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.standard import field_with
from contracts_dagster.engines.trino.types import row_spelling, spelling
from contracts_dagster.model.trees import (
    Expr,
    call,
    cast_to,
    column,
    identifier,
    lambda_of,
    not_null,
    when,
)
from contracts_dagster.model.types import ColumnType

field = field_with("element_at")


def any_item(array: Expr, name: str, test: Callable[[Expr], Expr]) -> Expr:
    """Each subquery of the test is moved out of the lambda, as the one item of an array around it."""
    moved: dict[str, Expr] = {}

    def move(node: Expr) -> Expr:
        variable = f"{name}{len(moved)}_"
        if isinstance(node, exp.Exists):
            # From NOT_IN: the parent's keys become a map, in which each item is looked up.
            key, value = node.this.args["where"].this.iter_expressions()
            moved[variable] = exp.Subquery(this=Rows(node.this.args["from_"].this).select(call("map_agg", key, True)))
            return not_null(call("element_at", column(variable), value))
        if isinstance(node, exp.Subquery):
            moved[variable] = node
            return column(variable)
        return node

    body = test(column(name))
    found = call("any_match", array, lambda_of(name, body.transform(move) if body.find(exp.Select) else body))
    for variable, query in moved.items():
        once = exp.Subquery(this=exp.Select(expressions=[exp.Array(expressions=[query])]))
        found = call("any_match", once, lambda_of(variable, found))
    return found


def with_fields(value: Expr, fields: Mapping[str, Expr], type_: ColumnType) -> Expr:
    parts = {name: fields.get(name) or field(value, name, type_) for name in type_.fields}
    types = {name: _type_of(part, type_.fields[name]) for name, part in parts.items()}
    return when(not_null(value), cast_to(call("ROW", *parts.values()), row_spelling(types)))


def with_items(array: Expr, name: str, item: Expr, type_: ColumnType) -> Expr:
    assert type_.item
    return cast_to(call("transform", array, lambda_of(name, item)), f"ARRAY({_type_of(item, type_.item)})")


def _type_of(changed: Expr, stored: ColumnType) -> str:
    """Only a cast names the fields of a row, and it must give their types. Every change of type ends in a cast too."""
    while isinstance(changed, exp.Case):
        changed = changed.args["ifs"][0].args["true"]
    return changed.to.sql("trino") if isinstance(changed, exp.Cast) else spelling(stored)


def with_unnest_joined(query: Expr) -> Expr:
    """A copy in which each UNNEST among the columns is a join. sqlglot's own way fails on over 10,000 items."""
    query = query.copy()
    for unnest in list(query.find_all(exp.Explode)):
        select = unnest.parent_select
        assert select
        # In a row of one field, since UNNEST takes the rows of an array apart.
        boxed = call("transform", unnest.this, lambda_of("item", call("ROW", column("item"))))
        alias = exp.TableAlias(this=identifier("unnested"), columns=[identifier("unnested item")])
        select.append("joins", exp.Join(this=exp.Unnest(expressions=[boxed], alias=alias), kind="CROSS"))
        unnest.replace(column("unnested item"))
    return query
