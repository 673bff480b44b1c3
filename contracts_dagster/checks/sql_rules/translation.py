"""A SQL rule in DuckDB's dialect, for another engine: with the same answer, or not at all.

Transpiled SQL runs and gives other answers. So only what is known to mean the same passes as it is, what is known to
differ is rewritten, and the rest is refused. That also keeps a rule from calling anything of the engine's own.
"""

from typing import Any

from sqlglot import exp

from contracts_dagster.checks.sql_rules import numbers, strings, times
from contracts_dagster.checks.sql_rules.inference import Rewrite, Untranslatable, cast_target, infer_types, type_of
from contracts_dagster.checks.sql_rules.names import resolve
from contracts_dagster.checks.sql_rules.respelling import respelled
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model import EngineError, Op
from contracts_dagster.model.sql_dialects import RUN_AS_WRITTEN
from contracts_dagster.model.trees import Expr, call, cast, count_rows, number, when
from contracts_dagster.model.types.widening import FLOATS, MOMENTS, NUMBERS

_SYNTAX = """
Select From Where Group Having Qualify Order Ordered Limit Offset Distinct With CTE Union Intersect Except Values Tuple
Subquery Table TableAlias Alias Column Identifier Star Var Literal Null Boolean Paren DataTypeParam
Window WindowSpec Filter And Or Not EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Is In Between Exists Any All
Case If Add Mul Neg
"""
SAME = """
Coalesce Nullif Greatest Least Abs Sign Ceil Floor Sqrt Pow Ln Exp Min Max LogicalAnd LogicalOr Stddev StddevSamp
StddevPop Variance VariancePop Corr CovarPop CovarSamp RowNumber Rank DenseRank Lag Lead FirstValue LastValue
StartsWith StrPosition Replace
""".split()  # noqa: SIM905
"""The functions that mean the same everywhere."""
_AS_THEY_ARE = frozenset(getattr(exp, name) for name in (*_SYNTAX.split(), *SAME))


def translate(rule: exp.Query, connection: Connection) -> exp.Query:
    """Raises EngineError for what the engine cannot run faithfully."""
    connection.dialect.require(Op.SQL_RULE)
    tree, tables = resolve(rule.transform(times.known_by_name), connection)
    infer_types(tree, {name: table.columns for name, table in tables.items()})

    def rewritten(node: Any) -> Any:
        if isinstance(node, list):
            return [rewritten(each) for each in node]
        if not isinstance(node, Expr):
            return node
        try:
            if type(node) not in _AS_THEY_ARE and type(node) not in REWRITES:
                raise Untranslatable
            new = numbers.narrowed(type(node)(**{key: rewritten(value) for key, value in node.args.items()}))
            if isinstance(new, exp.Table) and new.name in tables:
                new.set("this", exp.Var(this=f"({tables[new.name].sql})"))
            elif type(node) in REWRITES:
                new = REWRITES[type(node)](new, connection)
                # What was one term stays one.
                new = exp.Paren(this=new) if isinstance(new, exp.Binary) and type(new) is not type(node) else new
        except Untranslatable as fault:
            raise _refusal(node, fault, connection) from None
        if not (isinstance(node.parent, exp.Filter | exp.Window) and node.arg_key == "this"):
            new = numbers.mean(new)
        new.meta.update(word=type_of(node), source=len(sources))
        sources.append(node)
        return new

    sources: list[Expr] = []
    translated = rewritten(tree)
    if connection.dialect.rule_forms is not None:
        translated = respelled(
            translated, connection.dialect, lambda at, fault: _refusal(sources[at], fault, connection)
        )
    translated = connection.dialect.build(Op.SQL_RULE, translated)
    assert isinstance(translated, exp.Query)
    return translated


def _refusal(node: Expr, fault: Untranslatable, connection: Connection) -> EngineError:
    def as_written(part: Expr) -> Expr:
        if isinstance(part, exp.Table) and part.name.startswith("contracts: "):
            return exp.Table(this=exp.to_identifier(part.alias))
        return exp.column(part.name) if isinstance(part, exp.Column) else part

    shown = node.transform(as_written).sql("duckdb")
    fix = fault.args[0] if fault.args else "Write it with the SQL that every engine runs, or put it in a view"
    engine = connection.dialect.title
    if connection.dialect.name in RUN_AS_WRITTEN:
        fix += f". With a {engine} server in the contract, a rule may be in that server's own dialect"
    return EngineError(f"its query has `{shown[:80]}`, which {engine} is not known to answer as DuckDB does. {fix}")


def _cast(node: exp.Cast, connection: Connection) -> Expr:
    source, target = type_of(node.this), cast_target(node.to)
    if target == "string":
        return connection.dialect.build(Op.SORT_KEY, strings.as_text(node.this))
    if target == "integer" and source in FLOATS:
        return exp.Cast(this=connection.dialect.build(Op.ROUND_TIES, cast(node.this, "DOUBLE"), True), to=node.to)
    if target == "integer" and source == "decimal":
        return exp.Cast(this=call("round", node.this), to=node.to)
    if target in NUMBERS and source == "boolean":
        return exp.Cast(this=cast(node.this, "INT"), to=node.to)
    alike = any({source, target} <= {*family} for family in (NUMBERS, MOMENTS, ("boolean", "integer")))
    if target is None or not (alike or source in ("string", "null")):
        raise Untranslatable
    return node


def _type(node: exp.DataType, _: Connection) -> Expr:
    if node.args.get("nested"):
        raise Untranslatable
    return node


def _join(node: exp.Join, _: Connection) -> Expr:
    if node.method not in ("", "NATURAL"):
        raise Untranslatable
    return node


def _is(node: exp.Is, connection: Connection) -> Expr:
    if type_of(node.this) != "object" or not isinstance(node.expression, exp.Null):
        return node
    absent = exp.Paren(this=connection.dialect.build(Op.STRUCT_IS_NULL, node.this))
    return exp.Not(this=absent) if node.args.get("negate") else absent


def _count(node: exp.Count, _: Connection) -> Expr:
    return node if node.this else count_rows()


def _count_if(node: exp.CountIf, _: Connection) -> Expr:
    # NULL where the test is NULL for every row, and so on no rows.
    return exp.Sum(this=when(node.this, number(1), when(exp.Not(this=exp.Paren(this=node.this)), number(0))))


REWRITES: dict[type[Expr], Rewrite] = {
    exp.Cast: _cast,
    exp.DataType: _type,
    exp.Join: _join,
    exp.Is: _is,
    exp.Count: _count,
    exp.CountIf: _count_if,
    **numbers.REWRITES,
    **strings.REWRITES,
    **times.REWRITES,
}
