"""No credential of an Iceberg catalog reaches a message or a traceback. No test here opens a socket."""

import traceback

import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO

from contracts_dagster import ContractError, check
from contracts_dagster.sources.lake_errors import cause_of
from tests.contract_files import contract
from tests.engines.loads.tables import ID
from tests.engines.test_publishing import rows

SECRET = "S3CRETpw"


@pytest.mark.parametrize("password", [SECRET, f"a/b@{SECRET}", f"two words?{SECRET}"])
def test_a_catalog_that_cannot_be_opened(password, monkeypatch, cli):
    settings = {"uri": f"postgres://me:{password}@127.0.0.1:1/db"}
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", settings["uri"])
    # PyIceberg reads its configuration once, on import.
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"lake": settings}})
    server = {"server": "lake", "type": "iceberg", "catalog": "lake", "catalogUrl": "http://127.0.0.1:1"}
    with pytest.raises(ContractError, match=r"from the uri: postgres://127\.0\.0\.1:1/db") as raised:
        check(contract(properties=[ID], top={"servers": [server]}))
    imported = cli("import", "iceberg", "shop.t", "--catalog", "lake")
    assert imported.code and "postgres://127.0.0.1:1/db" in repr(imported)
    assert SECRET not in "".join(traceback.format_exception(raised.value)) + repr(imported)


@pytest.mark.parametrize(
    ("owner", "method", "qty"),
    [
        (SqlCatalog, "load_table", 1.5),
        (SqlCatalog, "commit_table", 1.5),
        (SqlCatalog, "list_tables", -1.5),
        (ArrowScan, "_record_batches_from_scan_tasks_and_deletes", 1.5),
        (PyArrowFileIO, "new_output", 1.5),
    ],
)
def test_a_step_of_a_load_that_fails(iceberg, monkeypatch, owner, method, qty):
    def failing(*arguments, **options):
        raise RuntimeError(f"{SECRET} is wrong")

    iceberg.append(rows((1, "mon", 1.5), (3, "mon", 1.5)))
    iceberg.catalog.properties["credential"] = f"client:{SECRET}"
    monkeypatch.setattr(owner, method, failing)
    result = iceberg.load(rows((2, "mon", qty)), mode="append")
    said = repr(result) + "".join(traceback.format_exception(result.error))
    assert "*** is wrong" in said and SECRET not in said


@pytest.mark.parametrize(
    ("settings", "words", "left"),
    [
        ({"uri": "postgresql://me:p%40ss@db/x"}, "p@ss was refused", "*** was refused"),
        ({"uri": "postgresql://me:p@word@db/x"}, 'no host "word@db"', 'no host "***@db"'),
        ({"uri": "postgresql://db/x?user=me&password=hunter2"}, "me: hunter2", "me: ***"),
        ({"auth": {"type": "basic", "basic": {"password": "pw"}}}, "basic pw in pwd", "basic *** in pwd"),
        ({"token": "abc-123\n"}, "bad header 'Bearer abc-123\\n'", "bad header 'Bearer ***'"),
        ({"header.X-Api": "open-sesame", "warehouse": "main"}, "open-sesame for main", "*** for main"),
        ({}, "GET https://me:pw@host/a@b?sig=x failed", "GET https://host/a@b failed"),
        ({}, "no abfss://box@host:1/t", "no abfss://box@host:1/t"),
    ],
)
def test_what_is_hidden(settings, words, left):
    assert cause_of(ValueError(words), settings) == left
