"""A topic as a stream of rows. Each message is one, but for a tombstone."""

import glob
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from contracts_dagster.model import counted
from contracts_dagster.model.offsets import Span, Spans, in_words, newest, size
from contracts_dagster.model.trees import any_of, column, not_null
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.duckdb_sql import table_function
from contracts_dagster.sources.files.json_records import as_fragment
from contracts_dagster.sources.fragments import combine
from contracts_dagster.sources.kafka.consumer import Reader
from contracts_dagster.sources.kafka.decoding import Decoder
from contracts_dagster.sources.kafka.records import Undecodable
from contracts_dagster.sources.kafka.settings import LIMIT
from contracts_dagster.sources.readers import read_faults
from contracts_dagster.sources.source import FAULT, OFFSET, PARTITION, Conversion, Source, Stream

_SCHEMA = pa.schema({"text": pa.large_string(), PARTITION: pa.int32(), OFFSET: pa.int64(), FAULT: pa.string()})
_BATCH_ROWS, _BATCH_BYTES = 20_000, 16_000_000
_MOST_UNDECLARED = 200


class Topic(Stream):
    def __init__(self, name: str, reader: Reader, decoder: Decoder, new_context: Callable[[], ReadContext]) -> None:
        self.name, self._reader, self._decoder, self._new_context = name, reader, decoder, new_context
        cluster_id, self.held = reader.watermarks(name)
        self.identity, self.limit = f"{cluster_id}/{name}/{decoder.format}", reader.cluster.limit
        self.limit_setting, self.last_read = LIMIT, {}

    def still_has(self, stamps: Mapping[int, tuple[int, int]]) -> bool:
        spans = [Span()] * len(self.held)
        for number, (offset, _) in stamps.items():
            spans[number] = Span(offset, offset + 1) if offset >= self.held[number].start else Span()
        with closing(self._reader.messages(self.name, tuple(spans))) as messages:
            return all(message.timestamp()[1] == stamps[message.partition()][1] for message in messages)

    @contextmanager
    def read_newest(self) -> Iterator[Source]:
        """All of it that is within the limit."""
        spans = newest(self.held, self.limit)
        with self.read(spans) as source:
            if not (left := size(self.held) - size(spans)):
                yield replace(source, notes=(*source.notes, f"No message of {self.name} was left out."))
                return
            where = in_words((Span(held.start, read.start) for held, read in zip(self.held, spans, strict=True)), None)
            note = f"Left out {counted(left, 'older offset')} of {self.name}, beyond {LIMIT}={self.limit}: {where}."
            yield replace(source, notes=(*source.notes, note), unread=self.unread(left))

    @contextmanager
    def read(self, *parts: Spans) -> Iterator[Source]:
        context = self._new_context()
        with context.cleanup:
            with read_faults(context):
                source = self._read(context, parts)
            yield source

    def _read(self, context: ReadContext, parts: Sequence[Spans]) -> Source:
        context.progress(f"Reading {counted(sum(map(size, parts)), 'offset')} of {self.name}")
        found, path = _Messages(self._decoder, context.declared_names), context.scratch_file(".parquet")
        with closing(self._messages(parts)) as messages:
            found.write(messages, path)
        self.last_read |= {n: max(last, self.last_read.get(n, last)) for n, last in found.last.items()}
        where = "; ".join(in_words(spans, None) for spans in parts)
        context.note(f"Read {counted(found.rows, 'message')} of {self.name}{f': {where}' if where else ''}.")
        return _source(context, found, path)

    def _messages(self, parts: Sequence[Spans]) -> Generator[Any, None, None]:
        for spans in parts:
            yield from self._reader.messages(self.name, spans)


class _Messages:
    """What one read has found."""

    def __init__(self, decoder: Decoder, declared: list[str]) -> None:
        self.decoder, self._declared = decoder, declared
        self.rows = self.tombstones = 0
        self.keys: dict[str, None] = {}
        self.faults: Counter[str] = Counter()
        self.last: dict[int, tuple[int, int]] = {}

    def write(self, messages: Iterator[Any], path: Path) -> None:
        """To a file, so that memory does not grow with them."""
        batch, length, last = [], 0, {}
        with pq.ParquetWriter(path, _SCHEMA, compression="none", use_dictionary=False) as writer:
            for message in messages:
                last[message.partition()] = message
                if message.value() is None and message.key() is not None:
                    self.tombstones += 1
                    continue
                batch.append(row := self._row(message))
                length += len(row[0])
                if len(batch) >= _BATCH_ROWS or length >= _BATCH_BYTES:
                    self._flush(writer, batch)
                    length = 0
            self._flush(writer, batch)
        self.last = {number: (message.offset(), message.timestamp()[1]) for number, message in last.items()}

    def _flush(self, writer: Any, batch: list[tuple[str, int, int, str | None]]) -> None:
        if batch:
            writer.write_table(pa.table(list(map(list, zip(*batch, strict=True))), schema=_SCHEMA))
        self.rows += len(batch)
        batch.clear()

    def _row(self, message: Any) -> tuple[str, int, int, str | None]:
        try:
            if message.value() is None:
                raise Undecodable("it has neither a value nor a key")
            text, keys = self.decoder.decode(message)
        except Undecodable as fault:
            self.faults[str(fault)] += 1
            return "{}", message.partition(), message.offset(), str(fault)
        if not keys <= self.keys.keys():  # type: ignore[operator]
            # Where ids serve as keys there is no end of them, and a few are enough to break `columns`.
            room = max(0, len(self._declared) + _MOST_UNDECLARED - len(self.keys))
            new = (key for key in keys if key not in self.keys)
            self.keys |= dict.fromkeys([*islice(new, room), *(name for name in self._declared if name in keys)])
        return text, message.partition(), message.offset(), None


def _source(context: ReadContext, found: _Messages, path: Path) -> Source:
    # JSON leaves out a field that is null, and older schemas lack the newer fields.
    beside, absent = (PARTITION, OFFSET, FAULT), [name for name in context.declared_names if name not in found.keys]
    if absent and found.rows > found.faults.total():
        context.note(f"No message has {', '.join(f'`{name}`' for name in absent)}, which is read as null.")
    if found.tombstones:
        context.note(f"Passed over {counted(found.tombstones, 'tombstone')}: a key without a value is no row.")
    if found.decoder.by_contract and found.rows:
        context.note(f"There is no registry, so they were decoded by the contract's {found.decoder.format} export.")
    undecoded = ""
    if found.faults:
        causes = "; ".join(f"{count:,} as {cause}" for cause, count in found.faults.most_common(3))
        causes = causes if len(found.faults) > 1 else next(iter(found.faults))
        undecoded = f"{counted(found.faults.total(), 'message')} could not be decoded: {causes}"
        context.note(f"{undecoded}.")
    records = table_function("read_parquet", glob.escape(str(path)), hive_partitioning=False)
    keys = [key for key in (*found.keys, *absent) if key not in beside]
    fragment = as_fragment(context, records, keys, path, context.place, beside)
    source = combine(context, [replace(fragment, typed_dates=found.decoder.format != "json")])
    conversions = dict(source.conversions)
    for name, declared in context.declared_columns(list(fragment.columns)).items() if undecoded else ():
        own = conversions.get(name) or Conversion(column(name), {})
        misfit = any_of([own.misfits.get(declared.path, exp.false()), not_null(column(FAULT))])
        conversions[name] = replace(own, misfits={**own.misfits, declared.path: misfit})
    return replace(source, conversions=conversions, in_database=False, undecoded=undecoded)
