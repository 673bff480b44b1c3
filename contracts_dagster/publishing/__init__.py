"""Write, audit, publish: a load is staged and checked before it replaces a table."""
