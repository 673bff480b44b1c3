"""SQL over JSON values as DuckDB writes them: without outer spaces, so that the first character tells the kind."""

from collections.abc import Sequence

from sqlglot import exp

from contracts_dagster.model.problems import refusal
from contracts_dagster.sources.conversions.texts import is_present, text
from contracts_dagster.sources.reading import MAX_COLUMNS, Reading
from contracts_dagster.sources.trees import (
    Function,
    among,
    both,
    call,
    case,
    cast,
    column,
    equal,
    let,
    matches,
    named,
    negated,
    select,
)

LONG_NUMBER = '{"$digits":"'
"""How a number starts that is kept as its digits, since DuckDB's JSON parser would round it to a double."""


def keeping_digits(json: exp.Expr) -> exp.Expr:
    """Wraps each number of 16 digits or more. Valid JSON holds no control character, so two can serve as brackets."""
    long = r"-?[0-9][0-9.]{16,}(?:[eE][-+]?[0-9]+)?"
    marked = call("regexp_replace", _written(json), rf'("(?:[^"\\]|\\.)*")|({long})', "\\1\x01\\2\x02", "g")
    wrapped = call(
        "replace", call("replace", call("replace", marked, "\x01\x02", ""), "\x01", LONG_NUMBER), "\x02", '"}'
    )
    return case((call("regexp_matches", _written(json), long), cast(wrapped, "JSON")), otherwise=json)


def unwrapped(json: exp.Expr) -> exp.Expr:
    """A long number as the JSON number that it was."""
    return case((_starts(json, LONG_NUMBER), cast(call("split_part", json, '"', 4), "JSON")), otherwise=json)


def rewritten(json: exp.Expr) -> exp.Expr:
    return call("json", keeping_digits(json))


def from_cell(cell: exp.Expr) -> exp.Expr:
    """The JSON in a cell of text. Any other text becomes a JSON string, and so no object or array."""
    return case((call("json_valid", cell), rewritten(cast(cell, "JSON"))), (is_present(cell), call("to_json", cell)))


def _written(json: exp.Expr) -> exp.Expr:
    return cast(json, "VARCHAR")


def _starts(json: exp.Expr, prefix: str) -> exp.Expr:
    return call("starts_with", json, prefix)


def is_object(json: exp.Expr) -> exp.Expr:
    return both(_starts(json, "{"), negated(_starts(json, LONG_NUMBER)))


def is_value(json: exp.Expr, markers: Sequence[str]) -> exp.Expr:
    """False or NULL for what means NULL."""
    value = negated(matches(json, "null|(?i:-?nan)"))
    return both(value, negated(both(_starts(json, '"'), among(_string(json), markers)))) if markers else value


def _string(json: exp.Expr) -> exp.Expr:
    return call("json_extract_string", json, "$")


def scalar(json: exp.Expr, logical: str | None, markers: Sequence[str] = ()) -> exp.Expr:
    """The text of a value whose JSON type is the right one for `logical`: "12" is no integer, and 12 no string."""
    if logical in ("integer", "number"):
        digits = call("split_part", json, '"', 4)
        return case((matches(json, "-?([0-9].*|(?i:inf.*))"), _written(json)), (_starts(json, LONG_NUMBER), digits))
    if logical == "boolean":
        return case((matches(json, "true|false"), _written(json)))
    is_string = both(_starts(json, '"'), is_value(json, markers)) if markers else _starts(json, '"')
    return case((is_string, _string(json)))


def pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def without_null(json: exp.Expr) -> exp.Expr:
    return call("nullif", json, cast("null", "JSON"))


def field_getter(key: str) -> Function:
    return lambda json: without_null(call("json_extract", case((_starts(json, "{"), json)), pointer(key)))


def items(json: exp.Expr) -> exp.Expr:
    return cast(case((_starts(json, "["), json)), "JSON[]")


def _entries(json: exp.Expr) -> exp.Expr:
    return cast(case((is_object(json), json)), "MAP(VARCHAR, JSON)")


def keys(json: exp.Expr) -> exp.Expr:
    return call("map_keys", _entries(json))


def values(json: exp.Expr) -> exp.Expr:
    return call("map_values", _entries(json))


def as_map(typed_keys: exp.Expr, typed_values: exp.Expr) -> exp.Expr:
    """NULL where a key does not fit or two are equal once typed, for DuckDB would raise."""
    return let(typed_keys, "keys", lambda found: case((negated(_repeats(found)), call("map", found, typed_values))))


def _repeats(found: exp.Expr) -> exp.Expr:
    return negated(equal(call("len", found), call("list_unique", found)))


def keys_in(reading: Reading, rows: exp.Query, holder: str) -> list[str]:
    """Every key of the objects in the column `text`, in the order in which an object has them."""
    shapes = select([named(call("json_keys", text()), "keys")], rows, is_object(text())).distinct()
    found = column("keys")
    spread = select(
        [
            named(call("unnest", found), "key"),
            named(call("generate_subscripts", found, 1), "position"),
            named(_repeats(found), "repeats"),
        ],
        shapes,
    )
    query = select([column("key"), call("bool_or", column("repeats"))], spread).group_by(column("key"))
    result = reading.rows(query.order_by(call("max", column("position")), column("key")).limit(MAX_COLUMNS + 1))
    if any(repeats for _, repeats in result):
        cause = f"{holder} has a duplicate key, so one of its values would be lost."
        raise refusal(reading.place, cause, "Have the producer write each key once.")
    return [key for key, _ in result]
