"""SQL rules: a user's query, over tables whose columns have the contract's types."""

import math
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

from sqlglot import exp

from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.evidence import cell, context, sampled
from contracts_dagster.checks.metrics import must_be
from contracts_dagster.checks.subject import WITHHELD, Subject, judged
from contracts_dagster.checks.typed_view import typed_view
from contracts_dagster.engines.measures import EXAMPLES
from contracts_dagster.model import Check, Column, EngineError, MissingTable, Sample, Table, folded
from contracts_dagster.model.clauses import SqlRule
from contracts_dagster.model.queries import parse_rule
from contracts_dagster.model.trees import Expr, cast, column, identifier, named, text
from contracts_dagster.sources.source import how_to_give

_PARTITION = "contracts: the partition"
_CLOCKS = {
    **dict.fromkeys(("now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(("current_localtimestamp", "localtimestamp"), "TIMESTAMPNTZ"),
    **dict.fromkeys(("today", "current_date"), "DATE"),
}


def judge_sql(clause: SqlRule, subject: Subject) -> Check:
    tree = _parsed(clause, subject)
    divides = tree.find(exp.Div) is not None
    named_tables = (_declared(reference.name, subject) for reference in tree.find_all(exp.Table))
    tables = [table for table in named_tables if table] + [found.table for _, found in _tables_read(tree, subject)]
    secret = _may_reveal(tree, tables)
    try:
        result = _result(_run(tree, subject))
    except EngineError as error:
        if error.quotes_data and any(each.hidden for table in tables for each in table.walk()):
            raise EngineError(WITHHELD) from None
        raise
    if divides and not math.isfinite(result):
        raise EngineError("its query gave infinity, which is what a division by zero gives")
    holds = clause.threshold.holds(result)
    value = None if secret or not math.isfinite(result) else int(result) if result == int(result) else float(result)
    unit = f" {clause.unit}" if clause.unit else ""
    shown = "a result that is classified" if secret else f"{result if value is None else value:,}{unit}"
    about = f"{' '.join(clause.description.split()).rstrip('.')}: " if clause.description else ""
    demanded = must_be(clause.threshold, None if secret else result)
    check = judged(clause, holds, value, f"{about}its query gave {shown}; {demanded}")
    return check if holds else _with_evidence(check, clause, subject)


def _parsed(clause: SqlRule, subject: Subject) -> exp.Query:
    own = replace(subject.table, physical_name=_PARTITION) if subject.other_partitions else subject.table
    try:
        return parse_rule(clause.query, own, clause.column)
    except ValueError as error:
        raise EngineError(str(error)) from error


def _run(tree: exp.Query, subject: Subject) -> list[tuple[object, ...]]:
    """Runs a rule on the typed views of its tables. It changes the tree."""
    tables = _tables_read(tree, subject)
    for name in tree.find_all(exp.Identifier):
        if name.this == _PARTITION and not isinstance(name.parent, exp.Table):
            name.set("this", subject.table.physical_name)
    _freeze_now(tree, subject.now)
    logical, is_read = _unresolved_names(tree, tables), _reads(tree)
    for reference, found in tables:
        _substitute(reference, found, partial(_typed, logical=logical, is_read=is_read), subject)
    if subject.dialect.name != "duckdb":
        from contracts_dagster.checks.sql_rules.translation import translate

        tree = translate(tree, subject.connection)
    return subject.connection.run_rule(tree, _seconds(subject))


def _with_evidence(check: Check, clause: SqlRule, subject: Subject) -> Check:
    """A rule that only counts some rows of its own table has failing rows to show, like any row rule."""
    written, tree = parse_rule(clause.query, subject.table, clause.column), _parsed(clause, subject)
    parts, result = {key for key, part in tree.args.items() if part}, tree.selects[0].unalias()
    counts = parts == {"expressions", "from_", "where"} and isinstance(result, exp.Count) and result.this == exp.Star()
    source = tree.args["from_"].this if counts else None
    if not (isinstance(source, exp.Table) and _is_own(source, subject) and check.value and clause.threshold.holds(0)):
        return replace(check, query=written.sql("duckdb"))
    written.set("expressions", [exp.Star()])
    check = replace(check, failing_rows=int(check.value), query=written.sql("duckdb"))
    read = {folded(each.name) for each in tree.find_all(exp.Column)}
    about = [each for each in subject.table.columns if {folded(each.name), folded(each.physical_name)} & read]
    slots = sampled(subject.mapped, about, context(subject))
    if not slots or source.alias_column_names:
        return check
    tree.set("expressions", [column(slot.column.physical_name) for slot in slots])
    try:
        rows = _run(tree.limit(EXAMPLES), subject)
    except EngineError:
        return check
    return replace(check, sample=Sample(tuple(s.column.name for s in slots), tuple(tuple(map(cell, r)) for r in rows)))


def _seconds(subject: Subject) -> float:
    written = os.environ.get("CONTRACTS_SQL_SECONDS")
    try:
        seconds = float(written) if written else subject.connection.rule_seconds
    except ValueError:
        seconds = 0
    if not 0 < seconds < 1e6:
        raise EngineError(f"CONTRACTS_SQL_SECONDS is `{written}`. Set it to a number of seconds, such as 300")
    return seconds


def _result(rows: list[tuple[object, ...]]) -> int | float | Decimal:
    if len(rows) != 1 or len(rows[0]) != 1:
        gave = "no row" if not rows else "several rows" if len(rows) > 1 else f"{len(rows[0])} columns"
        raise EngineError(f"its query gave {gave}, and must give one value")
    result = rows[0][0]
    if result is None or result != result:
        raise EngineError("its query gave NULL. If that means 0 here, wrap it in coalesce(..., 0)")
    if not isinstance(result, int | float | Decimal):
        raise EngineError(f"its query gave a value of the type {type(result).__name__}, not a number or a boolean")
    return result


def _tables_read(tree: exp.Query, subject: Subject) -> list[tuple[exp.Table, MappedTable]]:
    found = []
    for reference in _references(tree):
        mapped = subject.mapped if _is_own(reference, subject) else _other(reference, subject)
        found += [(reference, mapped)] if mapped else []
    return found


def _references(tree: exp.Query) -> list[exp.Table]:
    return [each for each in tree.find_all(exp.Table) if isinstance(each.this, exp.Identifier) and not _is_cte(each)]


def _is_cte(reference: exp.Table) -> bool:
    name, inner = folded(reference.name), reference.find_ancestor(exp.CTE)
    node: Expr | None = reference
    while node and not reference.db:
        if with_ := node.args.get("with_"):
            for cte in with_.expressions:
                # A definition sees those before it, and itself only if it is recursive.
                if cte is inner and not with_.args.get("recursive"):
                    break
                if folded(cte.alias) == name:
                    return True
        inner = node if isinstance(node, exp.CTE) else inner
        node = node.parent
    return False


def _is_own(reference: exp.Table, subject: Subject) -> bool:
    name, table = folded(reference.name), subject.table
    if not reference.db:
        return name in (_PARTITION, folded(table.physical_name)) or _declared(name, subject) is table
    return name == folded(table.physical_name) and _in_own_schema(reference, subject)


def _in_own_schema(reference: exp.Table, subject: Subject) -> bool:
    return folded(reference.db) in {folded(own.db) or subject.dialect.default_schema for own in subject.names}


def _declared(name: str, subject: Subject) -> Table | None:
    tables = subject.contract.tables
    by_name = {folded(table.name): table for table in tables} | {folded(t.physical_name): t for t in tables}
    return by_name.get(folded(name))


def _other(reference: exp.Table, subject: Subject) -> MappedTable | None:
    """Another table that a rule reads. None if the database is to resolve the name."""
    table = _declared(reference.name, subject)
    is_sibling = table and folded(table.physical_name) == folded(reference.name) and not reference.catalog
    if reference.db and not (is_sibling and _in_own_schema(reference, subject)):
        return None
    if table:
        if found := subject.other(table, subject.contract.id):
            return found
        raise EngineError(f"there is no data for {table.name}, which its query reads. {how_to_give(table.name)}")
    try:
        if found := subject.other(Table(name=reference.name, physical_name=reference.name), None):
            return found
    except MissingTable:
        return None
    raise EngineError(f"there is no data for {reference.name}, which its query reads. {how_to_give(reference.name)}")


def _unresolved_names(tree: exp.Query, tables: list[tuple[exp.Table, MappedTable]]) -> set[str]:
    """Column names that no table has and the query does not define. None if some table's columns are unknown."""
    if len(_references(tree)) > len(tables):
        return set()
    known = [name for _, found in tables for name in found.stored]
    known += [alias.alias for alias in tree.find_all(exp.Alias)]
    known += [name.name for alias in tree.find_all(exp.TableAlias) for name in alias.columns]
    return {folded(each.name) for each in tree.find_all(exp.Column)} - {folded(name) for name in known}


def _reads(tree: exp.Query) -> Callable[[Column], bool]:
    """Whether a query may read the values of a column: by its name, or as one of all."""
    names = {folded(name.name) for name in tree.find_all(exp.Identifier)}
    renamed = any(alias.columns for alias in tree.find_all(exp.TableAlias))
    rows = {folded(each.alias_or_name) for each in tree.find_all(exp.Table)}
    every = (
        any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
        or any(folded(each.name) in rows for each in tree.find_all(exp.Column))
        or any(join.method for join in tree.find_all(exp.Join))
        or tree.find(exp.Columns, exp.PositionalColumn, exp.Pivot) is not None
    )
    return lambda declared: every or renamed or bool({folded(declared.name), folded(declared.physical_name)} & names)


def _typed(mapped: MappedTable, logical: Collection[str], is_read: Callable[[Column], bool]) -> dict[str, Expr]:
    """A column also goes by its property's name, where that is among the `logical` names that the rule uses."""
    typed = typed_view(mapped, is_read)
    renamed = (each for each in mapped.table.columns if folded(each.name) in logical)
    return typed | {each.name: typed[each.physical_name] for each in renamed if each.physical_name in typed}


def _substitute(
    reference: exp.Table, found: MappedTable, view: Callable[[MappedTable], dict[str, Expr]], subject: Subject
) -> None:
    typed = view(found)
    query: exp.Query = found.rows.select(*(named(value, name) for name, value in typed.items()))
    if found is subject.mapped and subject.other_partitions and reference.name != _PARTITION:
        others = view(subject.other_partitions)
        rest = subject.other_partitions.rows.select(*(named(others.get(name, exp.Null()), name) for name in typed))
        query = exp.Union(this=query, expression=rest, distinct=False)
    name = subject.table.physical_name if reference.name == _PARTITION else reference.name
    kept = {key: reference.args.get(key) for key in ("joins", "pivots", "sample")}
    called = identifier(name) if reference.name == _PARTITION else reference.this
    alias = reference.args.get("alias") or exp.TableAlias(this=called)
    for each in reference.root().find_all(exp.Column):
        if reference.db and each.args.get("db") and (each.db, each.table) == (reference.db, reference.name):
            each.set("db", None)
            each.set("catalog", None)
    stand_in = exp.Subquery(this=query.copy(), alias=alias, **kept)
    # Tells the translation that this subquery is in the engine's dialect already, and which columns nest.
    slots = (found.slot(declared) for declared in found.table.columns)
    stand_in.meta["nested"] = {slot.column.physical_name: slot.stored for slot in slots if slot.stored.fields}
    reference.replace(stand_in)


def _freeze_now(tree: exp.Query, now: datetime) -> None:
    """Replaces `now()` and the like with the audit's time, so that a rerun gives the same answer."""
    moment = now.astimezone(UTC)
    spellings = {"TIMESTAMPTZ": moment, "TIMESTAMPNTZ": moment.replace(tzinfo=None), "DATE": moment.date()}
    for function in list(tree.find_all(exp.Func)):
        name = function.name if isinstance(function, exp.Anonymous) else function.sql_name()
        if type_ := _CLOCKS.get(name.lower()):
            function.replace(cast(text(str(spellings[type_])), type_))


def _may_reveal(tree: exp.Query, tables: list[Table]) -> bool:
    """Whether the result may be a classified value, or be worked out from some, other than by counting rows."""
    tops = [top for table in tables for top in table.columns if any(part.hidden for part in top.walk())]
    if not tops or (isinstance(tree, exp.Select) and isinstance(tree.selects[0].unalias(), exp.Count | exp.CountIf)):
        return False
    # A table's name or alias stands for its whole row, and renamed columns could be any of them.
    hidden = {folded(name) for top in tops for name in (top.name, top.physical_name)}
    names = hidden | {source.alias_or_name for source in tree.find_all(exp.Table)}
    names |= {name.name for alias in tree.find_all(exp.TableAlias) for name in (alias.this, *alias.columns) if name}
    suspects = {folded(name) for name in names}
    for node in tree.find_all(exp.Column, exp.Columns, exp.PositionalColumn):
        parts = node.parts if isinstance(node, exp.Column) else []
        named_here = {folded(part.name) for part in parts[-1:]} & suspects
        nested = {folded(part.name) for part in parts} & hidden
        if (not parts or named_here or nested) and not _only_counted(node):
            return True
    return not all(map(_only_counted, tree.find_all(exp.Star)))


def _only_counted(node: Expr) -> bool:
    return node.find_ancestor(exp.Count, exp.CountIf, exp.Predicate, exp.Where, exp.Group, exp.Having) is not None
