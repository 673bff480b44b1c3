"""Whatever a parser is given, it answers with a value or with its own kind of error.

The runs are seeded and short. For a long one: FUZZ_FACTOR=100 FUZZ_SEED=1 pytest tests/sources/test_fuzzing.py
"""

import copy
import json
import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
import regress

from contracts_dagster import check
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.model.dialects import Op
from contracts_dagster.model.document import parse_document
from contracts_dagster.model.durations import duration_words, parse_duration, parse_moment
from contracts_dagster.model.lint import lint
from contracts_dagster.model.patterns.string_formats import pattern_fault
from contracts_dagster.model.patterns.translation import respell
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.registry import read_registry
from contracts_dagster.model.trees import column
from contracts_dagster.model.types.date_formats import compile_format
from contracts_dagster.model.versions import Pin, Version
from tests.contract_files import contract
from tests.sources.reads import DATABASE, read_all, write

FACTOR, SEED = int(os.environ.get("FUZZ_FACTOR", "1")), os.environ.get("FUZZ_SEED", "0")
EXAMPLE = {path.name: path.read_bytes() for path in sorted((Path(__file__).parents[2] / "contracts").glob("*.yaml"))}
ODD = ["", " ", "\n", "\t", "\0", "é", "٣", "²", "😀", "\\", "'", '"', "%", "-", ".", "0", "1", "9" * 30, "9" * 5_000]


def runs(number):
    """Each run has a seed of its own, so that a failure can be had again."""
    return (random.Random(f"{SEED} {run}") for run in range(number * FACTOR))


def phrase(r, words, longest=8):
    return "".join(r.choice(words if r.random() < 0.9 else ODD) for _ in range(r.randint(1, longest)))


def damaged(r, content, pieces):
    for _ in range(r.randint(1, 4)):
        at, other = r.randrange(len(content) + 1), r.randrange(len(content) + 1)
        insert = r.choice(
            [r.choice(pieces).encode(), r.choice(pieces).encode(), b"", r.randbytes(1), content[other:][:40]]
        )
        content = content[:at] + insert + content[at + r.choice([0, 0, 1, 5, 40]) :]
    return content


def test_durations_and_moments():
    words = ["P", "T", "30", "1.5", "1e9", "m", "h", "D", "M", "Y", "W", "S", " days", ",", "2030-01-01", "0001-01-01"]
    words += ["9999-12-31", "T23:59:59", "+23:59", "-23:59", "Z", "inf", "nan"]
    parsed = 0
    for r in runs(3_000):
        text = phrase(r, words, 4)
        with suppress(ValueError):
            parsed += bool(duration_words(parse_duration(text, r.choice([None, "m", "y", phrase(r, words, 2)]))))
        with suppress(ValueError):
            assert parse_moment(text).tzinfo
    assert parsed


def test_pins_and_versions():
    words = [
        "^",
        "~",
        "~=",
        ">=",
        "<",
        "=",
        "!=",
        "1",
        "2.3",
        "1.2.3",
        ".x",
        "*",
        ", ",
        "||",
        "-rc.1",
        "+b",
        "v",
        " - ",
    ]
    allowed = set()
    for r in runs(3_000):
        text = phrase(r, words, 5)
        with suppress(ValueError):
            version = Version.parse(text)
            assert version.bumped("major") > version
        with suppress(ValueError):
            allowed.add(Pin.parse(text).allows(Version.parse("1.2.3")))
    assert allowed == {True, False}


def test_a_date_format_that_compiles_runs(tmp_path):
    words = ["yyyy", "yy", "MM", "MMM", "d", "DDD", "HH", "h", "k", "mm", "ss", "SSS", "a", "XXX", "z", "VV", "EEE"]
    words += ["'T'", "''", "[", "]", "/", " ", ":", "(", "(?P<a>", "'(?P<year>'", "$", "Q"]
    usable = []
    for r in runs(1_500):
        with suppress(ValueError):
            spelling = compile_format(written := "yyyy" * (r.random() < 0.5) + phrase(r, words))
            assert list(re.compile(spelling.pattern).groupindex) == spelling.fields
            usable += [(r, written)] if "year" in spelling.fields else []
    for r, written in usable[: 15 * FACTOR]:
        cells = [re.sub("[A-Za-z]", lambda _, r=r: r.choice("00119"), written) for _ in range(5)]
        path = write(tmp_path / "a.json", json.dumps([{"x": cell} for cell in cells]))
        declared = {"logicalType": r.choice(["date", "time", "timestamp"]), "logicalTypeOptions": {"format": written}}
        found = read_all(path, {"x": declared})
        assert found.values["x"].count(None) == found.misfits.get("x", 0), written
    assert usable


