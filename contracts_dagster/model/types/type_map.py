"""How a dialect or a format spells the types of the vocabulary."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from contracts_dagster.model.types.vocabulary import TYPES, ColumnType

_SPELLING = re.compile(r"([a-z][a-z0-9_ ]*)(?:[(\[] ?([0-9]{1,10}|max) ?(?:, ?([0-9]{1,4}) ?)?[)\]]([a-z ]*))?")


@dataclass(frozen=True, eq=False)
class TypeMap:
    """`TypeMap({"string": "TEXT", "int64": "INTEGER|int", "float64": "REAL", "decimal": "NUMERIC({p}, {s})"})`"""

    spellings: Mapping[str, str]
    """The types that it has, by their words in `vocabulary.TYPES`. The first name is written, and those after a `|` are
    only read."""
    max_precision: int = 38
    decimals_hold_nan: bool = False

    def __post_init__(self) -> None:
        if unknown := sorted(self.spellings.keys() - TYPES.keys()):
            raise ValueError(f"`{unknown[0]}` is not the word of a type. Use one of: {', '.join(TYPES)}")

    def has(self, type_: ColumnType) -> bool:
        """Whether it has this very type, with all that the type holds."""
        parts = filter(None, (type_.key, type_.item, *type_.fields.values()))
        fits = (type_.precision or 0) <= self.max_precision
        return type_.word in self.spellings and fits and all(map(self.has, parts))

    def spell(self, type_: ColumnType) -> str:
        """A type that it has. Of a nested type, only the outermost word."""
        spelling = self.spellings[type_.word].partition("|")[0]
        if type_.family == "decimal" and type_.precision is None:
            return spelling.partition("(")[0]
        return spelling.format(p=type_.precision, s=type_.scale or 0)

    def read(self, spelling: str) -> ColumnType:
        """A type that is not nested, such as `numeric(12,2)`. One that it does not list is of the family `other`."""
        name, size, scale = split_spelling(spelling)
        if name == "float" and size is not None:
            name = "float8" if size > 24 else "float4"
        type_ = replace(TYPES[self.words.get(name, "other")], name=spelling)
        if type_.family != "decimal":
            return type_
        type_ = replace(type_, holds_nan=self.decimals_hold_nan)
        return type_ if size is None else replace(type_, precision=size, scale=scale or 0)

    @cached_property
    def words(self) -> dict[str, str]:
        """Its own names in lower case, and the word of each."""
        # Of several types with one spelling, the first is meant. No column is stored as an undecided `timestamp`.
        own = ((word, names) for word, names in reversed([*self.spellings.items()]) if word != "timestamp")
        words = {split_spelling(name)[0]: word for word, names in own for name in names.format(p=1, s=0).split("|")}
        return {name: word for name, word in words.items() if name}


def split_spelling(spelling: str) -> tuple[str, int | None, int | None]:
    """`TIMESTAMP(3) WITH TIME ZONE` as `timestamp_with_time_zone`, 3 and None. A nested type has an empty name."""
    if not (match := _SPELLING.fullmatch(" ".join(spelling.lower().split()))):
        return "", None, None
    size, scale = (int(digits) if digits and digits != "max" else None for digits in match.group(2, 3))
    return "_".join(f"{match[1]} {match[4] or ''}".split()), size, scale


COMMON_TYPES = TypeMap(
    {
        "string": "VARCHAR|char|character|character varying|nvarchar|nchar|varchar2|nvarchar2|bpchar|text|string|str"
        "|ntext|clob|tinytext|mediumtext|longtext|citext|utf8",
        "uuid": "UUID|uniqueidentifier",
        "binary": "BLOB|bytea|binary|varbinary|bytes",
        "json": "JSON|jsonb|variant",
        "boolean": "BOOLEAN|bool",
        "int8": "TINYINT|int1",
        "int16": "SMALLINT|int2|int16|short|smallserial",
        "int32": "INTEGER|int|int4|int32|serial|mediumint",
        "int64": "BIGINT|int8|int64|long|bigserial",
        "int128": "HUGEINT|int128",
        "uint8": "UTINYINT|uint8|tinyint unsigned",
        "uint16": "USMALLINT|uint16|smallint unsigned",
        "uint32": "UINTEGER|uint32|int unsigned|integer unsigned",
        "uint64": "UBIGINT|uint64|bigint unsigned",
        "uint128": "UHUGEINT|uint128",
        "float32": "REAL|float|float4|float32",
        "float64": "DOUBLE|double precision|float8|float64",
        "decimal": "DECIMAL({p},{s})|numeric|number|dec|bignumeric",
        "date": "DATE",
        "time": "TIME|time without time zone",
        "timetz": "TIMETZ|time with time zone",
        "timestamp_ntz": "TIMESTAMP|timestamp without time zone|timestamp_ntz|timestamp_s|timestamp_ms|timestamp_us"
        "|datetime|datetime2",
        "timestamp_ns": "TIMESTAMP_NS",
        "timestamptz": "TIMESTAMPTZ|timestamp with time zone|timestamp_tz|timestamp_ltz|datetimeoffset",
        "timestamptz_ns": "TIMESTAMPTZ_NS",
        "interval": "INTERVAL",
        "array": "ARRAY|list",
        "object": "STRUCT|object|record|row",
        "map": "MAP",
    }
)
"""What a `physicalType` means in a contract without a server, and how an import writes one."""
