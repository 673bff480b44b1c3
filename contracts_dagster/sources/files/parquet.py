"""Parquet files. They are queried in place, and those with the same schema make one fragment."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

import duckdb
from sqlglot import exp

from contracts_dagster.model import ContractError, Place, Problem, folded
from contracts_dagster.model.trees import Expr, binary, call, column, named, select
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.duckdb_sql import list_of, table_function, try_cast
from contracts_dagster.sources.files.choosing import DataFile
from contracts_dagster.sources.fragments import Fragment
from contracts_dagster.sources.old_duckdb import CUTS_NANOSECONDS, may_be_cut, refuse_nanoseconds
from contracts_dagster.sources.source import Origin


def read_parquet(context: ReadContext, files: Sequence[DataFile]) -> list[Fragment]:
    groups: dict[tuple[tuple[str, ...], ...], list[DataFile]] = {}
    problems = []
    for number, file in enumerate(files, 1):
        context.progress(f"Reading the schema of file {number:,} of {len(files):,}")
        try:
            types = context.column_types(_scan([file]))
        except duckdb.Error as error:
            if context.storage.failure:
                raise
            words = str(error).splitlines()[0].replace(file.mounted or file.place, file.place)
            cause = f"It is not a whole Parquet file ({words})."
            problems.append(Problem(Place(file.place), cause, "Have it written or copied again."))
            continue
        if CUTS_NANOSECONDS and any(re.search(r"\bTIME\b", str(type_)) for type_ in types.values()):
            _refuse_nanoseconds(context, file)
        groups.setdefault((tuple(types), tuple(map(str, types.values())), tuple(file.partition)), []).append(file)
    if problems:
        raise ContractError(*problems)
    paths = [_path(file) for file in files]
    context.files += dict.fromkeys([*paths, *map(glob.escape, paths)])
    return [_fragment(context, group) for group in groups.values()]


def _refuse_nanoseconds(context: ReadContext, file: DataFile) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetFile(context.storage.open(file.mounted) if file.mounted else file.path) as stored:
        for name in (field.name for field in stored.schema_arrow if may_be_cut(field.type)):
            for batch in stored.iter_batches(columns=[name]):
                refuse_nanoseconds(batch[0], name, file.place)


def _path(file: DataFile) -> str:
    return file.mounted or str(file.path.absolute())


def _scan(files: Sequence[DataFile], **options: str) -> Expr:
    paths = list_of(glob.escape(_path(file)) for file in files)
    # Most writers leave NaN out of a column's minimum and maximum, from which DuckDB would conclude that there is none.
    return table_function("read_parquet", paths, hive_partitioning=False, can_have_nan=True, **options)


def _fragment(context: ReadContext, files: Sequence[DataFile]) -> Fragment:
    types = context.column_types(_scan(files[:1]))
    # DuckDB would rename a second `a` or `A` to `a_1`, which hides the duplicate.
    names = context.column_names(_written_names(context, files[0]), files[0].place)
    columns = dict(zip(names, types.values(), strict=True))
    renamed = {name: column(scanned) for name, scanned in zip(names, types, strict=True) if name != scanned}
    origins = [Origin(Path(file.place), _scan([file])) for file in files]
    if not files[0].partition:
        return Fragment(_scan(files), columns, computed=renamed, origins=origins)
    # DuckDB would guess a partition's type, making 7 of `store=007`; here it is text, typed by the contract.
    index = binary(exp.Add, try_cast(column("file_index"), "BIGINT"), 1)
    position = context.scratch_name()
    if "file_index" in map(folded, types):
        paths = list_of(_path(file) for file in files)
        found = named(call("list_position", paths, column(f"{position} path")), position)
        rows = select([exp.Star(), found], _scan(files, filename=f"{position} path"))
    else:
        rows = select([exp.Star(), named(index, position)], _scan(files))
    lists = {key: try_cast(list_of(file.partition[key] for file in files), "VARCHAR[]") for key in files[0].partition}
    partition = {key: call("list_extract", values, column(position)) for key, values in lists.items()}
    return Fragment(rows, columns, partition, renamed, origins=origins)


def _written_names(context: ReadContext, file: DataFile) -> list[str]:
    """The schema lists its root, and then every field before those inside it."""
    schema = call("parquet_schema", glob.escape(_path(file)))
    fields = context.fetch(select(map(column, ("name", "num_children", "precision")), schema))
    names, inner = [], 0
    for name, children, precision in fields[1:]:
        if (precision or 0) > 38:
            context.note(f"`{name}` is a decimal of over 38 digits, and is rounded to a double's 17.")
        if not inner:
            names.append(name)
        inner = max(inner - 1, 0) + (children or 0)
    return names
