"""A declared column, at any depth, while its values are still text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from contracts_dagster.model import Column, ContractError, refusal
from contracts_dagster.model.trees import Expr, call, column, count_where, named, negated, select, when
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.duckdb_sql import Transform, in_list, strings_as_rows

NULL_WORDS = ("NA", "N/A", "NULL", "NaN", "\\N")
"""These mean NULL, except in a string column."""


@dataclass(frozen=True)
class Parser:
    value: Transform
    """From a text to its typed value, or NULL."""
    all_fit: bool = False
    """Whether every text is known to fit, so that no query need count misfits."""


@dataclass(frozen=True)
class Survey:
    """What the reader of a large text file learned of a column on the way."""

    spellings: Sequence[str]
    """Its distinct texts. Numbers have each digit written as 1, and so may times whose fields are all in range."""
    doubtful: Sequence[str] | None = None
    """Where known, the text of every row whose number a double may not give back digit for digit."""
    values: str | None = None
    """A further column, which holds the number or time of each plain text."""
    as_doubles: bool = False
    """Whether those are the nearest doubles, and not exact."""


@dataclass(eq=False)
class RawColumn:
    """A declared column of text or JSON, which is queried to find out how its numbers or dates are written."""

    context: ReadContext
    declared: Column
    value: Expr
    source: Expr
    """The table or query from which `value` is selected."""
    from_json: bool
    separator: str | None = None
    typed_dates: bool = False
    siblings: list["RawColumn"] = field(default_factory=list)
    """All of the table's scalar columns. A producer writes them alike, so a clear one can decide an ambiguous one."""
    surveys: Sequence[Survey] = ()
    """One for each of its files, or none."""
    votes: dict[str, int] | None = field(default=None, repr=False)
    """How many values support each spelling, once that has been counted."""
    parser: Parser | None = None
    """Of a scalar column, once its spelling is known."""
    unzoned: int = 0
    """How many of its times lack the zone that the contract promises."""

    @property
    def rows(self) -> exp.Select:
        return raw_rows(self.value, self.source)

    @property
    def spelled(self) -> exp.Select:
        """The spellings of its surveys as rows, or else all its rows."""
        spellings = sorted({text for each in self.surveys for text in each.spellings})
        return strings_as_rows(spellings, raw_text().name) if self.surveys else self.rows

    @property
    def doubtful(self) -> exp.Select:
        """The doubtful numbers of its surveys as rows, or else all its rows."""
        if not self.surveys or any(each.doubtful is None for each in self.surveys):
            return self.rows
        return strings_as_rows((text for each in self.surveys for text in each.doubtful or ()), raw_text().name)

    def measure(self, *aggregates: Expr, rows: Expr | None = None) -> tuple[Any, ...]:
        return self.context.fetch(select(aggregates, rows or self.rows))[0]

    def count(self, test: Expr, rows: Expr | None = None) -> int:
        return int(self.measure(count_where(test), rows=rows)[0])

    def has(self, test: Expr, rows: Expr | None = None) -> bool:
        return bool(self.context.fetch(select([raw_text()], rows or self.rows, test).limit(1)))

    def note(self, text: str) -> None:
        self.context.note(f"`{self.declared.path}`: {text}")

    def ambiguity(self, where: Expr, cause: str, fix: str) -> ContractError:
        """`cause` has a `{}` for an example, which a classified column does not give."""
        first = raw_rows(trimmed(), self.rows, where).limit(1)
        example = "" if self.declared.hidden else self.context.fetch(first)[0][0]
        cause = cause.format(f", such as {example}," if example else "")
        return refusal(self.context.place, f"Column `{self.declared.path}` is ambiguous: {cause}", fix)


def raw_text() -> Expr:
    return column("text")


def trimmed(value: Expr | None = None) -> Expr:
    return call("trim", raw_text() if value is None else value, " \t\r\n\u00a0\u202f")


def is_present(value: Expr, *null_words: str) -> Expr:
    """False for a text that is blank or a word for NULL, and NULL for NULL."""
    return negated(in_list(trimmed(value), ["", *NULL_WORDS, *null_words]))


def is_irregular(plain: Expr) -> Expr:
    """Whether a text is neither NULL nor in the plainest spelling of its type."""
    return when(plain, False, is_present(raw_text()))


def raw_rows(value: Expr, source: Expr, where: Expr | None = None) -> exp.Select:
    """A query whose one column, `raw_text()`, holds `value`."""
    return select([named(value, "text")], source, where)
