"""Spark's types. TIME and VARIANT are left out, since only recent releases have them."""

from contracts_dagster.model.types.type_map import TypeMap

TYPE_MAP = TypeMap(
    {
        "string": "STRING|char|varchar",
        "binary": "BINARY",
        "boolean": "BOOLEAN",
        "int8": "TINYINT|byte",
        "int16": "SMALLINT|short",
        "int32": "INTEGER",
        "int64": "BIGINT|long",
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
    }
)
