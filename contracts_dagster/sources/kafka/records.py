"""A message as the text of a JSON object, in which each value keeps its own type and every digit."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from datetime import date, time
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

from contracts_dagster.model import Column, Table
from contracts_dagster.sources.conversions.json_values import LONG_NUMBER
from contracts_dagster.sources.kafka.names import Respell, respelled_json, respeller

Record = tuple[str, Collection[str]]
"""The text, and the object's keys."""
_Fit = Callable[[Any], Any]
_DIGITS = json.loads(f'{LONG_NUMBER}"}}').popitem()[0]
_NUL_IN_KEY = re.compile(r'(?<!\\)(?:\\\\)*\\u0000(?:[^"\\]|\\.)*"\s*:')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Undecodable(Exception):
    """Its words say what is wrong with one message, and quote none of it."""


def from_json(value: bytes, encoding: str, respell: Respell) -> Record:
    try:
        record = _DECODER.decode(text := value.decode(encoding).removeprefix("\ufeff").strip(" \t\r\n"))
        if _SURROGATE.search(text):
            json.dumps(record, ensure_ascii=False).encode()
        if respell(record):
            text = respelled_json(text, respell)
    except UnicodeError:
        raise Undecodable(f"it is not valid {encoding.upper()}") from None
    except (ValueError, RecursionError):
        raise Undecodable("it is not valid JSON") from None
    return _checked(text, record)


def json_writer(table: Table, *, numbers_as_text: bool = False) -> Callable[[Any], Record]:
    """For what a format with types of its own has decoded. Protobuf has only text for a decimal."""
    fit, respell = _fields(table.columns, numbers_as_text), respeller(table.columns)
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain, check_circular=False).encode

    def write(record: Any) -> Record:
        respell(record)
        return _checked(encode(fit(record)), record)

    return write


def _checked(text: str, record: object) -> Record:
    if not isinstance(record, dict):
        raise Undecodable("it is a single value or a list, and not an object with fields")
    if "\\u0000" in text and _NUL_IN_KEY.search(text):
        raise Undecodable("a field's name holds the character NUL")
    return text, record.keys()


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise Undecodable("it has a key twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_once_each, parse_int=len, parse_float=len)
"""DuckDB reads the numbers, so here they need no value."""


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return {_DIGITS: f"{value:f}" if abs(value.adjusted()) < 100 else str(value)}
    if isinstance(value, date | time):
        return value.isoformat()
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _fields(columns: Sequence[Column], numbers_as_text: bool) -> _Fit:
    fits = {column.physical_name: own for column in columns if (own := _fit(column, numbers_as_text))}

    def fit(value: Any) -> Any:
        for name, own in fits.items() if isinstance(value, dict) else ():
            if (item := value.get(name)) is not None:
                value[name] = own(item)
        return value

    return fit


def _fit(column: Column, numbers_as_text: bool) -> _Fit | None:
    """JSON has one type for text, times and bytes, so one of the wrong kind is wrapped in an object."""
    logical = column.type.logical
    if column.properties:
        return _fields(column.properties, numbers_as_text)
    if (inner := column.items or column.map_value) and (own := _fit(inner, numbers_as_text)):
        if column.items:
            return lambda value: [own(item) for item in value] if isinstance(value, list) else value
        return lambda value: {key: own(item) for key, item in value.items()} if isinstance(value, dict) else value
    if logical in ("integer", "number"):
        return _number if numbers_as_text else None
    if logical not in ("string", "date", "time", "timestamp"):
        return None
    wrong = (bytes, UUID) if logical != "string" else (date, time) if column.type.opaque else (date, time, bytes)
    return lambda value: {type(value).__name__: value} if isinstance(value, wrong) else value


def _number(value: Any) -> Any:
    try:
        return Decimal(value) if isinstance(value, str) and Decimal(value).is_finite() else value
    except InvalidOperation:
        return value
