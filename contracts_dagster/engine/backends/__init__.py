"""The engines that clauses run in, one file each. A module is imported only when it is used."""

SERVERS = {
    "duckdb": "backends.duckdb_data",
    "iceberg": "backends.iceberg",
    "local": "backends.duckdb_data",
    "postgres": "backends.postgres_data",
    "postgresql": "backends.postgres_data",
    "databricks": "backends.spark_data",
    "hive": "backends.spark_data",
    "custom": "backends.spark_data",
}
"""By the `type` of an ODCS server, the engine module with
`open_server(contract: Contract, server: Server) -> AbstractContextManager[Store]`."""

DATA = {"psycopg": "backends.postgres_data", "pyspark": "backends.spark_data"}
"""By the top-level package of a value that `check` is given, such as `pyspark`, the engine module with
`open_data(contract: Contract, given: Sequence[Given], server: Server | None) -> AbstractContextManager[Store]`.
The rest goes to DuckDB."""
