"""The benchmark contract in soda-core: python with_soda.py FOLDER. Prints the counts of the checks that fail."""

import sys
from pathlib import Path

import duckdb
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource

connection = duckdb.connect()
for name in ("orders", "customers"):
    connection.read_parquet(f"{sys.argv[1]}/{name}.parquet").create_view(name)
session = verify_contract_locally(
    data_sources=[DuckDBDataSource.from_existing_cursor(connection, name="bench")],
    contract_file_path=str(Path(__file__).with_name("orders.soda.yaml")),
)
if session.has_errors:
    sys.exit(session.get_errors_str())
results = session.contract_verification_results[0].check_results
print(sorted(int(result.threshold_value) for result in results if result.is_failed))
