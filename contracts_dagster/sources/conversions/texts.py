"""The texts of one declared column, at any depth, as those who look for their spelling see them."""

from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from contracts_dagster.model.problems import ContractError, refusal
from contracts_dagster.model.schema import Column
from contracts_dagster.sources.reading import Reading
from contracts_dagster.sources.trees import Function, among, both, call, column, negated, select

NULL_WORDS = ("NA", "N/A", "NULL", "NaN", "\\N")
"""NULL outside string columns."""


@dataclass(frozen=True)
class Parser:
    value: Function
    """From a text to its typed value, or NULL."""
    all_fit: bool = False
    """Whether every text is known to fit, so that nobody need look for misfits."""


@dataclass(eq=False)
class Texts:
    reading: Reading
    column: Column
    rows: exp.Query
    """With the one column `text`."""
    neighbours: list["Texts"]
    """The table's other columns and this one. A producer spells them all alike, so one can settle another."""
    from_json: bool
    separator: str | None
    typed_dates: bool
    evidence: dict[str, int] | None = field(default=None, repr=False)
    """Once counted: how many values speak for each spelling."""

    def measure(self, *aggregates: exp.Expr, rows: exp.Query | None = None) -> tuple[Any, ...]:
        return self.reading.rows(select(aggregates, rows or self.rows))[0]

    def note(self, text: str) -> None:
        self.reading.note(f"`{self.column.path}`: {text}")

    def ambiguity(self, where: exp.Expr, cause: str, fix: str) -> ContractError:
        """`cause` has a `{}` for an example, which a classified column does not give."""
        example = "" if self.column.hidden else self.reading.rows(select([trimmed()], self.rows, where).limit(1))[0][0]
        cause = cause.format(f", such as {example}," if example else "")
        return refusal(self.reading.place, f"Column `{self.column.path}` is ambiguous: {cause}", fix)


def text() -> exp.Expr:
    return column("text")


def trimmed(value: exp.Expr | None = None) -> exp.Expr:
    return call("trim", text() if value is None else value, " \t\r\n\u00a0\u202f")


def is_present(value: exp.Expr, *null_words: str) -> exp.Expr:
    """NULL for NULL. The first test is the quick one, and settles nearly every value."""
    return negated(among(trimmed(value), ["", *NULL_WORDS, *null_words]))


def is_odd(plain: exp.Expr) -> exp.Expr:
    """Whether a text is neither NULL nor in the plainest spelling of its type."""
    return exp.case().when(plain, exp.false()).else_(both(is_present(text())))
