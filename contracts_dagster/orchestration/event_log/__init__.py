"""Every read and write of Dagster's event log and run storage, which are the only store."""
