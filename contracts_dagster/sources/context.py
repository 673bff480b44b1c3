"""The state that the readers share while they read one table."""

import glob
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import exp

from contracts_dagster.model import Column, Table, distinct_names, match_names, refusal
from contracts_dagster.model.trees import Expr, select, table_named
from contracts_dagster.sources.duckdb_sql import table_function
from contracts_dagster.sources.storage.snapshot import Snapshot

MAX_COLUMNS = 20_000
IN_MEMORY_BYTES = 32_000_000
"""Text beyond this much is parsed into scratch Parquet files, so that memory does not grow with the input."""


@dataclass
class ReadContext:
    """The connection, the notes for the report, and scratch tables and files, which `cleanup` removes."""

    connection: duckdb.DuckDBPyConnection
    table: Table
    view_name: str
    place: str
    """How errors name the data."""
    cleanup: ExitStack
    progress: Callable[[str], None] = lambda _: None
    notes: dict[str, None] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    """The files that the finished view reads."""
    folder: str | None = None
    """Where scratch files go."""
    iso_dates: bool = False
    """Whether dates without a `format` must be ISO 8601. A few messages cannot show how a whole stream spells them."""
    _snapshots: list[Snapshot] = field(default_factory=list)
    _held_bytes: list[int] = field(default_factory=list)
    _serial: Iterator[int] = field(default_factory=count)

    @property
    def storage(self) -> Snapshot:
        """The pieces of a table, each with a copy of this context, share it."""
        if not self._snapshots:
            self._snapshots.append(Snapshot(self.connection, self.cleanup))
        return self._snapshots[0]

    @cached_property
    def declared_names(self) -> list[str]:
        return [column.physical_name for column in self.table.columns]

    def declared_columns(self, names: Sequence[str]) -> dict[str, Column]:
        """The contract's column for each of these stored names that has one."""
        stored = match_names(self.declared_names, names)
        return {stored[each.physical_name]: each for each in self.table.columns if each.physical_name in stored}

    def note(self, text: str) -> None:
        self.notes[text] = None

    def fetch(self, query: Expr) -> list[tuple[Any, ...]]:
        return self.connection.execute(query.sql("duckdb", copy=False)).fetchall()

    def column_types(self, rows: Expr) -> dict[str, "duckdb.sqltypes.DuckDBPyType"]:
        relation = self.connection.sql(select([exp.Star()], rows).sql("duckdb", copy=False))
        return dict(zip(relation.columns, relation.types, strict=True))

    def column_names(self, header: Sequence[str], place: str) -> list[str]:
        """The names under which a header's columns are stored. A declared column may appear only once."""
        if len(header) > MAX_COLUMNS:
            raise refusal(place, f"It has {len(header):,} columns, over the limit of {MAX_COLUMNS:,}.", "Split it.")
        counts = Counter(header)
        if twice := [f"`{name}`" for name in self.declared_names if counts[name] > 1]:
            cause = f"More than one column is named {', '.join(twice)}, so it is unclear which the contract means."
            raise refusal(place, cause, "Rename or remove the duplicate.")
        names = distinct_names(header, self.declared_names)
        for written, name in zip(header, names, strict=True):
            if written.strip() and written.strip() != name.strip():
                self.note(f"The column name `{written}` is a duplicate; one such column is read as `{name}`.")
        return names

    def scratch_name(self) -> str:
        return f"{self.view_name} part {next(self._serial)}"

    def unused_names(self, number: int, taken: Sequence[str]) -> list[str]:
        """For columns of our own, beside these."""
        return distinct_names([*taken, *(self.scratch_name() for _ in range(number))], taken)[len(taken) :]

    def scratch_file(self, suffix: str) -> Path:
        return self._scratch / f"{next(self._serial)}{suffix}"

    @cached_property
    def _scratch(self) -> Path:
        return Path(
            self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="contracts-", dir=self.folder))
        ).resolve()

    def stage(self, query: exp.Query, text: Path) -> Expr:
        """Runs a query over the rows of a text file once, and returns the table or query that holds its result."""
        size = text.stat().st_size
        if sum(self._held_bytes) + size <= IN_MEMORY_BYTES:
            table = self.create("TABLE", self.scratch_name(), query)
            self._held_bytes.append(size)
            return table
        path = str(self.scratch_file(".parquet"))
        options = f"FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE {_group_rows(text, len(query.selects))}"
        self.connection.execute(f"COPY ({query.sql('duckdb', copy=False)}) TO ? ({options})", [path])
        return self.scratch_rows(path)

    def scratch_rows(self, path: str) -> Expr:
        """A query for the rows of a scratch Parquet file."""
        self.files.append(path)
        # DuckDB keeps no footer of a file that has just been written, and would parse it again for each query.
        os.utime(path, (an_hour_ago := time.time() - 3600, an_hour_ago))
        return select([exp.Star()], table_function("read_parquet", glob.escape(path), hive_partitioning=False))

    def create(self, kind: str, name: str, query: exp.Query) -> exp.Table:
        table = table_named(name)
        self.connection.execute(f"CREATE TEMP {kind} {table.sql('duckdb')} AS {query.sql('duckdb', copy=False)}")
        self.cleanup.callback(self.release, self.connection.execute, f"DROP {kind} temp.{table.sql('duckdb')}")
        return table

    @staticmethod
    def release(action: Callable[[str], object], argument: str) -> None:
        # A connection that is closed or in a failed transaction must not hide the fault that made it so.
        with suppress(duckdb.Error):
            action(argument)


def _group_rows(text: Path, columns: int) -> int:
    """Each thread holds one row group while it writes, so wide rows get short ones."""
    with text.open("rb") as stream:
        head = stream.read(1_000_000)
    rows = max(head.count(b"\n"), head.count(b"\r"), head.count(b"},{"), head.count(b"}, {"), 1)
    return max(2_048, min(122_880, 16_000_000 // (len(head) // rows + 16 * columns)))
