"""Gives text and JSON columns the types that the contract declares."""
