"""The type that a property promises by its `logicalType`, its `physicalType` and their options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, get_args

from contracts_dagster.model.types.type_map import COMMON_TYPES, TypeMap, split_spelling
from contracts_dagster.model.types.vocabulary import NESTED, TYPES, ColumnType, Family, decimal
from contracts_dagster.model.types.widening import common_type, holds_numbers

Logical = Literal[
    "string", "integer", "number", "boolean", "date", "timestamp", "time", "object", "array", "map", "vector"
]
LOGICAL_TYPES: dict[str, Logical] = {name: name for name in get_args(Logical) if name in get_args(Family)}
LOGICAL_TYPES |= {"decimal": "number", "float": "number"}
"""By family. ODCS has no logical type for the others."""
_NUMBERS = ("integer", "number")


@dataclass(frozen=True, kw_only=True)
class DeclaredType:
    """A property's type, as the contract promises it. Two spellings of one type are equal."""

    logical: Logical | None = None
    """None promises only that the column is there. Without a `logicalType` it follows from a known `physicalType`."""
    physical: str | None = field(default=None, compare=False)
    """As written."""
    opaque: str | None = None
    """The `physicalType` in lower case, where the fields below cannot say what it is: `uuid`, `bytea`, a domain."""
    length: int | None = None
    """The most code points of a string, as in VARCHAR(n)."""
    numeric: frozenset[ColumnType] = frozenset()
    """The types that a number must fit, at most one of a family: its `physicalType`, and a `format` such as i32."""
    format: str | None = None
    """How a date, time or timestamp is spelled in text: a Java pattern such as `dd/MM/yyyy`."""
    zoned: bool | None = None
    """Whether a timestamp carries its zone; None where the contract does not say."""
    default_timezone: str = "UTC"
    """The IANA zone of values that carry none."""
    states_timezone: bool = field(default=False, compare=False)
    """Whether the contract gives `defaultTimezone`."""
    promises_zone: bool = field(default=False, compare=False)
    """Whether it says `timezone: true` itself. A `physicalType` means that only on its own server."""
    dimensions: int | None = None
    """The number of elements of a vector."""

    def limit(self, family: str) -> ColumnType | None:
        return next((type_ for type_ in self.numeric if type_.family == family), None)

    @property
    def precision(self) -> int | None:
        return type_.precision if (type_ := self.limit("decimal")) else None

    @property
    def scale(self) -> int | None:
        return type_.scale if (type_ := self.limit("decimal")) else None

    @property
    def integer_bits(self) -> int | None:
        """The width of its integer type. A `number` that is stored as INT has one too, and must be whole."""
        return type_.bits if (type_ := self.limit("integer")) else None

    @property
    def unsigned(self) -> bool:
        return any(type_.unsigned for type_ in self.numeric)

    @property
    def float_bits(self) -> int | None:
        return type_.bits if (type_ := self.limit("float")) else None

    @property
    def nanoseconds(self) -> bool:
        """Whether its `physicalType` has nanoseconds. No check demands them, but an export keeps them where it can."""
        return (self.physical or "").strip().lower() in ("timestamp_ns", "timestamp(9)")

    @property
    def storage(self) -> ColumnType:
        """The type to store it as, without what it holds. Equal types have the same, however they are spelled."""
        match self.logical:
            case None | "string":
                known = COMMON_TYPES.words.get((self.opaque or "").partition("(")[0], "")
                return TYPES[known if known in ("uuid", "binary", "json") else self.logical or "any"]
            case "integer" | "number" if exact := self.limit("decimal") or self.limit("integer"):
                return TYPES["int64"] if exact.word == "wide_int" else exact
            case "integer":
                return TYPES["int64"]
            case "number":
                return TYPES["float32" if (self.float_bits or 64) <= 32 else "float64"]
            case "timestamp":
                return TYPES[{None: "timestamp", True: "timestamptz", False: "timestamp_ntz"}[self.zoned]]
        return TYPES["array" if self.logical == "vector" else self.logical]

    def holds(self, other: "DeclaredType") -> bool:
        """Whether every value of the other type is one of this type. False where that cannot be shown."""
        if self.logical is None and self.opaque is None:
            return True
        if other.logical != self.logical and (other.logical, self.logical) != _NUMBERS:
            return False
        # Two physical types are both claims. Only a type that names none leaves the storage open.
        if other.physical and self.physical and (other.opaque, bool(other.zoned)) != (self.opaque, bool(self.zoned)):
            return False
        details = ("opaque", "format", "zoned", "default_timezone", "dimensions")
        if any(getattr(self, name) not in (None, getattr(other, name)) for name in details):
            return False
        if self.logical in _NUMBERS:
            return holds_numbers(self._number_types(), other._number_types())
        return self.length is None or (other.length is not None and other.length <= self.length)

    def _number_types(self) -> list[ColumnType]:
        return [*self.numeric, *[ColumnType(family="integer", name="integer")] * (self.logical == "integer")]


