"""Which tables a name means, in a contract's server and in a load's SELECT."""

from dataclasses import replace

import pytest

from contracts_dagster import check
from contracts_dagster.model.trees import table_named
from tests.contract_files import contract
from tests.engines.loads.tables import ID
from tests.engines.test_publishing import rows
from tests.lakes import Lake, on_delta


def put(catalog, path, id_):
    data = rows((id_, "mon", 1.5))
    catalog.create_namespace_if_not_exists(path.rpartition(".")[0])
    catalog.create_table(path, data.schema).append(data)


def checked(catalog, namespace, query):
    server = {"server": "lake", "type": "iceberg", "catalog": "lake", "catalogUrl": catalog.properties["uri"]}
    rule = {"type": "sql", "query": query, "mustBe": 0}
    report = check(contract(properties=[ID], quality=[rule], top={"servers": [server | {"namespace": namespace}]}))
    return report.rows, [it.message if it.status == "error" else it.value for it in report.checks if it.kind == "sql"]


@pytest.mark.parametrize("namespace", ["temp", "System", "memory", "information_schema", "main", "a.b"])
def test_a_namespace_may_have_a_name_that_duckdb_uses(iceberg, namespace):
    put(iceberg.catalog, "default.t", 9)
    put(iceberg.catalog, f"{namespace}.t", 1)
    iceberg.table = table_named("t", namespace)
    result = iceberg.load(f'SELECT t.id + 1 AS id, day, qty FROM "{namespace}".t', mode="append")
    assert (result.error, iceberg.rows("id")) == (None, [(1,), (2,)])
    assert checked(iceberg.catalog, namespace, "SELECT sum(id) FROM {object}") == ({"t": 2}, [3])


@pytest.mark.slow
def test_a_bare_name_is_in_the_tables_own_namespace(iceberg):
    for path, id_ in {"shop.raw": 1, "default.raw": 9, "default.other": 8}.items():
        put(iceberg.catalog, path, id_)
    iceberg.table = table_named("t", "shop")
    assert iceberg.load('FROM raw UNION ALL FROM "default".raw').published and iceberg.rows("id") == [(1,), (9,)]
    assert iceberg.load("WITH raw AS (FROM raw) FROM raw UNION FROM t").published
    assert iceberg.load("WITH raw AS (FROM t WHERE id = 9) FROM raw").published and iceberg.rows("id") == [(9,)]
    assert "the Iceberg table shop.other does not exist. A SELECT names" in str(iceberg.load("FROM other").error)
    assert checked(iceberg.catalog, "shop", "SELECT sum(id) FROM raw")[1] == [1]


@pytest.mark.parametrize("name", ["raw", "shop.raw", "lake.shop.raw"])
def test_a_select_of_an_unknown_table_is_told_what_it_can_name(lake, name):
    said = str(lake.load(f"SELECT * FROM {name}").error)
    assert f"the load's SELECT reads {name}, but " in said and "A SELECT" in said and "Did you mean" not in said


def test_a_select_still_reads_a_file_and_keeps_its_own_errors(delta, tmp_path):
    (path := tmp_path / "in.csv").write_text("id,day,qty\n1,mon,1.5\n")
    alone = Lake("delta", replace(delta.target, contract=(one := on_delta(tmp_path / "t", ID)), server=one.servers[0]))
    assert "the server has no Delta table raw. A SELECT can name its own" in str(alone.load("FROM raw").error)
    assert alone.load(f"FROM '{path}'").published
    assert "typo" in str(alone.load(f"SELECT typo FROM '{path}'").error)
