"""CSV and other files without types of their own. A type is guessed, and kept if every value can be read as it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from contracts_dagster.formats.importing.draft import Draft, ImportRequest, contract_id
from contracts_dagster.formats.importing.personal import words
from contracts_dagster.formats.importing.profile import ProfiledTable
from contracts_dagster.formats.importing.properties import Property
from contracts_dagster.formats.importing.sql_types import declared_sql
from contracts_dagster.model.problems import ContractError, refusal
from contracts_dagster.model.trees import Expr, column, count_where

_NULL_WORDS = ("na", "n/a", "null", "nan", "\\n")
_CLOCK = "[0-9]{1,2}:[0-9]{2}"
_DATE = (
    r"([0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2,4}|.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*[0-9]{2})"
)
_SHAPES = {
    "boolean": "^(true|false|yes|no|t|f|y|n)$",
    "integer": "^[-+]?[0-9]{1,18}$",
    "number": "^[-+]?[0-9.,' \u00a0\u202f]*[0-9](e[-+]?[0-9]+)?$",
    "date": "^[^:]*$",
    "timestamp": f"^{_DATE}",
    "time": f"^{_CLOCK}",
}
_CODE = r"^([-+]?0[0-9]+|\+[0-9 ]{8,}|[0-9]{19,})$"
"""Digits that arithmetic would spoil: a leading zero, a phone number, more than 64 bits."""
_CODE_NAMES = {"zip", "zipcode", "postcode", "postal", "plz", "phone", "telephone", "tel", "ssn", "isbn", "version"}


@dataclass(frozen=True)
class _Guess:
    entry: Property
    types: list[str]
    """Those yet to be tried, the likeliest first. The last is `string`."""


def read(request: ImportRequest) -> Draft:
    """A draft without columns. `type_columns` adds them once the file is read."""
    name = request.object_name()
    suffix = Path(request.source.removesuffix(".gz")).suffix[1:].lower()
    server = {"server": "local", "type": "local", "path": request.source, "format": suffix or "csv"}
    return Draft(contract_id(name), [{"name": name}], top={"servers": [server]}, data={name: request.source})


def type_columns(entry: Property, opened: Callable[[], AbstractContextManager[ProfiledTable]], draft: Draft) -> None:
    """Gives an object its properties. `opened` reads the data as the draft then describes it."""
    with opened() as rows:
        guesses = [
            _Guess({"name": name}, _candidate_types(name, rows))
            for name, type_ in rows.spellings.items()
            if type_ == "VARCHAR"
        ]
        texts = {guess.entry["name"]: guess.entry for guess in guesses}
        strings = [guess.entry["name"] for guess in guesses if guess.types == ["string"]]
        marked = rows.measure([count_where(_lowered(name).isin(*_NULL_WORDS)) for name in strings])
        if names := ", ".join(name for name, count in zip(strings, marked, strict=True) if count):
            fix = "If they mean NULL, list them in the custom property `nullMarkers`"
            draft.notes.append(f"{entry['name']}: words such as NA or NULL are read as text in {names}. {fix}")
        entry["properties"] = [
            texts.get(name) or {"name": name} | declared_sql(type_, "duckdb") for name, type_ in rows.spellings.items()
        ]
    if not entry["properties"]:
        raise refusal(str(draft.data[entry["name"]]), "It has no columns.", "Give a file with a header.")
    while guesses:
        for guess in guesses:
            guess.entry["logicalType"] = guess.types.pop(0)
        unproven = [guess for guess in guesses if guess.types]
        try:
            with opened() as rows:
                misfits = {
                    path: test for each in rows.source.conversions.values() for path, test in each.misfits.items()
                }
                counts = rows.measure([count_where(misfits[guess.entry["name"]]) for guess in unproven])
            guesses = [guess for guess, count in zip(unproven, counts, strict=True) if count]
        except ContractError as error:
            guesses = _after_ambiguity(error, unproven, entry["name"], draft)


def _after_ambiguity(error: ContractError, guesses: list[_Guess], table: str, draft: Draft) -> list[_Guess]:
    """A column that can be read in two ways stays text, and the others are tried again as they were."""
    unclear = False
    for guess in guesses:
        name, tried = guess.entry["name"], guess.entry["logicalType"]
        if problem := next((problem for problem in error.problems if f"`{name}`" in problem.cause), None):
            unclear = True
            draft.notes.append(f"{table}.{name}: left as a string. {problem.cause} To make it a {tried}: {problem.fix}")
        guess.types[:] = ["string"] if problem else [tried, *guess.types]
    if not unclear:
        raise error
    return guesses


def _lowered(name: str) -> Expr:
    return exp.Lower(this=exp.Trim(this=column(name)))


def _candidate_types(name: str, rows: ProfiledTable) -> list[str]:
    text = _lowered(name)
    distinct = rows.select(text.as_("text")).distinct().where(text.isin("", *_NULL_WORDS).not_()).subquery("texts")
    patterns = [_CODE, *_SHAPES.values()]
    tests = [exp.RegexpLike(this=exp.column("text"), expression=exp.Literal.string(pattern)) for pattern in patterns]
    total, codes, *counts = rows.connection.fetch(exp.select("count(*)", *map(count_where, tests)).from_(distinct))[0]
    types = [type_ for type_, count in zip(_SHAPES, counts, strict=True) if total and count == total]
    if not total or _CODE_NAMES.intersection(words(name)):
        return ["string"]
    if "timestamp" in types:
        return [*(type_ for type_ in types if type_ in ("date", "timestamp")), "string"]
    return [*(type_ for type_ in types if type_ != "date" and not (codes and type_ in ("integer", "number"))), "string"]
