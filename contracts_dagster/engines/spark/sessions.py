"""What SQL must do about a session whose settings cannot be changed, as on Databricks' serverless compute.

The dialect's own operations need none of them. A SQL rule does: its casts and arithmetic are the user's.
"""

from typing import TYPE_CHECKING, Any

from sqlglot import exp

from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import Expr

if TYPE_CHECKING:
    import pyarrow as pa

VARIABLE = ("${", "$\\{")
"""What starts a variable that is filled in before a statement is parsed, and how a string escapes that."""
SETTINGS_QUERY = (
    "SELECT current_timezone() AS zone, typeof(coalesce(1, '1')) AS ansi, typeof(CAST(NULL AS TIMESTAMP)) AS bare"
)
"""Tells by their effects the settings that a session may refuse to show."""
_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00")


def wrong_settings(row: tuple[Any, ...]) -> dict[str, str]:
    """From the row of SETTINGS_QUERY: the settings that would change a rule's answer, and what each must be."""
    zone, ansi, bare = row
    needs = {
        "spark.sql.session.timeZone": ("UTC", zone in _UTC),
        "spark.sql.ansi.enabled": ("true", ansi == "bigint"),
        "spark.sql.timestampType": ("TIMESTAMP_LTZ", bare == "timestamp"),
    }
    return {name: value for name, (value, holds) in needs.items() if not holds}


def require_rule_settings(row: tuple[Any, ...]) -> None:
    if wrong := wrong_settings(row):
        needs = " and ".join(f"{name} = {value}" for name, value in wrong.items())
        raise EngineError(f"a SQL rule needs {needs}, and this session refused that. Set it for the compute")


def without_variables(tree: Expr, sql: str) -> str:
    """A tree's SQL, for a session that would replace ${env:NAME} even inside a string. Raises EngineError."""
    if VARIABLE[0] not in sql:
        return sql
    if name := next((found.name for found in tree.find_all(exp.Identifier) if VARIABLE[0] in found.name), None):
        raise EngineError(f"the name `{name}` could be read as a variable. Rename it in a view")
    return sql.replace(*VARIABLE)


def in_utc(rows: "pa.Table") -> "pa.Table":
    """The same rows with their timestamps in UTC, where Spark gives them in the session's zone."""
    import pyarrow as pa

    def field(old: pa.Field) -> pa.Field:
        type_ = old.type
        if pa.types.is_timestamp(type_) and type_.tz:
            return old.with_type(pa.timestamp(type_.unit, "UTC"))
        if pa.types.is_map(type_):
            return old.with_type(pa.map_(field(type_.key_field), field(type_.item_field)))
        if pa.types.is_list(type_):
            return old.with_type(pa.list_(field(type_.value_field)))
        return old.with_type(pa.struct(map(field, type_))) if pa.types.is_struct(type_) else old

    schema = pa.schema(map(field, rows.schema))
    return rows if schema == rows.schema else rows.cast(schema)