def test_a_respelled_pattern_matches_what_ecma_does():
    words = [
        *"ab^$.|*+?()[]-",
        "[^",
        r"\d",
        r"\W",
        r"\s",
        r"\b",
        r"\B",
        "{2}",
        "{1,}",
        "{,",
        "(?:",
        "(?=",
        "(?<n>",
        r"\1",
    ]
    words += [r"\u00e9", r"\u{1F600}", r"\ud83d", r"\x", r"\p{L}", r"\cA", "a-z", "{1001}"]
    texts = ["", "a", "ab", "aab\n", "é", "1 a", "😀", "-", "{,"]
    compared = 0
    for r in runs(1_500):
        pattern = phrase(r, words, 6)
        if (
            pattern_fault(pattern)
            or (spelled := respell(pattern, DuckDB.dialect.regex)) is None
            or compared >= 200 * FACTOR
        ):
            continue
        try:
            ecma = regress.Regex(pattern, "u")
        except regress.RegressError:
            ecma = regress.Regex(pattern)
        test = DuckDB.dialect.build(Op.REGEX_MATCH, column("s"), spelled).sql("duckdb")
        found = DATABASE.execute(f"SELECT {test} FROM unnest(?) t(s)", [texts]).fetchall()
        assert [match for (match,) in found] == [ecma.find(text) is not None for text in texts], pattern
        compared += 1
    assert compared


def loads_or_says_why(files):
    problems = lint(read_registry(files))
    assert all(problem.cause and problem.fix for problem in problems)
    return not any(problem.level == "error" for problem in problems)


@pytest.mark.slow
def test_the_loader_on_damaged_files():
    pieces = [
        *ODD,
        *":-[]{},#|>&*!?",
        "&a ",
        "*a",
        "<<: ",
        "---\n",
        "!!binary ",
        "null",
        "1e999",
        "\ufeff",
        r'"\ud800"',
    ]
    outcomes = set()
    for r in runs(150):
        name = r.choice(list(EXAMPLE))
        outcomes.add(loads_or_says_why(EXAMPLE | {name: damaged(r, EXAMPLE[name], pieces)}))
    assert outcomes == {True, False}


def places(value):
    for key, child in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.slow
def test_the_loader_on_well_formed_nonsense():
    documents = {name: parse_document(content, name).data for name, content in EXAMPLE.items()}
    found = [(key, holder[key]) for document in documents.values() for holder, key in places(document)]
    keys = [key for key, _ in found if isinstance(key, str)]
    keys += ["items", "map", "enum", "format", "multipleOf", "minimum", "maxLength", "defaultTimezone", "physicalType"]
    keys += [
        "mustBeBetween",
        "arguments",
        "validValues",
        "pattern",
        "from",
        "to",
        "rule",
        "primaryKeyPosition",
        "signers",
    ]
    oddities = [
        *ODD,
        None,
        True,
        0,
        -1,
        1.5,
        1e308,
        10**40,
        [],
        {},
        [[]],
        [None],
        [{}],
        {"": None},
        [1, "a"],
        "a.b.c",
        "../",
    ]
    outcomes = set()
    for r in runs(250):
        document = copy.deepcopy(documents[name := r.choice(list(documents))])
        for _ in range(r.randint(1, 2)):
            holder, key = r.choice(list(places(document)))
            key = r.choice(keys) if isinstance(holder, dict) and r.random() < 0.3 else key
            holder[key] = copy.deepcopy(r.choice(oddities) if r.random() < 0.6 else r.choice(found)[1])
        outcomes.add(loads_or_says_why(EXAMPLE | {name: json.dumps(document).encode()}))
    assert outcomes == {True, False}


SAMPLES = {
    "a.csv": 'Title\n\ns;n;at;list\n"a\nb";1.234,5;25.03.2030 10:00;[1]\nb;2e3;26.03.2030 1:00 PM +02:00;"[2, 3]"\n',
    "b.csv": "s,n,at,list\r\na,1.5,2030-03-25T10:00:00Z,[]\r\nb,2,2030-03-25 10:00:00.123456789,\r\n",
    "a.json": '[{"s": "a", "n": 1.5, "at": "2030-03-25T10:00:00Z", "list": [1]},\n{"n": 123456789012345678.5}]',
    "a.jsonl": '{"s": "a\\u00e9", "n": 1e3, "list": [1, null]}\n{"S": null, "at": "3/25/30", "o": [{"a": 1}]}\n',
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_readers_on_damaged_files(tmp_path, name):
    kinds = {"s": "string", "n": "number", "at": "timestamp"}
    properties = [{"name": column, "logicalType": kind, "unique": True} for column, kind in kinds.items()]
    promised = contract(
        properties=[*properties, {"name": "list", "items": {"logicalType": "integer"}, "logicalType": "array"}]
    )
    pieces = [*ODD, *",;:[]{}\r/*e", '""', r"\ud800", r"\u0000", "null", "NaN", '"": 1,', '"*": 1,']
    for r in runs(8):
        content = damaged(r, SAMPLES[name].encode(), pieces)
        try:
            report = check(promised, write(tmp_path / name, content))
        except ContractError as error:
            assert "Reading it failed" not in str(error), content
        else:
            assert not [found.message for found in report.checks if found.status == "error"], content
