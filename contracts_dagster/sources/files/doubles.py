"""Finds the texts whose digits a double may not give back, and prints few doubles to do so, since that is slow."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from contracts_dagster.sources.arrow_text import bytes_and_lengths
from contracts_dagster.sources.conversions.numbers import DOUBLE_DIGITS

_POWERS = np.array([float(10**exponent) for exponent in range(23)])
"""Those that a double holds exactly."""
_FRACTION = re.compile(r"-?1{1,30}\.1{1,22}")
_EXPONENT_BITS = 0x7FF << 52
_MARGIN = 1e-6
_SLICE_ROWS = 4_096


def doubtful(cells: Any, doubles: Any, shapes: Sequence[str]) -> Any:
    """`doubles` are what the cells parse to, and `shapes` the cells' distinct texts with each digit written as 1."""
    if doubles.null_count:
        cells, doubles = cells.filter(doubles.is_valid()), doubles.drop_null()
    data, lengths = bytes_and_lengths(cells)
    suspects = lengths > DOUBLE_DIGITS
    if suspects.any() and all(_FRACTION.fullmatch(shape) or "1" not in shape for shape in shapes):
        ends, points = np.cumsum(lengths) - 1, np.flatnonzero(data == ord("."))
        values = np.frombuffer(doubles.buffers()[1], np.float64, len(doubles), doubles.offset * 8)
        # Else some cell is a word such as `inf`.
        if len(points) == len(ends):
            # A slice at a time, which needs no fresh memory.
            for at in (slice(start, start + _SLICE_ROWS) for start in range(0, len(ends), _SLICE_ROWS)):
                powers, last_digits = _POWERS[ends[at] - points[at]], data[ends[at]] - ord("0")
                suspects[at] &= ~_are_shortest(np.abs(values[at]), powers, last_digits)
    mask = pa.Array.from_buffers(pa.bool_(), len(cells), [None, pa.py_buffer(np.packbits(suspects, bitorder="little"))])
    cells = cells.filter(mask)
    return cells.filter(pc.not_equal(doubles.filter(mask).cast(pa.string()), cells))


def _are_shortest(values: Any, powers: Any, last_digits: Any) -> Any:
    """True only where a text is the nearest of the shortest that parse to its value, as a printed double is.

    Times its power of ten, a text is an integer. It is the shortest if no multiple of ten is within reach of the value
    at that scale, and the nearest if it is less than a half from it.
    """
    reach = (values.view(np.int64) & _EXPONENT_BITS).view(np.float64) * 2.0**-53 * powers
    # Dekker's product: `scaled + error` is exact.
    (high, low), (upper, lower), scaled = _halves(values), _halves(powers), values * powers
    error = high * upper - scaled + high * lower + low * upper + low * lower
    # The limit only spares an overflow: beyond it a multiple of ten is always within reach.
    whole = np.minimum(scaled, 2.0**62).astype(np.int64)
    units = (whole - whole // 10 * 10) + (scaled - whole) + error
    units -= 10 * np.floor(units / 10)
    return (np.abs(units - 5) + reach < 5 - _MARGIN) & (np.abs(units - last_digits) < 0.5 - _MARGIN)


def _halves(values: Any) -> tuple[Any, Any]:
    """Two doubles of at most 26 bits each, whose sum is the value."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high
