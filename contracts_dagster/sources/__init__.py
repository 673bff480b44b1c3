"""The data that DuckDB reads for us: files, frames, and Delta and Iceberg tables."""
