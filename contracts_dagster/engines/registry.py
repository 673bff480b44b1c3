"""The engines that clauses run in, one file each. A module is imported only when it is used."""

SERVERS = {
    "duckdb": "duckdb.connect",
    "iceberg": "iceberg.connection",
    "local": "duckdb.connect",
    "postgres": "postgres.connect",
    "postgresql": "postgres.connect",
    "databricks": "spark.connect",
    "hive": "spark.connect",
    "custom": "spark.connect",
}
"""By the `type` of an ODCS server, the engine module with
`open_server(contract: Contract, server: Server) -> AbstractContextManager[Store]`."""

DATA = {"psycopg": "postgres.connect", "pyspark": "spark.connect"}
"""By the top-level package of a value that `check` is given, such as `pyspark`, the engine module with
`open_data(contract: Contract, given: Sequence[Given], server: Server | None) -> AbstractContextManager[Store]`.
The rest goes to DuckDB."""
