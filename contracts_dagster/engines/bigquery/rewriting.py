"""Queries of the checks, in the shapes that BigQuery takes."""

import re
from collections.abc import Callable

from sqlglot import exp

from contracts_dagster.engines.bigquery.dialect import NOT_IN_NAMES, unnested
from contracts_dagster.engines.bigquery.types import decimal_name
from contracts_dagster.engines.references import references
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    any_of,
    call,
    column,
    identifier,
    is_null,
    named,
    not_null,
    select,
    spelled_type,
    subquery,
)

_ESCAPES = str.maketrans({sign: f"|#{ord(sign):02x}|" for sign in NOT_IN_NAMES})


def rewritten(tree: Expr, required_filter: Callable[[exp.Table], str | None]) -> Expr:
    """`required_filter` gives the column without a filter on which a table refuses to be read."""
    tree = exp.Paren(this=tree.copy())
    for step in (_rename_aliases, _rename_shadowing_tables, _move_unnests, _uncorrelate, _spell_out):
        step(tree)
    for table in references(tree):
        if isinstance(table.parent, exp.From | exp.Join) and (name := required_filter(table)):
            _filter(table, name)
    result: Expr = tree.this.pop()
    return result


def result_name(name: str) -> str:
    """A column's name as it was before `rewritten`."""
    return re.sub(r"\|#([0-9a-f]{2})\|", lambda code: chr(int(code[1], 16)), name)


def filter_of_all(value: Expr) -> Expr:
    """A test that keeps every row, and is of a form that counts as a partition filter."""
    return any_of([is_null(value), not_null(value)])


def _rename_aliases(tree: Expr) -> None:
    """Raises EngineError for a name that quotes could not hold."""
    aliases = {each.alias for each in tree.find_all(exp.Alias)}
    for name in tree.find_all(exp.Identifier):
        if name.name in aliases and isinstance(name.parent, exp.Alias | exp.Column | exp.Dot):
            name.set("this", name.name.translate(_ESCAPES))
        elif re.search(r"[`\\\n]", name.name):
            raise EngineError(f"BigQuery has no name such as {name.name!r}")


def _rename_shadowing_tables(tree: Expr) -> None:
    """Where a column has the name of a table, BigQuery reads that name as the table's whole row."""
    columns = list(tree.find_all(exp.Column))
    bare = {each.name.lower() for each in columns if not each.table}
    sources = (each.this for each in tree.find_all(exp.From, exp.Join))
    clashing = [each for each in sources if isinstance(each, exp.Table | exp.Subquery)]
    clashing = [each for each in clashing if each.alias_or_name.lower() in bare]
    names = {each.alias_or_name.lower() for each in clashing}
    for source in clashing:
        source.set("alias", exp.TableAlias(this=identifier(f"{source.alias_or_name.lower()} row")))
    for each in columns:
        if each.table.lower() in names and not each.db:
            each.set("table", identifier(f"{each.table.lower()} row"))


def _move_unnests(tree: Expr) -> None:
    """From the SELECT list to a join with a subquery, where the fields of an item cannot be taken for columns."""
    for explode in list(tree.find_all(exp.Explode)):
        query = explode.parent_select
        assert query and isinstance(explode.parent, exp.Alias)
        name, arrays = explode.parent.alias, "arrays_"
        explode.replace(explode.this)
        names = [each.alias_or_name for each in query.expressions]
        parts = (named(column("item_") if each == name else column(each, arrays), each) for each in names)
        outer = query.replace(exp.Select(expressions=list(parts)))
        outer.set("from_", exp.From(this=subquery(query, arrays)))
        outer.set("joins", [exp.Join(this=unnested(column(name, arrays), "item_"), kind="CROSS")])


def _uncorrelate(tree: Expr) -> None:
    """BigQuery runs a correlated subquery that reads a table only if it can make it a join on equal values."""
    for exists in list(tree.find_all(exp.Exists)):
        where = exists.this.args.get("where")
        tests = list(where.this.flatten()) if where and isinstance(where.this, exp.And) else []
        if tests and all(isinstance(test, exp.NullSafeEQ) and isinstance(test.this, exp.Column) for test in tests):
            sides = ([test.args[side] for test in tests] for side in ("this", "expression"))
            theirs, ours = (call("TO_JSON_STRING", call("STRUCT", *_numbered(side))) for side in sides)
            exists.replace(exp.In(this=ours, query=exp.Subquery(this=select([theirs], exists.this.args["from_"].this))))
    for position, test in enumerate(list(tree.find_all(exp.In))):
        query = test.parent_select
        if not (test.args.get("query") and query and _reads_items(query)):
            continue
        while query.parent_select and _reads_items(query):
            query = query.parent_select
        # For the items of an array, the other table's keys are joined to each row as one array.
        name, keys = f"keys_{position}_", test.args["query"].this
        if keys.expressions[0].alias == "parent key":
            listed = call("ARRAY_AGG", exp.Distinct(expressions=[column("parent key")]))
            held = subquery(select([named(listed, name)], keys), f"parent_{position}_")
            query.append("joins", exp.Join(this=held, kind="CROSS"))
            test.replace(exp.In(this=test.this, unnest=exp.Unnest(expressions=[column(name, held.alias)])))


def _numbered(values: list[Expr]) -> list[Expr]:
    return [named(value, f"k{position}") for position, value in enumerate(values)]


def _reads_items(query: exp.Select) -> bool:
    source = query.args.get("from_")
    return source is not None and isinstance(source.this, exp.Unnest)


def _spell_out(tree: Expr) -> None:
    for node in reversed(list(tree.find_all(exp.Cast, exp.Anonymous))):
        if isinstance(node, exp.Anonymous):
            # CHR(0) is the empty string there.
            if node == call("chr", 0):
                node.replace(exp.Var(this=r"'\x00'"))
        elif isinstance(node, exp.Cast) and node.to.is_type("decimal") and node.to.expressions:
            # A cast takes no precision or scale.
            precision, scale, *_ = (*(int(each.name) for each in node.to.expressions), 0)
            name = decimal_name(precision, scale) or "BIGNUMERIC"
            node.set("to", spelled_type(name))
            rounded = node.replace(call("ROUND"))
            rounded.set("expressions", [node, exp.Literal.number(scale)])


def _filter(table: exp.Table, name: str) -> None:
    query, test = table.parent_select, filter_of_all(column(name))
    if query is None or query.args.get("joins") or name.lower() == table.alias_or_name.lower():
        rows = table.replace(exp.Subquery(alias=table.args.get("alias") or exp.TableAlias(this=table.this.copy())))
        table.set("alias", exp.TableAlias(this=identifier("stored row")))
        rows.set("this", select([exp.Star()], table, test))
    else:
        where = query.args.get("where")
        query.set("where", exp.Where(this=all_of([exp.Paren(this=where.this), test]) if where else test))
