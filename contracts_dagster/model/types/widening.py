"""Which types hold the values of which."""

from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from math import inf

from contracts_dagster.model.types.type_map import TypeMap
from contracts_dagster.model.types.vocabulary import NUMERIC, TYPES, ColumnType, decimal

FLOATS = ("float32", "float64")
NUMBERS = ("integer", "decimal", *FLOATS)
MOMENTS = ("date", "timestamp_ntz", "timestamptz")
"""Both in the order in which SQL promotes them."""
_LARGEST_FLOAT = {8: 2**8, 16: 65504, 32: 2**128 - 2**104}
_INTEGERS = [TYPES[f"int{bits}"] for bits in (8, 16, 32, 64, 128)]
_STAND_INS = {"float32": "float64", "timestamp": "timestamp_ntz", "array": "json", "object": "json", "map": "json"}


def holds_numbers(wide: Collection[ColumnType], narrow: Collection[ColumnType]) -> bool:
    """Whether a number that fits all of the `narrow` types also fits all of the `wide` ones."""
    (low, high, places), (lowest, highest, most_places) = _limits(narrow), _limits(wide)
    # As in Avro, whole numbers promote to floats. So do decimals, but not a number that may be either.
    if places == inf and _float_bits(narrow) > _float_bits(wide):
        return False
    return lowest <= low and high <= highest and places <= most_places


def comparable(one: ColumnType, other: ColumnType) -> bool:
    """Whether the values of both may stand in one column: numbers with numbers, but no instants with local times."""
    if one.item and other.item:
        return comparable(one.item, other.item)
    families = {one.family, other.family}
    related = len(families) == 1 or families <= {*NUMERIC} or families == {"string", "label"}
    return related and one.zoned == other.zoned


def common_type(types: Sequence[ColumnType]) -> ColumnType | None:
    """The narrowest type that holds every value of these, or None. Local times among instants need a zone to be one."""
    families = {type_.family for type_ in types}
    if families == {"integer"}:
        holders = (each for each in (*types, *_INTEGERS) if all(holds_numbers([each], [one]) for one in types))
        return next(holders, None)
    if families <= {"integer", "decimal"} and all(type_.span for type_ in types):
        scale = max(type_.scale or 0 for type_ in types)
        return decimal(max(map(whole_digits, types)) + scale, scale)
    if families == {"float"}:
        return max(types, key=lambda type_: type_.bits or 64)
    if families <= {"string", "label"}:
        return TYPES["string"]
    # Nanoseconds span fewer years than microseconds do, so neither holds the other.
    if families == {"timestamp"} and not any(type_.nanoseconds for type_ in types):
        return max(types, key=lambda type_: type_.zoned)
    return None


def promoted(words: Iterable[str | None]) -> str | None:
    """The type that SQL gives to operands of these types, or None. Unlike `common_type`, it may round their values."""
    found = set(words) - {"null"}
    for order in (NUMBERS, MOMENTS):
        if found and found <= {*order}:
            return next(word for word in reversed(order) if word in found)
    return found.pop() if len(found) == 1 else None


def nearest_type(type_: ColumnType, target: TypeMap) -> ColumnType:
    """The narrowest type of a target that holds every value. In the end, text holds anything."""
    candidates = [type_, TYPES[_STAND_INS.get(type_.word, "string")]]
    if type_.family == "integer":
        wider = (each for each in _INTEGERS if holds_numbers([each], [type_]))
        candidates[1:] = [*wider, decimal(whole_digits(type_))]
    return next(filter(target.has, candidates), TYPES["string"])


def whole_digits(type_: ColumnType) -> int:
    if type_.precision is not None:
        return type_.precision - (type_.scale or 0)
    return len(str(2 ** ((type_.bits or 64) - (not type_.unsigned))))


def whole_float_limit(type_: ColumnType) -> int:
    """The largest whole number up to which a float of this type holds every one exactly."""
    return 1 << (24 if type_.bits == 32 else 53)


def _float_bits(types: Iterable[ColumnType]) -> float:
    return min((type_.bits or 64 for type_ in types if type_.family == "float"), default=inf)


def _limits(types: Iterable[ColumnType]) -> tuple[Fraction | float, Fraction | float, float]:
    """The least and the greatest value that fits all of the types, and its most digits after the point."""
    low: Fraction | float = -inf
    high: Fraction | float = inf
    places = inf
    for type_ in types:
        largest = _LARGEST_FLOAT.get(type_.bits or 64, inf)
        _, least, greatest = type_.span or (0, -largest, largest)
        low, high = max(low, least), min(high, greatest)
        if (scale := 0 if type_.family == "integer" else type_.scale) is not None:
            places = min(places, scale)
    return low, high, places
