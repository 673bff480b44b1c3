"""DuckDB's types. Their names are the ones that a contract without a server uses."""

from contracts_dagster.model.types.type_map import COMMON_TYPES, TypeMap

TYPE_MAP = TypeMap(
    {**COMMON_TYPES.spellings, "decimal": "DECIMAL({p}, {s})", "timestamp": "TIMESTAMP", "time_ns": "TIME_NS"}
)
