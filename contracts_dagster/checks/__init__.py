"""Clauses and a table in, a report out."""
