"""Reads and writes Dagster's event log, which is the only store."""
