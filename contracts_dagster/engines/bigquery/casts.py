"""BigQuery's types in a load, and the SQL of its receipts and marks."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from contracts_dagster.engines.bigquery.types import Field, column_type
from contracts_dagster.engines.fitting import SqlType
from contracts_dagster.engines.warehouse.casts import WarehouseCasts
from contracts_dagster.engines.warehouse.writer import WarehouseSql
from contracts_dagster.model import Column
from contracts_dagster.model.trees import Expr, call, cast, cast_to, column, identifier, named, not_null, text, when
from contracts_dagster.model.types import ColumnType

_WIDER = {"INT64": ("NUMERIC", "BIGNUMERIC", "FLOAT64"), "NUMERIC": ("BIGNUMERIC", "FLOAT64")}
"""What ALTER COLUMN can make of a column."""


def sql_type(field: Field) -> SqlType:
    """Its spelling has the limits of the type at any depth, and no collation."""
    stored = column_type(field)
    if stored.family == "array":
        return SqlType(f"ARRAY<{sql_type({**field, 'mode': None}).spelling}>", stored)
    if stored.family == "object":
        return SqlType(struct({each["name"]: sql_type(each).spelling for each in field["fields"]}), stored)
    if inner := field.get("rangeElementType"):
        return SqlType(f"RANGE<{inner['type']}>", stored)
    length = f"({field['maxLength']})" if field.get("maxLength") else ""
    return SqlType(stored.name.partition(" COLLATE ")[0] + length, stored)


def struct(spellings: dict[str, str]) -> str:
    fields = (f"{identifier(name).sql('bigquery')} {spelling}" for name, spelling in spellings.items())
    return f"STRUCT<{', '.join(fields)}>"


class BigQueryCasts(WarehouseCasts):
    text = sql_type({"type": "STRING"})

    def cast_spelling(self, type_: ColumnType) -> str:
        """Without a length or digits, which a cast does not take."""
        if type_.item:
            return f"ARRAY<{self.cast_spelling(type_.item)}>"
        if type_.family == "object":
            return struct({name: self.cast_spelling(each) for name, each in type_.fields.items()})
        return type_.name.partition("(")[0].partition(" ")[0]

    def as_json(self, value: Expr, old: ColumnType, new: ColumnType) -> Expr:
        return value if old.family == "json" else when(not_null(value), call("TO_JSON", value))

    def wider(self, old: SqlType, new: SqlType) -> Iterator[SqlType]:
        names = _WIDER.get(old.spelling, ())
        # Later floats would not fit a decimal.
        best_first = sorted(names, key=lambda name: name != new.spelling)
        return (sql_type({"type": name}) for name in best_first)

    def for_new_column(self, brought: SqlType, declared: Column | None) -> Iterator[SqlType]:
        """None: NUMERIC and BIGNUMERIC have no limits that came with a load, and numbers are widened at need."""
        return iter(())


class BigQuerySql(WarehouseSql):
    # ROW_NUMBER would bring every row to one worker.
    row_id = staticmethod(lambda: call("GENERATE_UUID"))

    def row_hash(self, names: Sequence[str]) -> Expr:
        fields = (named(column(name), f"f{position}") for position, name in enumerate(names))
        return call("TO_HEX", call("MD5", call("TO_JSON_STRING", call("STRUCT", named(0, "f"), *fields))))

    def hash_of_all(self, row_hash: Expr) -> Expr:
        # A sum, since the hashes of a large load would not fit in a row.
        return cast_to(call("SUM", cast_to(call("FARM_FINGERPRINT", row_hash), "NUMERIC")), "STRING")

    def split(self, joined: Expr, separator: Expr) -> Expr:
        return call("SPLIT", joined, separator)

    def blank_list(self, value: Expr, item_type: str) -> Expr:
        """No list has a NULL item, and one that is NULL is stored as empty."""
        return cast(exp.Null(), f"ARRAY<{item_type}>")

    def has_item(self, array: Expr, item: str) -> Expr:
        return exp.In(this=text(item), unnest=exp.Unnest(expressions=[array]))
