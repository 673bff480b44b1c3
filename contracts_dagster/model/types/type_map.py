"""How a dialect or a format spells the types of the vocabulary."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from contracts_dagster.model.types.vocabulary import TYPES, ColumnType

_SPELLING = re.compile(r"([a-z][a-z0-9_ ]*)(?:[(\[] ?([0-9]{1,10}|max) ?(?:, ?([0-9]{1,4}) ?)?[)\]]([a-z ]*))?")


@dataclass(frozen=True, eq=False)
class TypeMap:
    """`TypeMap({"string": "TEXT", "int64": "INTEGER", "float64": "REAL", "decimal": "NUMERIC({p}, {s})"})`"""

    spellings: Mapping[str, str] = field(default_factory=dict)
    """The types that it has, by their words in `vocabulary.TYPES`, and how each is written."""
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """Further names that it reads as a word, with spaces between them. The rest mean what they do in COMMON_TYPES."""
    max_precision: int = 38
    decimals_hold_nan: bool = False

    def __post_init__(self) -> None:
        if unknown := sorted({*self.spellings, *self.synonyms} - TYPES.keys()):
            raise ValueError(f"`{unknown[0]}` is not the word of a type. Use one of: {', '.join(TYPES)}")

    def has(self, type_: ColumnType) -> bool:
        """Whether it has this very type, with all that the type holds."""
        parts = filter(None, (type_.key, type_.item, *type_.fields.values()))
        fits = (type_.precision or 0) <= self.max_precision
        return type_.word in self.spellings and fits and all(map(self.has, parts))

    def spell(self, type_: ColumnType) -> str:
        """A type that it has. Of a nested type, only the outermost word."""
        spelling = self.spellings[type_.word]
        if type_.family == "decimal" and type_.precision is None:
            return spelling.partition("(")[0]
        return spelling.format(p=type_.precision, s=type_.scale or 0)

    def read(self, spelling: str) -> ColumnType:
        """A type that is not nested, such as `numeric(12,2)`. One that it does not know is of the family `other`."""
        name, size, scale = split_spelling(spelling)
        if name == "float" and size is not None:
            name = "float8" if size > 24 else "float4"
        type_ = replace(TYPES[self.words.get(name) or COMMON_TYPES.words.get(name, "other")], name=spelling)
        if type_.family != "decimal":
            return type_
        type_ = replace(type_, holds_nan=self.decimals_hold_nan)
        return type_ if size is None else replace(type_, precision=size, scale=scale or 0)

    @cached_property
    def words(self) -> dict[str, str]:
        """Its own names in lower case, and the word of each."""
        # Of several types with one spelling, the first is meant. No column is stored as an undecided `timestamp`.
        own = ((word, spelling) for word, spelling in reversed([*self.spellings.items()]) if word != "timestamp")
        words = {split_spelling(spelling.format(p=1, s=0))[0]: word for word, spelling in own}
        words |= {name: word for word, names in self.synonyms.items() for name in names.split()}
        return {name: word for name, word in words.items() if name}


def split_spelling(spelling: str) -> tuple[str, int | None, int | None]:
    """`TIMESTAMP(3) WITH TIME ZONE` as `timestamp_with_time_zone`, 3 and None. A nested type has an empty name."""
    if not (match := _SPELLING.fullmatch(" ".join(spelling.lower().split()))):
        return "", None, None
    size, scale = (int(digits) if digits and digits != "max" else None for digits in match.group(2, 3))
    return "_".join(f"{match[1]} {match[4] or ''}".split()), size, scale


COMMON_TYPES = TypeMap(
    {
        "string": "VARCHAR",
        "uuid": "UUID",
        "binary": "BLOB",
        "json": "JSON",
        "boolean": "BOOLEAN",
        "int8": "TINYINT",
        "int16": "SMALLINT",
        "int32": "INTEGER",
        "int64": "BIGINT",
        "int128": "HUGEINT",
        "uint8": "UTINYINT",
        "uint16": "USMALLINT",
        "uint32": "UINTEGER",
        "uint64": "UBIGINT",
        "uint128": "UHUGEINT",
        "float32": "REAL",
        "float64": "DOUBLE",
        "decimal": "DECIMAL({p},{s})",
        "date": "DATE",
        "time": "TIME",
        "timetz": "TIMETZ",
        "timestamp_ntz": "TIMESTAMP",
        "timestamp_ns": "TIMESTAMP_NS",
        "timestamptz": "TIMESTAMPTZ",
        "interval": "INTERVAL",
        "array": "ARRAY",
        "object": "STRUCT",
        "map": "MAP",
    },
    synonyms={
        "string": "char character character_varying nvarchar nchar varchar2 nvarchar2 bpchar text string str ntext "
        "clob tinytext mediumtext longtext citext utf8",
        "label": "enum",
        "uuid": "uniqueidentifier",
        "binary": "bytea binary varbinary bytes",
        "json": "jsonb variant",
        "boolean": "bool",
        "int8": "int1",
        "int16": "int2 int16 short smallserial",
        "int32": "int int4 int32 serial mediumint",
        "int64": "int8 int64 long bigserial",
        "int128": "int128",
        "uint8": "uint8 tinyint_unsigned",
        "uint16": "uint16 smallint_unsigned",
        "uint32": "uint32 int_unsigned integer_unsigned",
        "uint64": "uint64 bigint_unsigned",
        "uint128": "uint128",
        "float32": "float4 float32 float",
        "float64": "double_precision float8 float64",
        "decimal": "numeric number dec bignumeric",
        "time": "time_without_time_zone",
        "timetz": "time_with_time_zone",
        "timestamp_ntz": "datetime datetime2 timestamp_without_time_zone timestamp_ntz timestamp_s timestamp_ms "
        "timestamp_us",
        "timestamptz": "timestamp_with_time_zone timestamp_tz timestamp_ltz datetimeoffset",
        "timestamptz_ns": "timestamptz_ns",
        "array": "list",
        "object": "object record row",
    },
)
"""What a `physicalType` means in a contract without a server, and how an import writes one."""
