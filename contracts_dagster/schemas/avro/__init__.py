"""Avro schemas: the record of a table, and how one schema reads the data of another."""
