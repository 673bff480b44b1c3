"""Whether one type holds every value of another."""

from dataclasses import fields
from fractions import Fraction
from math import inf

from contracts_dagster.model.schema import DeclaredType

_NUMERIC = ("integer", "number")
_ORDERED = {"logical", "physical", "length", "precision", "scale", "integer_bits", "unsigned", "float_bits"}
_LARGEST_FLOAT = {8: 2**8, 16: 65504, 32: 2**128 - 2**104}


def fits(narrow: DeclaredType, wide: DeclaredType) -> bool:
    """False where it cannot be shown."""
    if wide.logical is None and wide.opaque is None:
        return True
    if narrow.logical != wide.logical and (narrow.logical, wide.logical) != _NUMERIC:
        return False
    # Two physical types are both claims. Only a type that names none leaves the storage open.
    if narrow.physical and wide.physical and (narrow.opaque, bool(narrow.zoned)) != (wide.opaque, bool(wide.zoned)):
        return False
    others = (field.name for field in fields(DeclaredType) if field.name not in _ORDERED)
    if any(getattr(wide, name) not in (None, getattr(narrow, name)) for name in others):
        return False
    if wide.logical in _NUMERIC:
        return _numbers_fit(narrow, wide)
    return wide.length is None or (narrow.length is not None and narrow.length <= wide.length)


def _numbers_fit(narrow: DeclaredType, wide: DeclaredType) -> bool:
    if wide.float_bits:
        # As in Avro, whole numbers promote to floats. So do decimals, but not a number that may be either.
        exact = _places(narrow) < inf
        if not exact and (narrow.float_bits or inf) > wide.float_bits:
            return False
    (low, high), (lowest, highest) = _span(narrow), _span(wide)
    return lowest <= low and high <= highest and _places(narrow) <= _places(wide)


def _span(type_: DeclaredType) -> tuple[Fraction | float, Fraction | float]:
    spans: list[tuple[Fraction | float, Fraction | float]] = [(-inf, inf)]
    if bits := type_.integer_bits:
        spans.append((0, 2**bits - 1) if type_.unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1))
    if type_.precision is not None:
        largest = Fraction(10 ** min(type_.precision, 10_000) - 1, 10 ** (type_.scale or 0))
        spans.append((-largest, largest))
    if type_.float_bits in _LARGEST_FLOAT:
        spans.append((-_LARGEST_FLOAT[type_.float_bits], _LARGEST_FLOAT[type_.float_bits]))
    return max(low for low, _ in spans), min(high for _, high in spans)


def _places(type_: DeclaredType) -> float:
    """The most digits after the point."""
    if type_.logical == "integer" or type_.integer_bits:
        return 0
    return inf if type_.scale is None else type_.scale
