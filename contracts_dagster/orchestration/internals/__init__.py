"""Every use of a part of Dagster that is not public. tests/orchestration/test_internals.py says which one broke."""
