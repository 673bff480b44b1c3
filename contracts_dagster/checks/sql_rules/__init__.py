"""SQL rules, and their translation from DuckDB's dialect for other engines."""
