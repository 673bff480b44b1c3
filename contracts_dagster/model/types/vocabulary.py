"""Column types, in terms that are the same for every engine, format and contract."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Literal

Family = Literal[
    "string",
    "label",
    "integer",
    "decimal",
    "float",
    "boolean",
    "date",
    "time",
    "timestamp",
    "array",
    "object",
    "map",
    "json",
    "other",
]
"""A `label` is a string once it is cast to text: an ENUM or a UUID."""
NUMERIC = ("integer", "decimal", "float")
NESTED = ("array", "object", "map")


@dataclass(frozen=True, kw_only=True)
class ColumnType:
    family: Family
    name: str
    """The engine's own spelling, for messages. It holds no data, so an ENUM is named without its labels."""
    subtype: str | None = None
    """Its word, where the other fields do not tell it from the rest of its family: `uuid`, `binary`."""
    bits: int | None = None
    """Of an integer or a float."""
    unsigned: bool = False
    precision: int | None = None
    scale: int | None = None
    """Both are None for a decimal without limits."""
    holds_nan: bool = False
    """Whether it is a decimal that may be NaN."""
    zoned: bool = False
    nanoseconds: bool = False
    fields: Mapping[str, "ColumnType"] = field(default_factory=dict, hash=False)
    key: "ColumnType | None" = None
    item: "ColumnType | None" = None
    """The items of an array, or the values of a map."""

    @property
    def word(self) -> str:
        """Its key in TYPES, such as `int32`. It leaves out a decimal's digits, and what a nested type holds."""
        if self.subtype:
            return self.subtype
        if self.family in ("integer", "float"):
            return f"{'u' * self.unsigned}{self.family.removesuffix('eger')}{self.bits or 64}"
        if self.family in ("time", "timestamp"):
            word = self.family + "tz" * self.zoned + "_ns" * self.nanoseconds
            return "timestamp_ntz" if word == "timestamp" else word
        return self.family

    @property
    def span(self) -> tuple[Fraction | int, Fraction | int, Fraction | int] | None:
        """The step between the values of an integer or a decimal, its least and its greatest. None without limits."""
        if self.family == "integer" and self.bits:
            size = 1 << self.bits
            return (1, 0, size - 1) if self.unsigned else (1, -size // 2, size // 2 - 1)
        if self.precision is None:
            return None
        step = Fraction(10) ** -(self.scale or 0)
        # A contract may name any precision, and the power must stay quick.
        greatest = (10 ** min(self.precision, 10_000) - 1) * step
        return step, -greatest, greatest


_PLAIN: tuple[Family, ...] = ("string", "label", "decimal", "boolean", "date", "json", "other")
_CLOCKS: tuple[Family, ...] = ("time", "timestamp")
_BITS, _EITHER = (8, 16, 32, 64, 128), (False, True)
_unnamed = partial(ColumnType, name="")
_TYPES = (
    *(_unnamed(family=family) for family in (*_PLAIN, "array", "object", "map")),
    *(_unnamed(family="integer", bits=bits, unsigned=unsigned) for bits in _BITS for unsigned in _EITHER),
    *(_unnamed(family="float", bits=bits) for bits in (32, 64)),
    *(_unnamed(family=family, zoned=tz, nanoseconds=ns) for family in _CLOCKS for tz in _EITHER for ns in _EITHER),
    _unnamed(family="label", subtype="uuid"),
    *(_unnamed(family="other", subtype=word) for word in ("binary", "interval")),
    # NUMBER(38, 0) under the name of an integer, as in Snowflake. It is checked with 128 bits, and exported with 64.
    _unnamed(family="integer", subtype="wide_int", bits=128),
    # Only a contract has these: a timestamp that may or may not have a zone, and a column without a type.
    _unnamed(family="timestamp", subtype="timestamp"),
    _unnamed(family="other", subtype="any"),
)
TYPES = {type_.word: replace(type_, name=type_.word) for type_ in _TYPES}
"""Every type by its word."""


def decimal(precision: int, scale: int = 0) -> ColumnType:
    return replace(TYPES["decimal"], precision=precision, scale=scale)
