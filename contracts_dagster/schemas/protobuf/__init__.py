"""Protobuf schemas: the messages of tables, their types and their descriptors."""
