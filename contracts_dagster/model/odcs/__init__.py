"""Reads an ODCS document into a Contract and its clauses."""
