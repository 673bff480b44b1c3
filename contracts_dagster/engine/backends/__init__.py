"""The engines that clauses run in, one file each. A module is imported only when it is used."""

SERVERS = {
    "duckdb": "backends.duckdb_data",
    "local": "backends.duckdb_data",
}
"""By the `type` of an ODCS server, the engine module with
`open_server(contract: Contract, server: Server) -> AbstractContextManager[Store]`."""

DATA: dict[str, str] = {}
"""By the top-level package of a value that `check` is given, such as `pyspark`, the engine module with
`open_data(contract: Contract, given: Sequence[Given]) -> AbstractContextManager[Store]`. The rest goes to DuckDB."""
