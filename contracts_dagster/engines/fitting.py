"""Which columns a table needs in order to take a load, with every value of both unchanged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sqlglot import exp

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import Column, EngineError, Table, match_names
from contracts_dagster.model.trees import Expr, cast_to, column, dotted, named
from contracts_dagster.model.types import ColumnType
from contracts_dagster.model.types.widening import comparable


class SqlType(NamedTuple):
    spelling: str
    """The engine's own, in full."""
    stored: ColumnType


@dataclass(frozen=True, kw_only=True)
class StoredColumn:
    name: str
    type: SqlType
    generated: bool = False
    annotated: bool = False
    """Whether an index, a comment or a grant would go with it."""
    limited: bool = False
    """Whether its type is a rule about its values, as a length, a scale, a domain or an enum is."""
    came_with_load: bool = False
    """Whether its type is an accident of some load's values, and so no rule of its owner's."""


@dataclass(frozen=True)
class Layout:
    """A table, or a load."""

    rows: Rows
    columns: Mapping[str, StoredColumn]
    defined_by: str | None = None
    """What shows that someone has defined the table, since no load makes it: "a constraint", "a trigger"."""


def first_sign(signs: Mapping[str, object]) -> str | None:
    """For `Layout.defined_by`: the first of these descriptions whose value is true."""
    return next((sign for sign, is_there in signs.items() if is_there), None)


class Casts(Protocol):
    """An engine's casts."""

    text: SqlType
    retypes_in_commit: bool = True
    """Whether a column can get any type in the commit that replaces all its rows. If not, only one of `wider`."""

    def converted(self, source: StoredColumn, type_: SqlType) -> Expr: ...

    def holds(self, rows: Rows, source: StoredColumn, type_: SqlType) -> bool:
        """Whether each value of a column would be the same in that type."""

    def wider(self, old: SqlType, new: SqlType) -> Iterable[SqlType]:
        """The types that may hold the values of both, best first."""


@dataclass
class Fit:
    """Every key is a column's name in the table, except in `names`."""

    names: dict[str, str] = field(default_factory=dict)
    """The table's name for each column of the load."""
    values: dict[str, Expr] = field(default_factory=dict)
    """What a new row gets. Any other column gets its default."""
    added: dict[str, SqlType] = field(default_factory=dict)
    retyped: dict[str, SqlType] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)

    def select(self, load: Layout) -> exp.Select:
        """The load as the table will hold it."""
        return load.rows.select(*map(named, self.values.values(), self.values))


def fit(casts: Casts, table: Layout, load: Layout, commit: Commit, promised: Table | None) -> Fit:
    """Plans the table's columns for a load. `promised` is None for a table of our own, which falls back to text."""
    result, matches = Fit(), match_names(list(load.columns), table.columns)
    declared = declared_columns(promised, table)
    for new in load.columns.values():
        name = result.names[new.name] = matches.get(new.name, new.name)
        type_ = new.type
        if (old := table.columns.get(name)) is None:
            result.added[name] = type_
        elif old.generated:
            place, fix = dotted(commit.target), f"Leave it out of the load{' and the contract' * (name in declared)}"
            raise EngineError(f"{name} is a generated column of {place}, so a load cannot set it. {fix}")
        elif _holds(casts, load, new, old.type):
            type_ = old.type
        else:
            if not (commit.is_whole and casts.retypes_in_commit):
                type_ = _common_type(casts, table, old, load, new, commit, or_text=promised is None)
            if promised is not None:
                _refuse_weakening(table, old, type_, new.type, declared.get(name), commit)
            if type_.spelling != old.type.spelling:
                result.retyped[name] = type_
        result.values[name] = column(new.name) if type_.spelling == new.type.spelling else casts.converted(new, type_)
    for old in table.columns.values():
        if old.name in result.values or old.generated:
            continue
        if commit.is_whole and not (table.defined_by or old.annotated):
            result.dropped.append(old.name)
        elif old.name in declared:
            # Not the column's default, which the audit has not seen.
            result.values[old.name] = cast_to(exp.Null(), old.type.spelling)
    return result


def declared_columns(promised: Table | None, table: Layout) -> dict[str, Column]:
    """The contract's columns, by their names in the table."""
    columns = {each.physical_name: each for each in promised.columns} if promised else {}
    return {stored: columns[name] for name, stored in match_names(list(columns), table.columns).items()}


def load_comment(type_: SqlType) -> str:
    """The comment on a column that has `came_with_load`. It stops counting if the column is altered."""
    return f"contracts: the type {type_.stored.name} came with a load"


def to_comment(before: Layout | None, after: Layout, promised: Table) -> list[StoredColumn]:
    """The columns whose limit a load has set. One that has a comment or an index is left to its owner."""
    theirs = {name for name, each in declared_columns(promised, after).items() if each.type.physical}
    for name, old in before.columns.items() if before else ():
        theirs |= {name} if old.annotated or (old.limited and not old.came_with_load) else set()
    return [each for each in after.columns.values() if each.limited and each.name not in theirs]


def _holds(casts: Casts, side: Layout, source: StoredColumn, type_: SqlType) -> bool:
    return source.type.spelling == type_.spelling or casts.holds(side.rows, source, type_)


def _common_type(
    casts: Casts, table: Layout, old: StoredColumn, load: Layout, new: StoredColumn, commit: Commit, *, or_text: bool
) -> SqlType:
    if or_text and old.type.spelling == casts.text.spelling:
        return old.type
    for type_ in casts.wider(old.type, new.type):
        if _holds(casts, load, new, type_) and _holds(casts, table, old, type_):
            return type_
    if or_text:
        return casts.text
    if not casts.retypes_in_commit:
        raise EngineError(
            f"{old.name} is {old.type.stored.name} in {dotted(commit.target)}, which cannot hold this load's values of "
            f"{new.type.stored.name} exactly, and a load cannot change that type. Cast them, or replace the column"
        )
    others = "the other partitions" if commit.mode == "replace" else "the earlier rows"
    raise EngineError(
        f"{old.name} is {old.type.stored.name} in {others} of {dotted(commit.target)} and {new.type.stored.name} in "
        "this load, and no type holds the values of both exactly; cast it"
    )


def _refuse_weakening(
    table: Layout, old: StoredColumn, wanted: SqlType, brought: SqlType, declared: Column | None, commit: Commit
) -> None:
    if table.defined_by:
        reason = f"the table has {table.defined_by}, so its types are its owner's"
    elif (
        old.limited
        and not old.came_with_load
        and _lifts_limit(old.type, brought)
        and not (declared and declared.type.physical)
    ):
        reason = "a load does not lift such a limit"
    else:
        return
    raise EngineError(
        f"{old.name} is {old.type.stored.name} in {dotted(commit.target)}, which cannot hold this load's values "
        f"exactly, and {reason}. Cast or round the values, or alter the column to {wanted.stored.name}"
    )


def _lifts_limit(old: SqlType, new: SqlType) -> bool:
    """A load with another limit of the same kind does not: a frame's digits and labels are accidents of its values."""
    same_kind = old.spelling.partition("(")[0] == new.spelling.partition("(")[0]
    exact = old.stored.family == "decimal" and new.stored.family == "integer"
    return comparable(old.stored, new.stored) and not (same_kind or exact)