def declared_type(
    logical: Logical | None, physical: str | None, options: Mapping[str, Any], servers: Sequence[TypeMap] = ()
) -> DeclaredType:
    """Where the two types disagree the logical one is enforced, and the physical one is kept as `opaque`."""
    stored = _physical_type(physical, *servers) if physical else DeclaredType()
    unquoted = re.sub("'[^']*'", "", str(options.get("format", "")))
    if logical == "date" and (stored.logical == "timestamp" or re.search("[HhkK]", unquoted)):
        # ODCS 3.0 has no logical type `timestamp`, so this is how its contracts declare one.
        logical = "timestamp"
    if logical and stored.logical not in (None, logical) and not (logical in _NUMBERS and stored.logical in _NUMBERS):
        stored = DeclaredType(opaque=re.sub(r"\s+", "", physical or "").lower())
    type_ = replace(stored, logical=logical or stored.logical, physical=physical)
    if not options:
        return type_
    written = options.get("format")
    if type_.logical in _NUMBERS and isinstance(written, str) and re.fullmatch("[iuf](8|16|32|64|128)", written):
        if written[0] == "f":
            limit = replace(TYPES["float64"], name=f"float{written[1:]}", bits=int(written[1:]))
        else:
            bits = min(int(written[1:]), type_.integer_bits or 128)
            limit = TYPES[f"{'u' * (written[0] == 'u' or type_.unsigned)}int{bits}"]
        others = (each for each in type_.numeric if each.family != limit.family)
        return replace(type_, numeric=frozenset([*others, limit]))
    if type_.logical in ("date", "time", "timestamp"):
        zone = options.get("defaultTimezone", "UTC")
        zone = "UTC" if zone == "Etc/UTC" else zone
        type_ = replace(
            type_, states_timezone="defaultTimezone" in options, promises_zone=options.get("timezone") is True
        )
        return replace(type_, format=written, zoned=options.get("timezone", type_.zoned), default_timezone=zone)
    return replace(type_, dimensions=options.get("dimensions"))


@lru_cache(maxsize=1024)
def _physical_type(written: str, *servers: TypeMap) -> DeclaredType:
    text = " ".join(written.lower().split())
    opaque = DeclaredType(opaque=text.replace(" ", ""))
    if text.endswith("[]"):
        return replace(opaque, logical="array")
    name, size, _ = split_spelling(text)
    if not name:
        outer = COMMON_TYPES.read(re.split("[<(]", text)[0]).family
        return replace(opaque, logical=LOGICAL_TYPES[outer] if outer in NESTED else None)
    type_ = _on_servers(text, servers)
    logical = LOGICAL_TYPES.get(type_.family)
    if size is not None and logical == "string":
        return DeclaredType(logical=logical, length=size)
    if size is not None and "[" in text:
        return replace(opaque, logical="array")
    if type_.precision is not None:
        return DeclaredType(logical=logical, numeric=frozenset([decimal(type_.precision, type_.scale or 0)]))
    if type_.bits:
        return DeclaredType(logical=logical, numeric=frozenset([TYPES[type_.word]]))
    # A timestamp without a zone is left undecided: many write TIMESTAMP for either.
    return DeclaredType(logical=logical, zoned=(logical == "timestamp" and type_.zoned) or None) if logical else opaque


def _on_servers(spelling: str, servers: Sequence[TypeMap]) -> ColumnType:
    """Servers decide a number's width and a timestamp's zone. Where they differ, what is good on any of them passes.

    They never change the family, nor give digits to a bare NUMERIC, which is how their catalogs name every decimal.
    """
    usual = COMMON_TYPES.read(spelling)
    if not servers or usual.family not in ("integer", "float", "timestamp"):
        return usual
    meanings = (server.read(spelling) for server in servers)
    return common_type([meaning if meaning.family == usual.family else usual for meaning in meanings]) or usual


def type_words(type_: DeclaredType) -> str:
    """With its article, such as "an integer (32 bits)"."""
    name = type_.logical or "value"
    details = [
        f"at most {type_.length} characters" if type_.length is not None else "",
        f"DECIMAL({type_.precision},{type_.scale})" if type_.precision is not None else "",
        f"{type_.integer_bits} bits{', unsigned' if type_.unsigned else ''}" if type_.integer_bits else "",
        f"written as {type_.format}" if type_.format else "",
        f"{type_.dimensions} dimensions" if type_.dimensions else "",
    ]
    detail = ", ".join(filter(None, details))
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}{f' ({detail})' if detail else ''}"
