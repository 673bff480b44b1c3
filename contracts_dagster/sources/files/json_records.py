"""JSON files: an array of objects, one object a line, or an object that holds the array."""

import glob
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb
from sqlglot import exp

from contracts_dagster.model import ContractError, Place, folded, refusal
from contracts_dagster.model.trees import Expr, Operand, call, column, count_where, named, negated, select
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions import json_values
from contracts_dagster.sources.conversions.raw_columns import raw_rows, raw_text
from contracts_dagster.sources.duckdb_sql import full_match, list_of, table_function, try_cast
from contracts_dagster.sources.files.choosing import DataFile
from contracts_dagster.sources.files.encodings import utf8_file
from contracts_dagster.sources.fragments import Fragment, Storage
from contracts_dagster.sources.source import Origin

MAX_RECORD_BYTES = 64_000_000
_USUAL_RECORD_BYTES = 4_000_000
_MAX_WRAPPER_KEYS = 100
_INFERRED_TYPES = {
    "VARCHAR": '".*',
    "BOOLEAN": "true|false",
    "BIGINT": "-?[0-9]{1,18}",
    "DOUBLE": r"-?[0-9]{1,15}([.eE].*)?",
}


def read_json(context: ReadContext, files: Sequence[DataFile]) -> list[Fragment]:
    if fragments := [fragment for file in files if (fragment := _fragment(context, file))]:
        return fragments
    if not context.declared_names:
        raise refusal(context.place, "It has no records, and so no columns.", "Check that the export finished.")
    # A file without records says nothing of its columns, and so lacks none.
    context.note("There are no records.")
    names = context.column_names(context.declared_names, context.place)
    return [Fragment(_no_rows(names), dict.fromkeys(names, "json"))]


def _no_rows(names: Sequence[str]) -> exp.Query:
    return select([named(try_cast(None, "JSON"), name) for name in names], call("range", 0))


def _fragment(context: ReadContext, file: DataFile) -> Fragment | None:
    path = utf8_file(context, file)
    context.progress(f"Reading {file.place}")
    records = _without_envelope(context, _records(context, file, path))
    is_other = negated(full_match(raw_text(), r"(?s)\{.*"))
    total, others = context.fetch(select([call("count", exp.Star()), count_where(is_other)], records))[0]
    if others:
        line = _line_of_non_object(path)
        first = f" The first is on line {line}." if line else ""
        cause = f"{others:,} of its {total:,} records are not JSON objects.{first}"
        raise refusal(Place(file.place, line), cause, "Write each row as an object, with the columns as its keys.")
    if not total:
        return None
    keys = json_values.keys_in(context, records, "A record")
    if not keys:
        raise refusal(file.place, "It has no columns: no record has a key.", "Check that the export finished.")
    found = as_fragment(context, records, keys, path, file.place)
    return replace(
        found, partition=file.partition, origins=[Origin(Path(file.place), found.rows, partial(_lines, path))]
    )


def as_fragment(
    context: ReadContext, records: Expr, keys: Sequence[str], path: Path, place: str, beside: Sequence[str] = ()
) -> Fragment:
    """A column for each key of the objects in `raw_text()`, which are read from `path`. `beside` are kept as well."""
    names = context.column_names(keys, place)
    staged = context.stage(_columns(context, records, keys, names, beside), path)
    columns: dict[str, Storage] = dict.fromkeys(names, "json")
    declared = {name for name, each in context.declared_columns(names).items() if each.type.logical}
    computed = {}
    # A column without a declared type gets that of its values, if they all have the same.
    for name in (name for name in names if name not in declared):
        value = json_values.unwrapped(column(name))
        tests = [call("bool_and", full_match(value, pattern)) for pattern in _INFERRED_TYPES.values()]
        fits = zip(_INFERRED_TYPES, context.fetch(select(tests, staged))[0], strict=True)
        if inferred := next((type_ for type_, fit in fits if fit is not False), None):
            columns[name] = duckdb.sqltype(inferred)
            computed[name] = try_cast(call("json_extract_string", value, "$"), inferred)
    kept = {name: type_ for name, type_ in context.column_types(staged).items() if name in beside} if beside else {}
    return Fragment(staged, columns | kept, computed=computed)


def _lines(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """The lines of a file with one record a line, up to the first that is none."""
    with path.open("rb") as stream:
        for number, line in enumerate(stream, 1):
            if (record := line.strip()).startswith(b"{") and record.endswith(b"}"):
                yield f"line {number}", {}
            elif record:
                return


def _line_of_non_object(path: Path) -> int:
    """The first line that holds no object, in a file with one record a line; 0 in any other."""
    with path.open("rb") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_BYTES), b""), 1):
            if (record := line.strip()) and not (record.startswith(b"{") and record.endswith(b"}")):
                return number if number > 1 and not record.startswith(b"{") else 0
    return 0


