"""The tables, in a real DuckDB. Each asset copies the rows that it read, so a row shows where bad data went."""

from typing import NamedTuple

import duckdb

GOOD, BAD, LARGE = 5, -1, 500
"""Amounts. `BAD` breaks `amount.range`, and `LARGE` only the scheduled rule."""


class Row(NamedTuple):
    part: str
    amount: int
    """What this table's own contract is about."""
    origin: str
    """The contracted asset that the row comes from."""
    loaded: int
    """Its amount there."""
    load: int
    """Which write put it there."""
    moment: int = 0
    """Which state of that table it was copied from. 0 in the table itself, and -1 if the table was being written."""
    excused: bool = False
    """Whether it has passed through a run with an override."""


def select(rows):
    values = ", ".join(repr(tuple(row)) for row in rows)
    return f"SELECT * FROM (VALUES {values}) AS built({', '.join(Row._fields)})"


class Warehouse:
    def __init__(self, shape):
        """The tables start with good rows, as if from before there were contracts."""
        self.shape = shape
        settings = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.database = duckdb.connect(":memory:", config=settings)
        for name, asset in shape.items():
            if asset.view:
                self.create_view(name)
            else:
                rows = [Row(part, GOOD, name, GOOD, 0) for part in asset.scopes()]
                self.database.execute(f"CREATE TABLE {name} AS {select(rows)}")

    def create_view(self, name):
        self.database.execute(f"CREATE OR REPLACE VIEW {name} AS SELECT * FROM {self.shape[name].parents[0]}")

    def read(self, name, parts=None):
        rows = map(Row._make, self.database.execute(f"SELECT * FROM {name}").fetchall())
        return [row for row in rows if parts is None or row.part in parts]

    def write(self, name, rows):
        parts = ", ".join({repr(row.part) for row in rows})
        self.database.execute(f"DELETE FROM {name} WHERE part IN ({parts}); INSERT INTO {name} {select(rows)}")
