"""A rule in its server's dialect, as the text to send: the user's own, with the names of tables replaced."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.sql_rules.tables import PARTITION, own_name, tables_read
from contracts_dagster.checks.subject import Subject
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.references import references
from contracts_dagster.model import Column, EngineError, Step, folded
from contracts_dagster.model.queries import Reading
from contracts_dagster.model.queries.parsing import quoted
from contracts_dagster.model.sql_dialects import family, unquoted_name
from contracts_dagster.model.trees import Expr, column, count_rows, named, union_all

Edit = tuple[int, int, str]
"""From where to where in a text, and what to put there."""


def as_stored(declared: Column, mapped: MappedTable) -> Column:
    """The column under the names that the database has for it, whose case may matter there."""
    slot, steps = mapped.slot(declared), list[Step]()
    for step in reversed(declared.steps):
        steps.insert(0, replace(step, name=slot.name or step.name))
        slot = slot.container or slot
    return replace(declared, steps=tuple(steps))


def table_name(name: str, dialect: str) -> str:
    """What a table's `physicalName` means. Only Snowflake stores it in another case."""
    return unquoted_name(name, dialect) if dialect == "snowflake" else name


def tables_named(reading: Reading, subject: Subject) -> list[tuple[exp.Table, MappedTable]]:
    return tables_read(_normalized(reading), subject)


def written_text(
    reading: Reading,
    subject: Subject,
    *,
    selects: Sequence[Expr] = (),
    shown: bool = False,
    own: exp.Query | None = None,
) -> str:
    """`selects` take the place of a row rule's count, and `own` that of its table. `shown` is for a user to run."""
    tree, connection = _normalized(reading), subject.connection
    found = tables_read(tree, subject)
    for reference in references(tree):
        if not any(reference is each for each, _ in found):
            table = exp.Table(**{part.arg_key: part.copy() for part in reference.parts if part.arg_key})
            connection.require(table)
            connection.require_visible(Rows(table).select(count_rows(), *_columns_named(tree)))
    alias = quoted(table_name(own_name(subject), reading.dialect), reading.dialect)
    edits: dict[int, Edit] = {}
    for token in reading.tokens:
        if token.bare == PARTITION:
            edits[token.start] = token.start, token.end, alias
        elif "${" in token.text and family(reading.dialect) == "spark":
            edits[token.start] = token.start, token.end, _without_variables(token.text)
    for reference, mapped in found:
        rows = own if own and mapped is subject.mapped else _rows(reference, mapped, subject, shown)
        if not (reference.db and isinstance(rows, exp.Table) and (shown or _is_published(mapped, subject))):
            edits |= {edit[0]: edit for edit in _replaced(reference, rows, alias, reading, subject)}
    if selects:
        first, last = reading.tokens[1], next(token for token in reading.tokens if token.key == "from")
        edits[first.start] = first.start, last.start, f"{', '.join(map(connection.sql, selects))} "
    return _edited(reading.text, edits.values())


def _columns_named(tree: exp.Query) -> list[Expr]:
    return [
        exp.Count(this=column(name)) for each in tree.find_all(exp.Column) for name in {each.name, each.name.upper()}
    ]


def _normalized(reading: Reading) -> exp.Query:
    tree = reading.tree.copy()
    if reading.dialect in ("postgres", "snowflake"):
        for table in tree.find_all(exp.Table):
            normalize_identifiers(table, dialect=reading.dialect)
    return tree


def _is_published(mapped: MappedTable, subject: Subject) -> bool:
    return mapped is not subject.mapped or subject.names[0] == subject.names[-1]


