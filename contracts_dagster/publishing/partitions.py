"""The partitions that a load is for, and which of its rows belong to each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contracts_dagster.checks.auditor import Auditor, PartitionResult
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.trees import Expr, grouped, not_true
from contracts_dagster.sources.source import Source

RowsOf = Callable[[Sequence[str]], Expr]
"""From partition keys to a WHERE condition."""


@dataclass(frozen=True)
class Partitions:
    keys: Sequence[str]
    filter_on: Callable[[Connection, exp.Table], RowsOf]
    """Makes the conditions for one table, whose column names and types they depend on."""
    after_replacing: Callable[[Auditor, list[PartitionResult]], list[PartitionResult]] = lambda _, audits: audits
    """Completes the load's audits with what only the published table shows."""
    holding: Callable[[Auditor, exp.Table], Sequence[str]] = lambda *_: ()
    """The keys of the asset's partitions in which a table has rows."""


@dataclass(frozen=True)
class PartitionFilters:
    """Tests for which of a load's staged rows are in a partition."""

    keys: Sequence[str]
    staged: Source
    typed_rows_of: RowsOf

    def rows_of(self, keys: Sequence[str]) -> Expr:
        values = {name: conversion.value for name, conversion in self.staged.conversions.items()}
        return self.typed_rows_of(keys).transform(
            lambda n: grouped(values[n.name].copy()) if isinstance(n, exp.Column) and n.name in values else n
        )

    def counted_with(self, keys: Sequence[str]) -> Expr | None:
        """As `rows_of`, but rows that are in no partition count with the first. None is every row."""
        if self.keys[0] not in keys:
            return self.rows_of(keys)
        others = [key for key in self.keys if key not in keys]
        return not_true(self.rows_of(others)) if others else None
