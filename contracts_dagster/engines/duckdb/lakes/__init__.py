"""What Delta and Iceberg share: DuckDB checks their snapshots, and works out what a load writes to them."""
