"""The conformance cases give the same checks from Parquet in object storage as from a DuckDB table."""

import io
from contextlib import ExitStack
from itertools import count

import pyarrow.parquet as pq
import pytest

from contracts_dagster.model import Table
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.readers import read
from tests.engines.enrolment import opened
from tests.engines.test_conformance import CASES, assert_conforms
from tests.object_stores import azure_variables, new_container, new_s3_bucket, s3_variables, set_cloud_variables

_serial = count()


@pytest.fixture(scope="module")
def stored(request):
    new, variables = {"s3": (new_s3_bucket, s3_variables), "azure": (new_container, azure_variables)}[request.param]
    endpoint = request.getfixturevalue(f"{request.param}_endpoint")
    with pytest.MonkeyPatch.context() as monkeypatch, opened("duckdb") as (connection, _):
        set_cloud_variables(monkeypatch, **variables(endpoint))
        yield new(endpoint), connection


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "stored",
    [
        pytest.param("s3", marks=pytest.mark.needs("weed")),
        pytest.param("azure", marks=pytest.mark.needs("azurite-blob")),
    ],
    indirect=True,
)
def test_case(stored, case):
    bucket, connection = stored
    with ExitStack() as stack:

        def load(name, rows):
            pq.write_table(rows, sink := io.BytesIO())
            url = bucket.put(f"{next(_serial)}.parquet", sink.getvalue())
            stack.enter_context(read(connection.client, url, Table(name=name, physical_name=name), name))
            return table_named(name)

        assert assert_conforms(case, connection, load) == []
