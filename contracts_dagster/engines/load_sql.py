"""The SQL of a load that is no check's, and that engines spell differently."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from contracts_dagster.model.trees import Expr, as_tree, binary, call, cast, column, concatenated, identifier, text
from contracts_dagster.model.types import ColumnType


class LoadSql:
    """As DuckDB and PostgreSQL spell it. The writer of another engine has a subclass."""

    row_id: Callable[[], Expr] | None = None
    """Gives each row a value of its own. Set it where a WITH query may be run more than once."""

    def stored_name(self, name: str) -> str:
        """The name that a table or a column gets when a load creates it."""
        return name

    def row_hash(self, names: Sequence[str]) -> Expr:
        """32 hexadecimal digits, which differ where any of these columns does. Receipts store them."""
        return call("md5", concatenated([*map(_with_length, names), text("")]))

    def hash_of_all(self, row_hash: Expr) -> Expr:
        """An aggregate: text that is equal for the same hashes, in any order."""
        ordered = exp.Order(this=row_hash, expressions=[exp.Ordered(this=row_hash)])
        return call("md5", exp.GroupConcat(this=ordered, separator=text("")))

    def split(self, joined: Expr, separator: Expr) -> Expr:
        """The pieces of a string, as an array."""
        return call("string_to_array", joined, separator)

    def has_item(self, array: Expr, item: str) -> Expr:
        return exp.EQ(this=text(item), expression=exp.Any(this=exp.Paren(this=array)))

    def among(self, value: Expr, words: Sequence[str]) -> Expr:
        """Whether a string is one of these, which have no comma and may be many."""
        listed = exp.Select(expressions=[call("unnest", self.split(text(",".join(words)), text(",")))])
        return exp.In(this=value, query=exp.Subquery(this=listed))

    def constants(self, names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> exp.Select:
        """A query for at least one row of text."""
        alias = exp.TableAlias(this=identifier("constants"), columns=list(map(identifier, names)))
        values = exp.Values(expressions=[exp.Tuple(expressions=list(map(as_tree, row))) for row in rows], alias=alias)
        return exp.Select(expressions=list(map(column, names)), from_=exp.From(this=values))

    def exact_cast(self, value: Expr, stored: ColumnType, type_: str) -> Expr:
        """To a type in sqlglot's spelling, which holds the values. A float is the number that it reads as."""
        # A cast from a float to a decimal is not exact, and one from its text is.
        return cast(cast(value, "TEXT") if stored.family == "float" and type_.startswith("DECIMAL") else value, type_)

    def blank_list(self, value: Expr, item_type: str) -> Expr:
        """Lists that have no item but NULL, as lists of another type."""
        return cast(cast(value, "TEXT"), f"ARRAY<{item_type}>")


def _with_length(name: str) -> Expr:
    """A column's text with its length in front, so that no two different rows join to the same text."""
    value = cast(column(name), "TEXT")
    return exp.Coalesce(
        this=binary(exp.DPipe, cast(call("length", value), "TEXT"), ":", value), expressions=[text("-")]
    )