def _records(context: ReadContext, file: DataFile, path: Path) -> exp.Query:
    size = path.stat().st_size
    with path.open("rb") as stream:
        head = stream.read(65_536).lstrip()
        stream.seek(max(0, size - 65_536))
        tail = stream.read().rstrip()
    if not head and ".json" in Path(file.place).suffixes:
        raise refusal(file.place, "It is empty, which no JSON document is.", "Check that the export finished.")
    if not head:
        return _no_rows([raw_text().name])
    layout = "array" if head.startswith(b"[") else "unstructured"
    # DuckDB takes an array that is cut off after a comma for a whole one.
    if layout == "array" and not tail.endswith(b"]"):
        raise _malformed(file, path, is_array=True)
    # DuckDB sets aside memory for the largest record that it is told to expect, so the limit is tried second.
    for most in (_USUAL_RECORD_BYTES, min(size + 1, MAX_RECORD_BYTES)):
        options: dict[str, Operand] = {"format": layout, "compression": "uncompressed", "hive_partitioning": False}
        scan = table_function("read_json_objects", glob.escape(str(path)), maximum_object_size=most, **options)
        try:
            return select([raw_text()], context.stage(raw_rows(column("json"), scan), path))
        except duckdb.InvalidInputException as error:
            if "maximum_object_size" not in str(error) or size < most:
                break
    raise _malformed(file, path, layout == "array")


def _malformed(file: DataFile, path: Path, is_array: bool) -> ContractError:
    """DuckDB's own message quotes the data and gives no line, so Python's parser looks for the fault."""
    decoder, gap = json.JSONDecoder(parse_int=str), re.compile(r"\s*,?\s*" if is_array else r"\s*")
    cause = "the array is cut off, ends in a comma, or has more text after it"
    with path.open(encoding="utf-8") as stream:
        buffer, line = stream.read(1_000_000), 1
        start = buffer.index("[") + 1 if is_array else 0
        while True:
            start = gap.match(buffer, start).end()  # type: ignore[union-attr]
            try:
                start = decoder.raw_decode(buffer, start)[1]
            except RecursionError:
                cause = "it nests too deeply"
                break
            except json.JSONDecodeError as error:
                first = line + buffer.count("\n", 0, start)
                is_cut = error.pos > len(buffer) - 16 or error.msg.startswith("Unterminated")
                if len(buffer) - start > MAX_RECORD_BYTES:
                    cause = f"The record on line {first} is over {MAX_RECORD_BYTES // 1_000_000} MB long."
                    fix = "Write the rows as JSON Lines, or as an array at the top of the file."
                    return refusal(Place(file.place, first), cause, fix)
                if is_cut and (more := stream.read(max(1_000_000, len(buffer) - start))):
                    line, buffer, start = first, buffer[start:] + more, 0
                    continue
                if not is_array or buffer[start : start + 1] not in ("", "]"):
                    cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                fault = min(error.pos, len(buffer.rstrip()))
                if buffer.count("\n", start, fault):
                    # A record that is cut off is noticed only in the next one.
                    cause += f", in the record that starts on line {first}"
                start = fault
                break
    place = Place(file.place, line + buffer.count("\n", 0, start))
    return refusal(place, f"It is not valid JSON on line {place.line}: {cause}.", "Repair it, or have it sent again.")


def _without_envelope(context: ReadContext, records: exp.Query) -> exp.Query:
    """The rows inside an API's answer, `{"count": 2, "data": [...]}`, unless the contract describes the answer."""
    first = context.fetch(select([call("left", raw_text(), 1)], records).limit(2))
    if first != [("{",)]:
        return records
    keys = json_values.keys_in(context, records, "A record")
    starts = [call("left", json_values.field_getter(key)(raw_text()), 2) for key in keys[:_MAX_WRAPPER_KEYS]]
    found = context.fetch(select(starts, records))[0] if starts else ()
    lists = [key for key, start in zip(keys, found, strict=False) if start in ("[{", "[]")]
    own = [key for key in lists if folded(key) in (folded(context.table.name), folded(context.table.physical_name))]
    if len(own or lists) != 1 or context.declared_columns(own or lists):
        return records
    (key,) = own or lists
    whole = json_values.field_getter(key)(_with_all_digits(context))
    rows = raw_rows(call("unnest", call("json_extract", whole, "$[*]")), records)
    inner, outer = map(context.declared_columns, (json_values.keys_in(context, rows, "A record"), keys))
    if outer and len(inner) <= len(outer):
        return records
    context.note(f"The rows are those under the key `{key}`.")
    return rows


def _with_all_digits(context: ReadContext) -> Expr:
    """A record whose long numbers are not rounded, if a contract will check them."""
    return json_values.keeping_digits(raw_text()) if context.declared_names else raw_text()


def _columns(
    context: ReadContext, records: Expr, keys: Sequence[str], names: Sequence[str], beside: Sequence[str]
) -> exp.Query:
    cells = named(call("json_extract", _with_all_digits(context), list_of(map(json_values.pointer, keys))), "cells")
    picked = [json_values.without_null(call("list_extract", column("cells"), n)) for n in range(1, len(keys) + 1)]
    return select(
        [*map(named, picked, names), *map(column, beside)],
        select([*[cells] * bool(keys), *map(column, beside)], records),
    )
