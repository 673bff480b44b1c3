"""Ties the gate to the engine: what `diff` calls compatible, the checks agree with.

Under `forward`, data that passes the new contract passes the old one. Under `backward` it is the reverse.
"""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import permutations

import duckdb
import pyarrow as pa
import pytest

from contracts_dagster.checks.checking import check
from contracts_dagster.evolution.diff.contracts import diff
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.thresholds import OPERATORS
from tests.contract_files import contract

NOW = datetime(2030, 1, 1, tzinfo=UTC)
VALUES = {
    "number": (pa.decimal128(18, 3), [Decimal(n) for n in ("-1", "0", "0.5", "1", "1.25", "2", "3", "6", "200")]),
    "integer": (pa.int64(), [-1, 0, 1, 2, 3, 6, 200, 40_000]),
    "string": (pa.string(), ["", "a", "b", "ab", "abc", "x@example.com"]),
    "timestamp": (pa.timestamp("us", "UTC"), [NOW - timedelta(hours=hours) for hours in (0, 1, 2, 3)]),
}


def threshold(rng):
    operator = rng.choice(list(OPERATORS))
    limits = sorted(rng.sample([0, 0.5, 1, 2, 3, 50], 2))
    return {operator: limits if operator.endswith("Between") else limits[0]}


def some_rule(rng, logical):
    listed = rng.sample(["a", "b", "ab"] if logical == "string" else [0, 1, 2], rng.randint(1, 3))
    measures = [
        {"metric": "rowCount"},
        {"metric": rng.choice(["nullValues", "duplicateValues"]), "unit": rng.choice(["rows", "percent"])},
        {"type": "sql", "query": "SELECT count({property}) FROM {object}"},
    ]
    if logical != "timestamp":
        measures += [
            {"metric": "invalidValues", "arguments": {"validValues": listed}},
            {"metric": "missingValues", "arguments": {"missingValues": listed}},
        ]
    return rng.choice(measures) | threshold(rng) | {"id": "r", "severity": rng.choice(["error", "error", "warning"])}


def edits(rng, logical):
    """For each thing that a contract can say about its column, a random way to say it."""
    choices = {key: rng.choice([True, False]) for key in ("required", "unique", "primaryKey", "secondKey")}
    choices["rule"] = some_rule(rng, logical)
    if logical == "timestamp":
        return choices | {"latency": rng.randint(1, 3), "minimum": rng.choice(VALUES[logical][1]).isoformat()}
    if logical == "string":
        options = {"minLength": [0, 1, 2], "maxLength": [1, 2, 3], "pattern": ["^a", "b$"], "format": ["email"]}
        options |= {"physicalType": ["text", "varchar(1)", "varchar(2)"], "enum": [["a"], ["a", "b"], ["b", "ab"]]}
    else:
        options = {key: [0, 1, 2, 3] for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")}
        physical = ["tinyint", "utinyint", "smallint", "decimal(2,0)", "bigint"]
        physical += ["decimal(3,1)", "decimal(5,2)", "real", "double"] * (logical == "number")
        options |= {"multipleOf": [1, 2, 3, 6], "physicalType": physical, "enum": [[1], [1, 2], [2, 3]]}
    return choices | {key: rng.choice(values) for key, values in options.items()}


def built(logical, said):
    said = dict(said)
    column = {"name": "a", "logicalType": logical}
    column |= {key: said.pop(key) for key in ("required", "unique", "primaryKey", "physicalType") if key in said}
    column |= {"enum": [{"value": value} for value in said.pop("enum")]} if "enum" in said else {}
    column |= {"quality": [said.pop("rule")]} if "rule" in said else {}
    other = {"name": "b", "logicalType": "integer", "required": True, "primaryKey": said.pop("secondKey", False)}
    hours = said.pop("latency", None)
    top = {"slaProperties": [{"property": "latency", "value": hours, "unit": "h", "element": "t.a"}]} if hours else {}
    return contract(properties=[column | {"logicalTypeOptions": said}, other], top=top)


def family(rng, logical):
    """Contracts that differ in one or two things, so that many pairs of them are compatible."""
    keys = rng.sample(sorted(edits(rng, logical)), 2) + rng.choice([[], ["rule"], ["primaryKey", "secondKey"]])
    said, members = {}, []
    while len(members) < 5:
        key, fresh = rng.choice(keys), edits(rng, logical)
        if key == "rule" and key in said and rng.random() < 0.7:
            measure = {name: value for name, value in said[key].items() if name not in OPERATORS}
            fresh[key] = measure | threshold(rng)
        said = {name: value for name, value in (said | {key: fresh[key]}).items() if rng.random() < 0.9}
        try:
            members.append(built(logical, said))
        except ContractError:
            said = {}
    return members


def listing_family(rng, logical):
    """One rule with other lists of values, which `family` rarely comes to."""
    values = ["", "a", "b", "ab"] if logical == "string" else [0, 1, 2, 3]
    metric, argument = rng.choice([("invalidValues", "validValues"), ("missingValues", "missingValues")])
    rule = {"id": "r", "metric": metric, **rng.choice([{"mustBeLessThan": 1}, threshold(rng)])}
    lists = [values[:1], values[:2], values[1:3], values[:3], values]
    return [built(logical, {"rule": rule | {"arguments": {argument: listed}}}) for listed in lists]


def some_table(rng, logical):
    type_, values = VALUES[logical]
    pool = rng.sample([*values, None], 2)
    rows = rng.choice([0, 1, 1, 2, 2, 3, 4])
    columns = {
        "a": ([rng.choice(pool) for _ in range(rows)], type_),
        "b": ([rng.randint(0, 3) for _ in range(rows)], pa.int64()),
    }
    return pa.table({name: pa.array(*column) for name, column in columns.items()})


def trials(logical, seed, families):
    """Asserts the property for each pair of each family, and counts the times that it had something to say."""
    rng, seen = random.Random(f"{logical} {seed}"), Counter()
    with duckdb.connect(config={"threads": 1}) as connection:
        for number in range(families):
            members = (listing_family if number % 4 == 3 and logical != "timestamp" else family)(rng, logical)
            bumps = {
                (pair, mode): diff(*pair, mode).bump
                for pair in permutations(members, 2)
                for mode in ("forward", "backward")
            }
            for data in [some_table(rng, logical) for _ in range(6)]:
                connection.execute("CREATE OR REPLACE TABLE t AS FROM data")
                passes = {member: check(member, connection, now=NOW).status != "fail" for member in members}
                for ((old, new), mode), bump in bumps.items():
                    stricter, laxer = (new, old) if mode == "forward" else (old, new)
                    if bump != "major" and passes[stricter]:
                        assert passes[laxer], f"{mode}\n{old.document.text}\n{new.document.text}\n{data.to_pydict()}"
                        seen["compatible"] += bump == "minor"
                    seen["rightly refused"] += passes[stricter] and not passes[laxer]
    return seen


@pytest.mark.slow
@pytest.mark.parametrize("logical", VALUES)
def test_compatible_changes_keep_the_data_passing(logical):
    seen = trials(logical, seed=0, families=8)
    assert seen["compatible"] > 50
    assert seen["rightly refused"] > 20
