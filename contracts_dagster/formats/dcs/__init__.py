"""Imports the Data Contract Specification (DCS), versions 0.9 to 1.2, which ODCS has replaced."""

from contracts_dagster.formats.dcs.reader import read

__all__ = ["read"]
