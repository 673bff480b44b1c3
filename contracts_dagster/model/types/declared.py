"""From a property's `logicalType`, `physicalType` and options to the one type that they promise."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from contracts_dagster.model.schema import DeclaredType, Logical

_SPELLINGS = [
    (
        DeclaredType(logical="string"),
        "varchar char character character_varying nvarchar nchar varchar2 nvarchar2 bpchar",
    ),
    (DeclaredType(logical="string"), "bpchar text string str ntext clob tinytext mediumtext longtext citext utf8"),
    (DeclaredType(logical="integer", integer_bits=8), "tinyint int1"),
    (DeclaredType(logical="integer", integer_bits=16), "smallint int2 int16 short smallserial"),
    (DeclaredType(logical="integer", integer_bits=32), "int integer int4 int32 serial mediumint"),
    (DeclaredType(logical="integer", integer_bits=64), "bigint int8 int64 long bigserial"),
    (DeclaredType(logical="integer", integer_bits=128), "hugeint int128"),
    (DeclaredType(logical="integer", integer_bits=8, unsigned=True), "utinyint uint8 tinyint_unsigned"),
    (DeclaredType(logical="integer", integer_bits=16, unsigned=True), "usmallint uint16 smallint_unsigned"),
    (DeclaredType(logical="integer", integer_bits=32, unsigned=True), "uinteger uint32 int_unsigned integer_unsigned"),
    (DeclaredType(logical="integer", integer_bits=64, unsigned=True), "ubigint uint64 bigint_unsigned"),
    (DeclaredType(logical="integer", integer_bits=128, unsigned=True), "uhugeint uint128"),
    (DeclaredType(logical="number"), "decimal numeric number dec bignumeric"),
    (DeclaredType(logical="number", float_bits=32), "real float4 float32 float"),
    (DeclaredType(logical="number", float_bits=64), "double double_precision float8 float64"),
    (DeclaredType(logical="boolean"), "boolean bool"),
    (DeclaredType(logical="date"), "date"),
    (DeclaredType(logical="time"), "time time_without_time_zone timetz time_with_time_zone"),
    (DeclaredType(logical="timestamp"), "timestamp datetime datetime2 timestamp_without_time_zone timestamp_ntz"),
    (DeclaredType(logical="timestamp"), "timestamp_s timestamp_ms timestamp_us timestamp_ns"),
    (DeclaredType(logical="timestamp", zoned=True), "timestamptz timestamp_with_time_zone timestamp_tz timestamp_ltz"),
    (DeclaredType(logical="timestamp", zoned=True), "timestamptz_ns datetimeoffset"),
    (DeclaredType(logical="array"), "array list"),
    (DeclaredType(logical="object"), "struct object record row"),
    (DeclaredType(logical="map"), "map"),
]
_KNOWN = {spelling: type_ for type_, spellings in _SPELLINGS for spelling in spellings.split()}
_PHYSICAL = re.compile(r"([a-z][a-z0-9_ ]*)(?:[(\[] ?([0-9]{1,10}|max) ?(?:, ?([0-9]{1,4}) ?)?[)\]]([a-z ]*))?")
_NUMERIC = ("integer", "number")


def data_type(logical: Logical | None, physical: str | None, options: Mapping[str, Any]) -> DeclaredType:
    """Where the two types disagree the logical one is enforced, and the physical one is kept as `opaque`."""
    stored = _physical_type(physical) if physical else DeclaredType()
    unquoted = re.sub("'[^']*'", "", str(options.get("format", "")))
    if logical == "date" and (stored.logical == "timestamp" or re.search("[HhkK]", unquoted)):
        # ODCS 3.0 has no logical type `timestamp`, so this is how its contracts declare one.
        logical = "timestamp"
    if logical and stored.logical not in (None, logical) and not (logical in _NUMERIC and stored.logical in _NUMERIC):
        stored = DeclaredType(opaque=re.sub(r"\s+", "", physical or "").lower())
    type_ = replace(stored, logical=logical or stored.logical, physical=physical)
    if not options:
        return type_
    written = options.get("format")
    if type_.logical in _NUMERIC and isinstance(written, str) and re.fullmatch("[iuf](8|16|32|64|128)", written):
        if written[0] == "f":
            return replace(type_, float_bits=int(written[1:]))
        bits = min(int(written[1:]), type_.integer_bits or 128)
        return replace(type_, integer_bits=bits, unsigned=written[0] == "u" or type_.unsigned)
    if type_.logical in ("date", "time", "timestamp"):
        zone = options.get("defaultTimezone", "UTC")
        zone = "UTC" if zone == "Etc/UTC" else zone
        return replace(type_, format=written, zoned=options.get("timezone", type_.zoned), default_timezone=zone)
    return replace(type_, dimensions=options.get("dimensions"))


@lru_cache(maxsize=1024)
def _physical_type(written: str) -> DeclaredType:
    text = " ".join(written.lower().split())
    opaque = DeclaredType(opaque=text.replace(" ", ""))
    if text.endswith("[]"):
        return replace(opaque, logical="array")
    match = _PHYSICAL.fullmatch(text)
    if not match:
        holder = _KNOWN.get(re.split("[<(]", text)[0].strip(), opaque).logical
        return replace(opaque, logical=holder if holder in ("array", "object", "map") else None)
    name, first, second = "_".join(f"{match[1]} {match[4] or ''}".split()), match[2], match[3]
    type_ = _KNOWN.get(name, opaque)
    if first in (None, "max"):
        return type_
    if type_.logical == "string":
        return replace(type_, length=int(first))
    if "[" in text:
        return replace(opaque, logical="array")
    if type_ == DeclaredType(logical="number"):
        return replace(type_, precision=int(first), scale=int(second or 0))
    return replace(type_, float_bits=64) if name == "float" and int(first) > 24 else type_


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
