"""The changes between two versions of a contract."""
