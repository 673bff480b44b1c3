"""Opens a Delta table, in a folder or on object storage, and reads one version of it."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError

from contracts_dagster.model import EngineError, MissingTable, Place, Problem, refusal
from contracts_dagster.model.trees import identifier, subquery, text
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.fragments import Fragment
from contracts_dagster.sources.lake_errors import cause_of
from contracts_dagster.sources.location import Location, NoData
from contracts_dagster.sources.snapshots import Region, Snapshot, Span, register
from contracts_dagster.sources.storage.access import Access, access_to
from contracts_dagster.sources.storage.faults import explained
from contracts_dagster.sources.storage.urls import is_url, without_secrets

_LAST_CHARACTER = "\U0010ffff"
_PHYSICAL_NAME = "delta.columnMapping.physicalName"
_REQUEST = re.compile(r"Error performing (list|token|GET|HEAD|PUT|POST|DELETE)\b")
_UNKNOWN_FEATURE = re.compile(r"Feature '(\w+)' is not supported|Unsupported table features required: \[(.*?)]")


@dataclass(frozen=True)
class Folder:
    """Where a Delta table is, or will be."""

    uri: str
    shown: str
    access: Access | None = None
    """On object storage."""

    @property
    def options(self) -> Mapping[str, str]:
        return self.access.options if self.access else {}

    @classmethod
    def at(cls, location: Location) -> "Folder":
        """Raises ContractError."""
        path = re.sub(r"\[([*?[])]", r"\1", os.fspath(location))
        if not is_url(path):
            return cls(os.path.abspath(os.path.expanduser(path)), path)  # noqa: PTH100, PTH111 (links and ~name stay)
        access = access_to(location)
        uri = re.sub(r"\[([*?[])]", r"\1", access.uri).rstrip("/")
        return cls(uri, without_secrets(path).rstrip("/"), access)

    def cause_of(self, error: BaseException) -> str:
        cause = cause_of(error, self.options)
        if found := _UNKNOWN_FEATURE.search(cause):
            fix = "Upgrade deltalake, or drop the feature from the table"
            return f"it needs the table feature {found[1] or found[2]}, which deltalake does not support here. {fix}"
        if self.access and (request := _REQUEST.search(cause)):
            fault = explained(OSError(cause), self.access, "", listing=request[1] == "list", tries="several")
            (problem,) = fault.problems
            fix = f"{problem.fix} A load must also write there" if "Error performing PUT" in cause else problem.fix
            return f"{problem.cause} {fix}".rstrip(".")
        return cause


def open_table(folder: Folder, table: DeltaTable | None = None) -> "DeltaSnapshot":
    """Its latest version, or that of `table`. Raises MissingTable and EngineError."""
    title = f"the Delta table {folder.shown}"
    try:
        if table is None and not is_url(folder.uri):
            # deltalake takes a folder that may not be read for one that is not there.
            os.listdir(Path(folder.uri, "_delta_log"))  # noqa: PTH208
        table = table or DeltaTable(folder.uri, storage_options=dict(folder.options))
        snapshot = DeltaSnapshot(title, table, folder)
        # Only a scan tells whether deltalake has every feature that the table asks of a reader.
        table.scan(snapshot.schema.names[:1], "false").read_all()
    except (TableNotFoundError, FileNotFoundError, NotADirectoryError) as error:
        raise MissingTable(f"{title} does not exist: there is no _delta_log with a commit") from error
    except Exception as error:  # noqa: BLE001 - each kind of storage has errors of its own
        raise EngineError(f"{title} cannot be read: {folder.cause_of(error)}") from None
    return snapshot


def read_delta(context: ReadContext, data: Location | DeltaTable) -> list[Fragment]:
    """A local glob may match several tables, as when each partition is one."""
    if isinstance(data, DeltaTable):
        return [_fragment(context, Folder(data.table_uri, without_secrets(data.table_uri)), data)]
    path = os.path.expanduser(data)  # noqa: PTH111
    matched = [] if is_url(path) or Path(path).exists() else sorted(glob.glob(path))  # noqa: PTH207
    folders = [Folder(os.path.abspath(each), each) for each in matched if Path(each).is_dir()]  # noqa: PTH100
    return [_fragment(context, folder) for folder in folders or [Folder.at(data)]]


def given_table(folder: Folder, table: DeltaTable | None = None) -> "DeltaSnapshot":
    """Like `open_table`, but it raises NoData and ContractError."""
    try:
        return open_table(folder, table)
    except MissingTable:
        cause, fix = "There is no Delta table.", "Give the folder that holds its `_delta_log`."
        raise NoData(Problem(Place(folder.shown), cause, fix)) from None
    except EngineError as error:
        cause = f"The Delta table cannot be read: {str(error).partition(' cannot be read: ')[2]}."
        raise refusal(folder.shown, cause, "Check the table, and the right to read it.") from None


def _fragment(context: ReadContext, folder: Folder, table: DeltaTable | None = None) -> Fragment:
    snapshot = given_table(folder, table)
    context.note(f"Version {snapshot.table.version()} of {snapshot.title} is read.")
    name = context.scratch_name()
    rows = subquery(register(context.connection, snapshot, name), "snapshot")
    context.cleanup.callback(context.release, context.connection.unregister, name)
    return Fragment(rows, context.column_types(rows))


class DeltaSnapshot(Snapshot):
    def __init__(self, title: str, table: DeltaTable, folder: Folder) -> None:
        self.title, self.table, self.schema = title, table, pa.schema(table.schema().to_arrow())
        self._folder = folder
        self._spans: dict[str, list[Span | None]] = {}

    @cached_property
    def file_count(self) -> int:
        return len(self.table.file_uris())

    def spans(self, name: str) -> list[Span | None]:
        if name not in self._spans:
            self._spans[name] = self._read_spans(name)
        return self._spans[name]

    def batches(self, names: Sequence[str], files: Sequence[int], chosen_by: Sequence[str]) -> Iterator[pa.RecordBatch]:
        # A scan takes no list of files, so it gets the smallest region that holds them all.
        region = {}
        for name in chosen_by if len(files) < self.file_count else ():
            spans = [span for number in files if (span := self.spans(name)[number])]
            if len(spans) == len(files):
                low, high = min(it.low for it in spans), max(it.high for it in spans)
                region[name] = Span(low, high, any(it.nulls for it in spans))
        yield from pa.RecordBatchReader.from_stream(self.table.scan(list(names), predicate(region)))

    def cause_of(self, error: BaseException) -> str:
        return self._folder.cause_of(error)

    def _read_spans(self, name: str) -> list[Span | None]:
        metadata = self.table.metadata()
        stored = name
        if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
            stored = next(it for it in self.table.schema().fields if it.name == name).metadata[_PHYSICAL_NAME]
        if name in metadata.partition_columns:
            return [None if it is None else Span(it, it) for it in self._statistic("partition", stored)]
        found = zip(*(self._statistic(kind, stored) for kind in ("min", "max", "null_count")), strict=True)
        return [None if None in (low, high) else _widened(low, high, nulls != 0) for low, high, nulls in found]

    def _statistic(self, kind: str, stored: str) -> list[Any]:
        actions = self._actions
        if kind in actions.column_names and (index := actions[kind].type.get_field_index(stored)) >= 0:
            try:
                return list(actions[kind].flatten()[index].to_pylist())
            except (OverflowError, ValueError):  # Python has no such date.
                pass
        return [None] * self.file_count

    @cached_property
    def _actions(self) -> pa.Table:
        return pa.table(self.table.get_add_actions())


def _widened(low: Any, high: Any, nulls: bool) -> Span | None:
    """A writer may cut the strings in its statistics short, and their times to the millisecond."""
    if isinstance(high, datetime):
        step = timedelta(milliseconds=1)
        return Span(low - step, high + step, nulls) if low.year > date.min.year and high.year < date.max.year else None
    return Span(low, high + _LAST_CHARACTER * 2 if isinstance(high, str) else high, nulls)


def predicate(region: Region) -> str | None:
    """In the SQL of deltalake. None is every row."""
    tests = []
    for name, span in region.items():
        value = quoted(name)
        test = f"{value} >= {_literal(span.low)} AND {value} <= {_literal(span.high)}"
        tests.append(f"(({test}) OR {value} IS NULL)" if span.nulls else test)
    return " AND ".join(tests) or None


def quoted(name: str) -> str:
    return identifier(name).sql("duckdb")


def _literal(value: int | str | date) -> str:
    if isinstance(value, int):
        return str(value)
    return text(value.isoformat() if isinstance(value, date) else value).sql("duckdb")
