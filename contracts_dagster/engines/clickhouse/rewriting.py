"""Makes a tree of standard SQL mean the same on ClickHouse."""

from sqlglot import exp

from contracts_dagster.engines.clickhouse.dialect import DIALECT, as_type
from contracts_dagster.engines.clickhouse.types import nullable
from contracts_dagster.model import Op
from contracts_dagster.model.trees import Expr, any_of, call, equal, grouped, number
from contracts_dagster.model.types import TYPES

# Of no rows, these would give 0.
_AGGREGATES: dict[type[Expr], str] = {exp.Sum: "sum", exp.Avg: "avg", exp.Min: "min", exp.Max: "max"}
# sqlglot would take types that have only seconds, and start in 1970.
_TIMES = {
    "DATE": "Date32",
    "TIME": "Time64(6)",
    "TIMESTAMP": "DateTime64(6)",
    "TIMESTAMPNTZ": "DateTime64(6)",
    "TIMESTAMPTZ": "DateTime64(6, 'UTC')",
}


def as_standard(tree: Expr) -> Expr:
    """A copy that ClickHouse answers as standard SQL would."""
    tree = tree.copy()
    for node in reversed(list(tree.dfs())):
        if (new := _rewritten(node)) is not node:
            tree = new if node is tree else tree
            node.replace(new)
    return tree


def type_spelling(type_: exp.DataType) -> str:
    """Of a type of standard SQL, all of which take NULL."""
    if type_.this == exp.DataType.Type.USERDEFINED:
        return nullable(type_.text("kind"))
    return nullable(_TIMES[type_.this.name]) if type_.this.name in _TIMES else type_.sql("clickhouse")


def _rewritten(node: Expr) -> Expr:
    # A type that was read as ClickHouse's says whether it is Nullable.
    if type(node) is exp.Cast and node.to.args.get("nullable") is None:
        if node.to.this.name == "TIMESTAMPTZ" and node.this.is_string:
            return DIALECT.build(Op.TIME_LITERAL, node.this.name, TYPES["timestamptz"])
        if node.to.this.name in (*_TIMES, "USERDEFINED"):
            return as_type(node.this, type_spelling(node.to))
    if type(node) in _AGGREGATES and not node.expressions:
        return call(f"{_AGGREGATES[type(node)]}OrNull", node.this)
    if isinstance(node, exp.In) and _lists_times(node):
        return grouped(any_of(equal(node.this.copy(), each) for each in node.expressions))
    if isinstance(node, exp.Exists):
        return _uncorrelated(node) or node
    if isinstance(node, exp.Select):
        _add_settings(node)
    return node


def _lists_times(test: exp.In) -> bool:
    """IN would cut each constant down to the column's type, and so find noon among dates."""
    names = (each.name for each in test.expressions if isinstance(each, exp.Anonymous))
    return any(name.startswith(("toDate", "fromUnix", "CAST")) for name in names)


def _uncorrelated(exists: exp.Exists) -> Expr | None:
    """`EXISTS (SELECT 1 FROM t WHERE t.a IS NOT DISTINCT FROM b AND ...)` as IN, which every release can plan."""
    query = exists.this
    where = query.args.get("where") if isinstance(query, exp.Select) and not query.args.get("joins") else None
    source = query.args.get("from_") and query.args["from_"].this
    if where is None or not isinstance(source, exp.Subquery):
        return None
    tests = [each.unnest() for each in (where.this.flatten() if isinstance(where.this, exp.And) else [where.this])]
    own = set(source.this.named_selects)

    def is_inner(value: Expr) -> bool:
        return isinstance(value, exp.Column) and value.name in own and value.table in ("", source.alias)

    def fits(test: Expr) -> bool:
        sides = isinstance(test, exp.NullSafeEQ) and is_inner(test.this)
        return sides and not any(map(is_inner, test.expression.find_all(exp.Column)))

    if not all(map(fits, tests)):
        return None
    # Inside an array, NULL equals NULL.
    inner, outer = ([call("array", test.args[side]) for test in tests] for side in ("this", "expression"))
    keys = exp.Select(expressions=inner, from_=exp.From(this=source))
    return grouped(exp.In(this=call("tuple", *outer) if len(outer) > 1 else outer[0], query=exp.Subquery(this=keys)))


def _add_settings(query: exp.Select) -> None:
    """Only where they matter, since a user with `readonly = 1` can change none."""
    wanted = {
        "join_use_nulls": any(join.side for join in query.args.get("joins") or ()),
        "prefer_column_name_to_alias": _shadows(query),
    }
    present = list(query.args.get("settings") or ())
    for name in (name for name, needed in wanted.items() if needed):
        if name not in {each.this.name for each in present}:
            query.append("settings", exp.EQ(this=exp.var(name), expression=number(1)))


def _shadows(query: exp.Select) -> bool:
    """Whether an alias has the name of a column that is read beside it. ClickHouse would read the alias."""
    aliases = {
        each.alias: each
        for each in query.expressions
        if isinstance(each, exp.Alias) and not (isinstance(each.this, exp.Column) and each.this.name == each.alias)
    }
    parts = [*query.expressions, query.args.get("where"), query.args.get("having"), *(query.args.get("joins") or ())]
    return any(
        isinstance(node, exp.Column) and not node.table and aliases.get(node.name, part) is not part
        for part in filter(None, parts if aliases else ())
        for node in part.walk(prune=lambda node: isinstance(node, exp.Query))
    )
