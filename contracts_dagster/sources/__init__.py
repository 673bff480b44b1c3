"""The data that DuckDB reads for us: files, frames and Iceberg tables."""
