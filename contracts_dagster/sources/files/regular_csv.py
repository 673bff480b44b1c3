"""Copies a large CSV file that follows RFC 4180 into Parquet with Arrow, in a quarter of DuckDB's time.

The two parsers differ on stray quotes, lone carriage returns and NULs, so this one declines any file that has one.
"""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import reduce
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from contracts_dagster.model.trees import Expr, column, named, select
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions.raw_columns import Survey
from contracts_dagster.sources.files.csv_survey import Surveyor

BLOCK_BYTES = 4_000_000
"""Each block becomes a row group."""
_SLICE_BYTES = 100_000
_QUOTE, _CR, _LF = b'"\r\n'
_LABELS = pa.dictionary(pa.int32(), pa.string())


class _Irregular(Exception):
    pass


def copy_regular(
    context: ReadContext, path: Path, names: Sequence[str], separator: str
) -> tuple[Expr, dict[str, Survey]] | None:
    """A query for the rows under a header of one line, as text and with further columns. None if it is declined."""
    if separator == " " or not separator.isascii():
        return None
    target, surveyor, writer = context.scratch_file(".parquet"), None, None
    try:
        with ExitStack() as stack:
            for rows in _tables(stack.enter_context(path.open("rb")), names, separator, context.table.null_markers):
                surveyor = surveyor or Surveyor(context, names, rows)
                stored = surveyor.stored(rows)
                writer = writer or stack.enter_context(_writer(target, stored.schema))
                writer.write_table(stored)
    except (_Irregular, pa.ArrowException):
        surveyor = None
    pa.default_memory_pool().release_unused()
    if surveyor is None:
        target.unlink(missing_ok=True)
        return None
    texts, surveys = surveyor.texts(), surveyor.surveys()
    values = [column(each.values) for each in surveys.values() if each.values]
    return select([*map(named, texts.values(), texts), *values], context.scratch_rows(str(target))), surveys


def _writer(target: Path, schema: pa.Schema) -> pq.ParquetWriter:
    labels = [field.name for field in schema if field.type == _LABELS]
    return pq.ParquetWriter(
        target,
        schema,
        compression="none",
        use_dictionary=labels,
        write_statistics=False,
        store_schema=False,
        write_batch_size=65_536,
        store_decimal_as_integer=True,
    )


def _tables(stream: BufferedReader, names: Sequence[str], separator: str, markers: Sequence[str]) -> Iterator[pa.Table]:
    def parsed(block: memoryview, types: dict[str, pa.DataType], nulls: Sequence[str]) -> pa.Table:
        return arrow_csv.read_csv(
            pa.py_buffer(block),
            arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=len(block) + 1),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=nulls, strings_can_be_null=True),
        ).combine_chunks()

    header = stream.readline(BLOCK_BYTES)
    if _whole_rows(header, separator) != len(header):
        raise _Irregular
    texts, types, nulls = dict.fromkeys(names, pa.string()), None, ["", *markers]
    for block in _blocks(stream, separator):
        if types is None:
            first = parsed(block, texts, nulls)
            types = texts | {name: _LABELS for name in names if len(first[name].unique()) * 8 < len(first)}
        rows = parsed(block, types, nulls)
        if all(map(_may_be_blank, rows.columns)):
            # As written, since a row of markers for NULL is a row.
            filled = (pc.match_substring_regex(cells, r"[^\s\x{a0}]") for cells in parsed(block, texts, []).columns)
            rows = parsed(block, texts, nulls).filter(reduce(pc.or_, filled)).cast(rows.schema).combine_chunks()
        if len(rows):
            yield rows


def _blocks(stream: BufferedReader, separator: str) -> Iterator[memoryview]:
    """Whole rows. Each block is overwritten by the next."""
    # One buffer for all, since fresh memory costs more than to read into it.
    start, block = stream.tell(), bytearray(BLOCK_BYTES)
    while size := stream.readinto(block):
        block = block if size == len(block) else block[:size]
        if size < BLOCK_BYTES and not block.endswith(b"\n"):
            if block.endswith(b"\r"):
                raise _Irregular
            block += b"\n"
        # Arrow would drop a byte order mark at the start of any block.
        if block.startswith(codecs.BOM_UTF8) or not (end := _whole_rows(block, separator)):
            raise _Irregular
        yield memoryview(block)[:end]
        start = stream.seek(start + end)


def _whole_rows(block: bytes | bytearray, separator: str) -> int:
    """Where the last whole row ends. Raises _Irregular."""
    end = block.rfind(b"\n") + 1
    data = np.frombuffer(block, np.uint8, end)
    # Arrow 22 overlooks the line ends and quotes that closely follow a NUL, and so joins rows.
    if b"\0" in block:
        raise _Irregular
    if b"\r" in block and (data[_positions(data, _CR) + 1] != _LF).any():
        raise _Irregular
    if b'"' not in block:
        return end
    quotes = _positions(data, _QUOTE)
    while len(quotes) % 2:
        end = block.rfind(b"\n", 0, quotes[-1]) + 1
        quotes = quotes[: np.searchsorted(quotes, end)]
    # Quotes open and close in turn, at the edges of cells. A doubled one closes and opens again.
    is_edge = np.zeros(256, bool)
    is_edge[[ord(separator), _QUOTE, _CR, _LF]] = True
    if not (is_edge[data[quotes[::2] - 1]].all() and is_edge[data[quotes[1::2] + 1]].all()):
        raise _Irregular
    return end


def _positions(data: Any, byte: int) -> Any:
    """A slice at a time, which stays in the processor's cache."""
    starts = range(0, len(data) + 1, _SLICE_BYTES)
    return np.concatenate([np.flatnonzero(data[at : at + _SLICE_BYTES] == byte) + at for at in starts])


def _values(cells: pa.ChunkedArray) -> Any:
    return cells.chunk(0).dictionary if cells.type == _LABELS else cells.chunk(0)


def _may_be_blank(cells: pa.ChunkedArray) -> bool:
    return bool(len(cells) and (cells.null_count or pc.utf8_is_space(_values(cells)).true_count))
