"""The conformance cases give the same statuses and values from a frame as from a table."""

from contextlib import ExitStack
from dataclasses import replace

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from contracts_dagster.checks.audit import audit
from contracts_dagster.engines.duckdb.data import open_data
from contracts_dagster.model import Table
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.readers import read
from contracts_dagster.sources.source import Source
from tests.engines.enrolment import opened
from tests.engines.test_conformance import CASES, audits_of, checks_of


def to_pandas(rows):
    """With NumPy's types. A struct keeps Arrow's: made into dicts, it would have no fields of its own to be missing."""
    return rows.to_pandas(
        integer_object_nulls=True,
        maps_as_pydicts="strict",
        types_mapper=lambda type_: pd.ArrowDtype(type_) if pa.types.is_struct(type_) else None,
    )


FRAMES = {"arrow": lambda rows: rows, "pandas": to_pandas, "polars": pl.from_arrow}


@pytest.fixture(scope="module")
def database():
    with opened("duckdb") as connection_and_load:
        yield connection_and_load


def checks_of_frames(case, make):
    given = {}

    def load(name, rows):
        given[name] = rows
        return table_named(name)

    audits = list(audits_of(case, load))
    contract = audits[0][0][0]
    declared = {table.name: table for table in contract.tables}
    with ExitStack() as stack:
        connection, sources, checks = stack.enter_context(open_data(contract, [])), {}, []
        for name, rows in given.items():
            table = declared.get("t" if name == "staged" else name) or Table(name=name, physical_name=name)
            sources[name] = stack.enter_context(read(connection.client, make(rows), table, name))
        for (_, table, source), options in audits:
            if (part := options["partition"]) and part.published:
                options["partition"] = replace(part, published=sources[table.name])
            options["locate"] = lambda other, _: sources.get(other.name) or Source(relation=table_named(other.name))
            checks += audit(connection, contract, table, sources[source.relation.name], **options).checks
        return checks


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_case(database, case):
    def results(checks):
        return {(check.clause.object, check.name): (check.status, check.value) for check in checks}

    expected = results(checks_of(case, *database))
    found = {library: results(checks_of_frames(case, make)) for library, make in FRAMES.items()}
    assert found == dict.fromkeys(FRAMES, expected)
