"""Learns how a large CSV file spells its numbers and times while Arrow parses it, so that no query need read them.

A cell's *shape* is its text with each digit written as 1. Numbers and times that are too many for a dictionary are
parsed into a further column, and a block's texts are left out where those values give them back.
"""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from contracts_dagster.model.trees import Expr, call, column
from contracts_dagster.model.types import DeclaredType
from contracts_dagster.sources.arrow_text import bytes_and_lengths, string_array, translated
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions.numbers import MOST_SHORT_SCALE
from contracts_dagster.sources.conversions.raw_columns import NULL_WORDS, Survey
from contracts_dagster.sources.duckdb_sql import try_cast
from contracts_dagster.sources.files.doubles import doubtful

MOST_SPELLINGS = 20_000
_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_ZERO, _ONE, _NINE = b"019"
_SLICE_BYTES = 64_000
_NULL_WORDS = string_array(NULL_WORDS)
_OFFSET = re.compile(r":.*[-+]")
_LEAST_PLAIN_DAY = dt.date(1000, 1, 2) - dt.date(1970, 1, 1)
_TIME_FORMATS = {
    f"1111-11-11{gap}11:11:11{fraction}{zone}": f"%Y-%m-%d{gap}%H:%M:%S{code}{zone}"
    for gap in " T"
    for fraction, code in (("", ""), (".111", ".%g"), (".111111", ".%f"))
    for zone in ("", "Z")
}


class Surveyor:
    """Of one file, a block at a time. The first block decides how each column is stored."""

    def __init__(self, context: ReadContext, names: Sequence[str], first: pa.Table) -> None:
        self._names, self._columns = names, dict[str, _Listed]()
        declared = context.declared_columns(names)
        for (name, each), held in zip(declared.items(), context.unused_names(len(declared), names), strict=True):
            cells, logical = first[name].chunk(0), each.type.logical
            is_coded = pa.types.is_dictionary(cells.type)
            if logical in ("integer", "number"):
                self._columns[name] = _Listed(as_shapes=True) if is_coded else _Numbers(held, each.type, cells)
            elif logical in ("date", "timestamp"):
                self._columns[name] = _Listed() if is_coded or logical == "date" else _Times(held, cells)

    def stored(self, rows: pa.Table) -> pa.Table:
        """The block as it is to be stored."""
        columns = dict(zip(self._names, rows.columns, strict=True))
        for name, each in self._columns.items():
            columns |= each.add(name, columns[name].chunk(0))
        return pa.table(columns)

    def texts(self) -> dict[str, Expr]:
        """Each cell as it was written, from the stored columns."""
        return {name: column(name) for name in self._names} | {n: it.text(n) for n, it in self._columns.items()}

    def surveys(self) -> dict[str, Survey]:
        return {name: survey for name, each in self._columns.items() if (survey := each.survey())}


class _Listed:
    """A column whose distinct texts or shapes are listed, until they are too many."""

    def __init__(self, *, as_shapes: bool = False) -> None:
        self._as_shapes = as_shapes
        self._spellings: Any = string_array([])

    def add(self, name: str, cells: Any) -> dict[str, Any]:
        """The columns to store in place of these cells, or beside them."""
        if self._spellings is not None:
            found = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
            self._list(translated(found, _ONES) if self._as_shapes else found)
        return {}

    def text(self, name: str) -> Expr:
        return column(name)

    def survey(self) -> Survey | None:
        return None if self._spellings is None else Survey(self._spellings.drop_null().to_pylist())

    def _list(self, found: Any) -> None:
        known = pa.chunked_array([self._spellings, found]).unique()
        self._spellings = known if len(known) <= MOST_SPELLINGS else None


class _Parsed(_Listed):
    """Its values are NULL from the first block in which some cell has none."""

    def __init__(self, held: str, type_: pa.DataType) -> None:
        super().__init__()
        self._held, self._type, self._all_parsed = held, type_, True

    def add(self, name: str, cells: Any) -> dict[str, Any]:
        if self._spellings is not None:
            self._list(shapes := _shapes(cells))
        if self._spellings is not None and self._all_parsed:
            listed = shapes.to_pylist()
            if (values := self._values(cells, listed)) is not None:
                texts = pa.nulls(len(cells), cells.type) if self._are_given_back(cells, listed) else cells
                return {name: texts, self._held: values}
        self._all_parsed = False
        return {self._held: pa.nulls(len(cells), self._type)}

    def _values(self, cells: Any, shapes: Sequence[str]) -> Any:
        if any(word in shapes for word in NULL_WORDS):
            cells = pc.if_else(pc.is_in(cells, _NULL_WORDS), pa.nulls(len(cells), cells.type), cells)
        try:
            # It raises for an integer or a decimal that it would round, and for a day or a time that does not exist.
            return cells.cast(self._type)
        except pa.ArrowInvalid:
            return None

    def _are_given_back(self, cells: Any, shapes: Sequence[str]) -> bool:
        """Whether `text` makes these very cells of their values."""
        raise NotImplementedError


