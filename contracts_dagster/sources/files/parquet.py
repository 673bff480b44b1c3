"""Parquet files. They are queried where they lie; those with one schema are one part."""

import glob
from collections.abc import Sequence

import duckdb
from sqlglot import exp

from contracts_dagster.model.problems import ContractError, Place, Problem
from contracts_dagster.sources.files.listing import File
from contracts_dagster.sources.parts import Part
from contracts_dagster.sources.reading import Reading
from contracts_dagster.sources.trees import call, cast, column, listed, named, select


def read_parquet(reading: Reading, files: Sequence[File]) -> list[Part]:
    groups: dict[tuple[tuple[str, ...], ...], list[File]] = {}
    problems = []
    for number, file in enumerate(files, 1):
        reading.progress(f"Reading the schema of file {number:,} of {len(files):,}")
        try:
            types = reading.column_types(select([exp.Star()], _scan([file])))
        except duckdb.Error as error:
            cause = f"It is not a whole Parquet file ({str(error).splitlines()[0]})."
            problems.append(Problem(Place(str(file.path)), cause, "Have it written or copied again."))
            continue
        groups.setdefault((tuple(types), tuple(map(str, types.values())), tuple(file.partition)), []).append(file)
    if problems:
        raise ContractError(*problems)
    paths = [str(file.path.absolute()) for file in files]
    reading.files += dict.fromkeys([*paths, *map(glob.escape, paths)])
    return [_part(reading, group) for group in groups.values()]


def _scan(files: Sequence[File], **options: str) -> exp.Expr:
    paths = listed(glob.escape(str(file.path.absolute())) for file in files)
    # Most writers leave NaN out of a column's minimum and maximum, from which DuckDB would conclude that there is none.
    return call("read_parquet", paths, hive_partitioning=False, can_have_nan=True, **options)


def _part(reading: Reading, files: Sequence[File]) -> Part:
    types = reading.column_types(select([exp.Star()], _scan(files[:1])))
    # DuckDB would make `a_1` of the second `a` or `A`, and so let the first win.
    names = reading.column_names(_written_names(reading, files[0]), str(files[0].path))
    columns = dict(zip(names, types.values(), strict=True))
    renamed = {name: column(scanned) for name, scanned in zip(names, types, strict=True) if name != scanned}
    if not files[0].partition:
        return Part(_scan(files), columns, computed=renamed)
    # DuckDB would guess a partition's type, making 7 of `store=007`; here it is text, typed by the contract.
    index = exp.Add(this=cast(column("file_index"), "BIGINT"), expression=exp.convert(1))
    position = reading.free_name()
    if "file_index" in map(str.lower, types):
        paths = listed(str(file.path.absolute()) for file in files)
        found = named(call("list_position", paths, column(f"{position} path")), position)
        rows = select([exp.Star(), found], _scan(files, filename=f"{position} path"))
    else:
        rows = select([exp.Star(), named(index, position)], _scan(files))
    partition = {
        key: call("list_extract", cast(listed(file.partition[key] for file in files), "VARCHAR[]"), column(position))
        for key in files[0].partition
    }
    return Part(rows, columns, partition, renamed)


def _written_names(reading: Reading, file: File) -> list[str]:
    """The schema lists its root, and then every field before those inside it."""
    schema = call("parquet_schema", glob.escape(str(file.path.absolute())))
    fields = reading.rows(select(map(column, ("name", "num_children", "precision")), schema))
    names, inner = [], 0
    for name, children, precision in fields[1:]:
        if (precision or 0) > 38:
            reading.note(f"`{name}` is a decimal of over 38 digits, and is rounded to a double's 17.")
        if not inner:
            names.append(name)
        inner = max(inner - 1, 0) + (children or 0)
    return names