def _rows(reference: exp.Table, mapped: MappedTable, subject: Subject, shown: bool) -> exp.Table | exp.Query:
    """As stored. Unlike a rule in DuckDB's dialect, this one expects the server's own types and collations."""
    rest = subject.other_partitions if mapped is subject.mapped and reference.name != PARTITION else None
    if shown:
        relation = subject.names[-1] if mapped is subject.mapped else mapped.source.relation
        where = None if rest else mapped.rows.where
        return relation if where is None else Rows(relation, where).select()
    if rest and rest.source.relation == mapped.source.relation and not _is_converted(mapped):
        return mapped.source.relation
    if rest:
        others = {folded(name): column(name) for name in rest.stored}
        parts = (named(others.get(folded(name), exp.Null()), name) for name in mapped.stored)
        return union_all([_stored(mapped).select(*map(column, mapped.stored)), _stored(rest).select(*parts)])
    if _is_converted(mapped):
        return mapped.rows.select(*map(column, mapped.stored))
    return mapped.source.relation if mapped.rows.where is None else _stored(mapped).select()


def _is_converted(mapped: MappedTable) -> bool:
    """Whether its reader gives types to columns that have none. What is stored as JSON stays JSON."""
    return bool(mapped.source.conversions.keys() - mapped.temporary)


def _stored(mapped: MappedTable) -> Rows:
    return mapped.rows if _is_converted(mapped) else Rows(mapped.source.relation, mapped.rows.where)


def _replaced(
    reference: exp.Table, rows: exp.Table | exp.Query, alias: str, reading: Reading, subject: Subject
) -> Iterable[Edit]:
    start, end = _span(reference.parts, reading)
    name = _last_name(reference, reading) if reference.name != PARTITION else alias
    qualified = [each for each in reading.tree.find_all(exp.Column) if folded(reference.name) in _qualifiers(each)]
    is_table = isinstance(rows, exp.Table)
    if not is_table and any(reference.args.get(key) for key in ("when", "version", "changes", "only")):
        raise EngineError(f"its query reads {name} in a way that a partition or a staged load cannot be read in")
    if not is_table and isinstance(reference.parent, exp.Final):
        # ClickHouse takes FINAL only after a table.
        rows = rows.copy()
        for table in references(rows):
            table.replace(exp.Final(this=table.copy()))
        final = next(token for token in reading.tokens if token.start >= end and token.key == "final")
        yield final.start, final.end, ""
    spelled = subject.connection.sql(rows) if is_table else f"({subject.connection.as_stored(rows)})"
    travels = reference.args.get("when") or reference.args.get("version")
    is_named = reference.alias or travels or (is_table and not qualified)
    yield start, end, spelled if is_named else f"{spelled} AS {name}"
    for each in qualified if reference.db and not is_named else ():
        if folded(each.db) == folded(reference.db) and folded(each.table) == folded(reference.name):
            yield *_span(each.parts[:-1], reading), name


def _qualifiers(value: exp.Column) -> set[str]:
    return {folded(part.name) for part in value.parts}


def _last_name(reference: exp.Table, reading: Reading) -> str:
    start, end = _span(reference.parts, reading)
    written = [token.text for token in reading.tokens if start <= token.start < end][-1]
    # BigQuery takes a whole path in one pair of quotes.
    return written if folded(reference.name) == folded(written.strip('"`')) else quoted(reference.name, reading.dialect)


def _span(parts: Sequence[Expr], reading: Reading) -> tuple[int, int]:
    """Where a dotted name is in the text. Raises EngineError unless the text there is that name."""
    start = min(part.meta.get("start", len(reading.text)) for part in parts)
    end, dotted = max(part.meta.get("end", -1) for part in parts) + 1, ".".join(part.name for part in parts)
    if len({re.sub(r'[\s"`.]', "", folded(each)) for each in (reading.text[start:end], dotted)}) > 1:
        raise EngineError(
            f"its query names the table {dotted} in a way that cannot be followed. Put the name in quotes"
        )
    return start, end


def _without_variables(text: str) -> str:
    """Spark would fill in `${env:NAME}` before it parses, in strings too."""
    if text[0] not in "'\"":
        raise EngineError("its query has `${` in a name or a raw string, where the server would fill in a variable")
    return text.replace("${", "$\\{")


def _edited(text: str, edits: Iterable[Edit]) -> str:
    parts, done = [], 0
    for start, end, new in sorted(edits):
        if start >= done:
            parts += [text[done:start], new]
            done = end
    return "".join([*parts, text[done:]])
