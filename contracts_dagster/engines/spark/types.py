"""Spark's types."""

from contracts_dagster.model.types.type_map import TypeMap

TYPE_MAP = TypeMap(
    {
        "string": "STRING",
        "binary": "BINARY",
        "boolean": "BOOLEAN",
        "int8": "TINYINT",
        "int16": "SMALLINT",
        "int32": "INTEGER",
        "int64": "BIGINT",
        "float32": "FLOAT",
        "float64": "DOUBLE",
        "decimal": "DECIMAL({p}, {s})",
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "timestamptz": "TIMESTAMP",
        "timestamp_ntz": "TIMESTAMP_NTZ",
        "array": "ARRAY",
        "object": "STRUCT",
        "map": "MAP",
    },
    # TIME and VARIANT are read, but never written: only recent releases have them.
    {"string": "char varchar", "int8": "byte", "int16": "short", "int64": "long", "time": "time", "json": "variant"},
)
