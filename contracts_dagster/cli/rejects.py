"""`contracts test --rejects`: where the bad rows go, and what is said of them."""

import glob
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatch
from pathlib import Path

from contracts_dagster.checks.checking import check_data, data_of
from contracts_dagster.checks.judges import safe_cause
from contracts_dagster.checks.rejects import Rejects, rejects_of
from contracts_dagster.cli.spreadsheets import WRITERS, Sheet
from contracts_dagster.engines.duckdb.data import holds_tables
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model import Contract, EngineError, Report, Table, counted, refusal
from contracts_dagster.model.clauses import listed
from contracts_dagster.sources.objects import by_object
from contracts_dagster.sources.source import Given, Locate
from contracts_dagster.sources.storage.urls import is_url


def check_with_rejects(
    target: Path,
    contract: Contract,
    given: Sequence[Given],
    server: str | None,
    now: datetime,
    objects: Collection[str] | None,
    progress: Callable[[str], None] | None,
) -> Report:
    """Checks the data and writes its bad rows. The report's notes say what was written."""
    data = data_of(contract, given, server)
    tables = _tables_in_files(contract, data, objects)
    _require_usable(target, tables)
    for written in (
        contract.document.file,
        *(os.fsdecode(path) for _, path in data if isinstance(path, str | os.PathLike)),
    ):
        if not is_url(written) and _is_read(target, written):
            cause = f"It is, or on the next run would be, read as a part of {written}."
            raise refusal(str(target), cause, "Give --rejects a file somewhere else.")
    # Now, so that a run which ends in an error leaves no earlier run's rows to be sent.
    target.unlink(missing_ok=True)
    found: list[Rejects] = []

    def collect(connection: Connection, table: Table, locate: Locate, report: Report) -> None:
        if table in tables:
            try:
                found.append(rejects_of(connection, contract, table, locate, report, now))
            except EngineError as error:
                cause = f"The bad rows of {table.name} could not be found: {safe_cause(error, table)}."
                raise refusal(str(target), cause, "Run it without --rejects to see the checks.") from None

    report = check_data(contract, given, server=server, now=now, objects=objects, progress=progress, each_load=collect)
    unfinished = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        notes = WRITERS[target.suffix.lower()](
            unfinished, [Sheet(each.object, each.header, each.rows) for each in found]
        )
        unfinished.replace(target)
    except OSError as error:
        raise refusal(str(target), f"It cannot be written: {error.strerror}.", "Choose another place.") from None
    finally:
        unfinished.unlink(missing_ok=True)
    return replace(report, notes=(*report.notes, *(note for each in found for note in _notes(each, target)), *notes))


def _tables_in_files(contract: Contract, data: Sequence[Given], objects: Collection[str] | None) -> list[Table]:
    chosen = contract.tables if objects is None else [contract.table(name) for name in objects]
    in_files = [table for table, each in by_object(contract, data, holds_tables) if not holds_tables(each)]
    return [table for table in chosen if table in in_files]


def _require_usable(target: Path, tables: Sequence[Table]) -> None:
    if not tables:
        fix = "Give a file with --data. In a database, each failed check's `query` finds its rows."
        raise refusal("--rejects", "It writes the bad rows of files, and no object that is checked is in one.", fix)
    if target.is_dir() or target.suffix.lower() not in WRITERS:
        cause = "It is a folder." if target.is_dir() else "Rejects are not written in this format."
        raise refusal(str(target), cause, "Name a file that ends in .xlsx or .csv.")
    if not target.parent.is_dir():
        raise refusal(str(target), f"There is no folder {target.parent}.", "Create it, or choose another place.")
    if len(tables) > 1 and target.suffix.lower() == ".csv":
        cause = f"A CSV file holds one object, and there is data for {', '.join(table.name for table in tables)}."
        raise refusal(str(target), cause, "Name an .xlsx file, which gets a sheet for each, or choose with --object.")


def _is_read(target: Path, written: str) -> bool:
    """Whether a path, folder or glob takes in a file, which need not exist yet."""
    written = os.path.expanduser(written)  # noqa: PTH111 - as the readers do
    matches = [Path(written)] if Path(written).exists() else map(Path, glob.glob(written, recursive=True))  # noqa: PTH207
    for match in matches:
        if target.resolve().is_relative_to(match.resolve()):
            return True
        # Under another name: by a link, or in another case.
        inside = match.rglob("*") if match.is_dir() else [match]
        if target.exists() and any(each.exists() and each.samefile(target) for each in inside):
            return True
    pattern, path = Path(os.path.abspath(written)), Path(os.path.abspath(target))  # noqa: PTH100 - links stay
    return fnmatch(str(path), str(pattern).replace(f"**{os.sep}", "*")) if "**" in written else path.match(str(pattern))


def _notes(rejects: Rejects, target: Path) -> Iterator[str]:
    yield f"{target} has {counted(len(rejects.rows), 'bad row')} of {rejects.object}."
    if rejects.unexplained:
        yield f"It lists no rows for these checks, which did not pass either: {listed(tuple(rejects.unexplained))}."
    if rejects.withheld:
        yield f"It leaves out these columns, which may hold classified values: {listed(tuple(rejects.withheld))}."