class _Numbers(_Parsed):
    def __init__(self, held: str, declared: DeclaredType, first: Any) -> None:
        """The type is a guess. The values are used only if the whole column bears it out."""
        scale = max((len(shape.partition(".")[2]) for shape in _shapes(first).to_pylist()), default=0)
        self._as_doubles = bool(declared.float_bits) or (scale > MOST_SHORT_SCALE and not declared.precision)
        self._doubtful = list[str]() if self._as_doubles and not declared.float_bits else None
        exact = pa.decimal128(18, min(scale, 18)) if scale else pa.int64()
        super().__init__(held, pa.float64() if self._as_doubles else exact)

    def text(self, name: str) -> Expr:
        is_integer = self._type == pa.int64()
        return call("coalesce", column(name), try_cast(column(self._held), "VARCHAR")) if is_integer else column(name)

    def survey(self) -> Survey | None:
        if (listed := super().survey()) is None or not self._all_parsed:
            return listed
        # Arrow may not notice that a longer integer or decimal overflows.
        is_sure = self._as_doubles or max(map(len, listed.spellings), default=0) <= 19
        return Survey(listed.spellings, self._doubtful, self._held if is_sure else None, self._as_doubles)

    def _values(self, cells: Any, shapes: Sequence[str]) -> Any:
        values = super()._values(cells, shapes)
        if values is not None and self._doubtful is not None:
            found = doubtful(cells, values, shapes)
            is_few = len(self._doubtful) + len(found) <= MOST_SPELLINGS
            self._doubtful = self._doubtful + found.to_pylist() if is_few else None
        return values

    def _are_given_back(self, cells: Any, shapes: Sequence[str]) -> bool:
        if self._type != pa.int64() or not all(re.fullmatch("1{1,18}", shape) for shape in shapes):
            return False
        data, lengths = bytes_and_lengths(cells)
        starts = np.cumsum(lengths) - lengths
        return not (data[starts[lengths > 1]] == _ZERO).any()


class _Times(_Parsed):
    def __init__(self, held: str, first: Any) -> None:
        shapes = _shapes(first).to_pylist()
        self._usual = next((shape for shape in shapes if shape in _TIME_FORMATS), None)
        is_zoned = any(shape.endswith("Z") or _OFFSET.search(shape) for shape in shapes)
        super().__init__(held, pa.timestamp("us", "UTC" if is_zoned else None))

    def text(self, name: str) -> Expr:
        if not self._usual:
            return column(name)
        in_utc = call("make_timestamp", call("epoch_us", column(self._held)))
        return call("coalesce", column(name), call("strftime", in_utc, _TIME_FORMATS[self._usual]))

    def survey(self) -> Survey | None:
        """Only a time that was parsed is known to be as plain as its shape."""
        listed = super().survey()
        return Survey(listed.spellings, values=self._held) if listed and self._all_parsed else None

    def _values(self, cells: Any, shapes: Sequence[str]) -> Any:
        """Arrow also takes years before 1000 and offsets of over 14 hours, which are not plain."""
        if (values := super()._values(cells, shapes)) is None:
            return None
        least = pc.min(values.view(pa.int64())).as_py()
        if least is not None and least < _LEAST_PLAIN_DAY // dt.timedelta(microseconds=1):
            return None
        if any(map(_OFFSET.search, shapes)):
            ends = pc.binary_slice(cells.view(pa.binary()), -len("+00:00"), max(map(len, shapes))).unique()
            return None if pc.match_substring_regex(ends, "[-+](1[5-9]|2)").true_count else values
        return values

    def _are_given_back(self, cells: Any, shapes: Sequence[str]) -> bool:
        return shapes == [self._usual]


def _shapes(cells: Any) -> Any:
    """The distinct ones. The commonest cases need no hash of each cell: only digits, and only one shape."""
    data, lengths = bytes_and_lengths(cells)
    first = data[: lengths.max(initial=0)].tobytes().translate(_ONES)
    if not first or (data.min() >= _ZERO and data.max() <= _NINE):
        return string_array(["1" * length for length in np.flatnonzero(np.bincount(lengths)) if length])
    if len(first) * (len(cells) - cells.null_count) == len(data) and _repeats(first, data):
        return string_array([first.decode()])
    return translated(cells, _ONES).unique().drop_null()


def _repeats(shape: bytes, data: Any) -> bool:
    """Whether the bytes have this shape over and over. A slice at a time, which stays in the processor's cache."""
    letters = np.frombuffer(shape * (_SLICE_BYTES // len(shape) + 1), np.uint8)
    is_digit = (letters == _ONE).view(np.uint8)
    least, span = letters - is_digit, is_digit * np.uint8(9)
    slices = (data[start : start + len(letters)] for start in range(0, len(data), len(letters)))
    return all((each - least[: len(each)] <= span[: len(each)]).all() for each in slices)
