"""A foreign key whose parent is on another connection.

The distinct keys of both sides are compared in a scratch DuckDB, so neither connection is written to. They travel as
text, which loses no digit, and by which the child's engine finds the rows of the orphans again.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from sqlglot import exp

from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.types import compared_as
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.duckdb.scratch import scratch_duckdb
from contracts_dagster.engines.measures import Rows, key_names
from contracts_dagster.model import Column, EngineError, Op
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    binary,
    call,
    cast,
    column,
    count_rows,
    equal,
    named,
    negated,
    not_null,
    spelled_type,
    subquery,
)
from contracts_dagster.model.types import NUMERIC, ColumnType, DeclaredType

_WHOLE_KEY = "key"
_PARSED = ("float", "boolean", "date", "time", "timestamp")


@dataclass(frozen=True)
class _Part:
    """One column of a key, as it was at home."""

    declared: DeclaredType
    type: ColumnType
    dialect: str
    is_bytes: bool


class ParentKeys:
    """The distinct keys of a parent, until `stack` ends. The parent's own connection may be closed before."""

    def __init__(self, parent: MappedTable, key: Sequence[Column], stack: ExitStack) -> None:
        self._scratch = stack.enter_context(scratch_duckdb())
        self._parts = _parts(parent, key)
        self._keys = self._fetched(parent, key, whole=False)

    def orphans(self, child: MappedTable, key: Sequence[Column]) -> Expr:
        """The test for a row of the child that has no parent. It holds values from the data."""
        scratch, names, child_parts = self._scratch, key_names(key), _parts(child, key)
        pairs = list(zip(map(column, names), child_parts, self._parts, strict=True))
        ours = [named(_comparable(scratch, value, own, other), value.name) for value, own, other in pairs]
        theirs = [named(_comparable(scratch, value, other, own), value.name) for value, own, other in pairs]
        with scratch.session():
            fetched = self._fetched(child, key, whole=len(key) > 1)
            whole = named(column(_WHOLE_KEY if len(key) > 1 else names[0]), _WHOLE_KEY)
            keys = Rows(subquery(fetched.select(whole, *ours), "child"))
            same = all_of(equal(column(name, "child"), column(name, "parent")) for name in names)

            def joined(kind: str) -> Rows:
                query = keys.select(column(_WHOLE_KEY))
                query.set("joins", [exp.Join(this=subquery(self._keys.select(*theirs), "parent"), kind=kind, on=same)])
                return Rows(scratch.hold(query, "keys"))

            if not (count := _count(scratch, lost := joined("ANTI"))):
                return exp.false()
            # The shorter list goes back.
            found = _count(scratch, fetched) - count
            listed = joined("SEMI") if found < count else lost
            with closing(scratch.batches(listed.select())) as batches:
                is_listed = child.connection.among_many(batches) if found else None

        def orphan(values: Sequence[Expr]) -> Expr:
            tests = list(map(not_null, values))
            if is_listed:
                test = is_listed(_whole(child, _texts(child, child_parts, values)))
                tests.append(test if listed is lost else negated(test))
            return all_of(tests)

        return _with_bytes(child, key).where_key(key, orphan)

    def _fetched(self, mapped: MappedTable, key: Sequence[Column], *, whole: bool) -> Rows:
        rows, values = _with_bytes(mapped, key).each(key)
        texts = _texts(mapped, _parts(mapped, key), values)
        columns = dict(zip(key_names(key), texts, strict=True)) | ({_WHOLE_KEY: _whole(mapped, texts)} if whole else {})
        query = rows.select(*map(named, columns.values(), columns), where=all_of(map(not_null, values)))
        query.set("distinct", exp.Distinct())
        with closing(mapped.connection.batches(query)) as batches:
            return Rows(self._scratch.receive(dict.fromkeys(columns, "TEXT"), batches))


def _count(scratch: DuckDB, rows: Rows) -> int:
    return int(scratch.fetch(rows.select(count_rows()))[0][0])


def _parts(mapped: MappedTable, key: Sequence[Column]) -> list[_Part]:
    slots = map(mapped.slot, key)
    dialect = mapped.dialect.name
    return [_Part(s.column.type, s.seen_as, dialect, s.state == "typed" and s.stored.word == "binary") for s in slots]


def _with_bytes(mapped: MappedTable, key: Sequence[Column]) -> MappedTable:
    """Bytes that are declared as strings stay bytes, since each engine spells them in its own way."""
    slots = (mapped.slot(declared) for declared, part in zip(key, _parts(mapped, key), strict=True) if part.is_bytes)
    untyped = {slot.column.path: replace(slot, column=replace(slot.column, type=DeclaredType())) for slot in slots}
    return replace(mapped, slots={**mapped.slots, **untyped})


def _texts(mapped: MappedTable, parts: Sequence[_Part], values: Sequence[Expr]) -> list[Expr]:
    if not mapped.connection.spells_floats and any(part.type.family == "float" for part in parts):
        raise EngineError(f"a key of floats cannot leave {mapped.dialect.title}, which rounds them as text")

    def spelled(part: _Part, value: Expr) -> Expr:
        if part.is_bytes:
            return mapped.connection.as_hex(value)
        # A moment that carries its own zone has several spellings, and some of those stand for two moments.
        if part.type.family == "timestamp" and part.type.zoned:
            return mapped.dialect.build(Op.STRING, value, part.type)
        return value if part.type.family == "string" else _text(value)

    return [spelled(part, value) for part, value in zip(parts, values, strict=True)]


def _text(value: Expr) -> Expr:
    return cast(value, "TEXT")


def _whole(mapped: MappedTable, texts: Sequence[Expr]) -> Expr:
    """One string for a key. Parts come with their lengths, so that (1, 23) and (12, 3) differ."""
    if len(texts) == 1:
        return texts[0]

    def pieces() -> Iterator[Expr | str]:
        for part in texts:
            yield from (_text(mapped.dialect.build(Op.CHAR_LENGTH, part)), ":", part)

    return binary(exp.DPipe, *pieces())


def _comparable(scratch: DuckDB, text: Expr, own: _Part, other: _Part) -> Expr:
    """What the text would be compared as on one DuckDB connection."""
    families, value = {own.type.family, other.type.family}, text
    if own.is_bytes:
        value = _text(call("unhex", text))
    elif own.type.family in _PARSED:
        value = _parsed(scratch, text, own.type)
    elif own.type.family not in ("string", *NUMERIC) and own.dialect != other.dialect:
        raise EngineError(f"a key that is stored as {own.type.name} cannot be compared between two kinds of engine")
    if families <= set(NUMERIC) and "float" in families:
        is_wide = any(part.type.family == "float" and part.type.bits != 32 for part in (own, other))
        return cast(value, "DOUBLE" if is_wide else "FLOAT")
    if families <= set(NUMERIC):
        # By their digits, since a decimal may have more of them than any type of DuckDB.
        return _without_zeros(value) if "decimal" in families else value
    return compared_as(scratch.dialect, value, (own.type, own.declared), (other.type, other.declared))


def _parsed(scratch: DuckDB, text: Expr, type_: ColumnType) -> Expr:
    if type_.family in ("date", "timestamp"):
        text = call("regexp_replace", text, r"^(\S+)(.*) BC$", r"\1 (BC)\2")
    return exp.Cast(this=text, to=spelled_type(scratch.dialect.types.spell(type_)))


def _without_zeros(digits: Expr) -> Expr:
    return call("regexp_replace", digits, r"^(-?)0*(\d*)(?:(\.\d*[1-9])0*|\.0*)?$", r"\1\2\3")
