telemetry:
  enabled: false

# A DuckDB file has one process at a time. Steps in the pool `duckdb` take turns only once this limit is set.
concurrency:
  pools:
    default_limit: 1
    granularity: op

# Frees the pool's slot if a run is killed while it holds it.
run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60
