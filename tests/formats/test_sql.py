import re
import sqlite3
from contextlib import closing, contextmanager

import duckdb
import psycopg
import pytest

from contracts_dagster import check, formats
from contracts_dagster.formats import export
from contracts_dagster.model.dialects import Dialect
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.types.type_map import TypeMap
from tests.contract_files import contract
from tests.formats.samples import NESTED, NESTED_ROW, ROW, VERDICTS, column, enum, everything, flat
from tests.postgres import postgres  # noqa: F401

ODD = 'x\'); DROP TABLE "t"; -- \\ %s'


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.needs("postgres"))])
def dialect(request):
    return request.param


@pytest.fixture
def database(dialect, request):
    """Creates a contract's tables, and gives a connection that forgets them."""

    @contextmanager
    def created(source):
        url = dialect == "postgres" and request.getfixturevalue("postgres").url
        with psycopg.connect(url, autocommit=True) if url else duckdb.connect() as connection:
            if url:
                connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            connection.execute(export(source, "sql", dialect=dialect).content.decode())
            yield connection

    return created


def accepts(connection, table, *values):
    mark = "%s" if isinstance(connection, psycopg.Connection) else "?"
    try:
        connection.execute(f"INSERT INTO {table} VALUES ({', '.join([mark] * len(values))})", values)
    except (psycopg.IntegrityError, psycopg.DataError, duckdb.ConstraintException):
        return False
    return True


def test_the_engine_takes_the_rows_that_the_contract_does(database):
    with database(flat()) as connection:
        for change, holds in VERDICTS:
            assert accepts(connection, "t", *(ROW | change).values()) == holds, change
            connection.execute("DELETE FROM t")
        assert [
            accepts(connection, "t", *(ROW | change).values()) for change in ({}, {"id": "o2"}, {"email": None})
        ] == [True, False, False]


def test_parents_are_created_first_and_keys_hold(database):
    link = column("customer", "integer", relationships=[{"to": "customers.id"}])
    source = contract(
        {"orders": {"properties": [link]}, "customers": {"properties": [column("id", "integer", unique=True)]}}
    )
    with database(source) as connection:
        assert [accepts(connection, *row) for row in (("customers", 1), ("orders", 1), ("orders", 2))] == [
            True,
            True,
            False,
        ]


def test_a_contracts_text_stays_text(database, dialect):
    source = contract(properties=[column(ODD, "string", enum=enum(ODD), description=ODD), *NESTED], description=ODD)
    comments = {"duckdb": "SELECT comment FROM duckdb_tables()", "postgres": "SELECT obj_description('t'::regclass)"}
    with database(source) as connection:
        assert [accepts(connection, "t", value, *[None] * len(NESTED)) for value in (ODD, "x")] == [True, False]
        assert connection.execute(comments[dialect]).fetchall() == [(ODD,)]


def test_a_duckdb_table_made_from_it_passes_the_contract():
    with duckdb.connect() as connection:
        connection.execute(export(everything(), "sql").content.decode())
        assert accepts(connection, "t", *(ROW | NESTED_ROW).values())
        assert not accepts(
            connection,
            "t",
            *(ROW | NESTED_ROW | {"id": "o2", "email": None, "address": {"zip": None, "floor": 1}}).values(),
        )
        assert check(everything(), connection).status == "pass"


@pytest.mark.parametrize("pattern", [r"\p{L}", r"(a)\1", "a{256}", "(a{100}){11}", ".{250}" * 21])
def test_a_pattern_that_cannot_be_translated_is_listed(pattern):
    exported = export(
        contract(properties=[column("a", "string", options={"pattern": pattern})]), "sql", dialect="postgres"
    )
    assert b"CHECK" not in exported.content
    assert f"t.a.pattern: a matches {pattern}" in exported.lost


def test_names_that_an_engine_cannot_tell_apart_are_refused():
    with pytest.raises(ContractError, match="cannot tell `A` from `a`"):
        export(contract(properties=[column("a", "string"), column("A", "string")]), "sql")


def test_a_class_with_a_dash_beside_an_escape_is_exported_and_stays_readable(database, dialect):
    source = contract(properties=[column("a", "string", options={"pattern": r"^[\w-\.]+@([\w-]+\.)+[\w-]{2,4}$"})])
    spelled = rb"'^[\-.0-9A-Z_a-z]+@(?:[\-0-9A-Z_a-z]+\.)+[\-0-9A-Z_a-z]{2,4}$'"
    assert spelled in export(source, "sql", dialect=dialect).content
    with database(source) as connection:
        assert [accepts(connection, "t", value) for value in ("a-b.c@d.org", "a,b@d.org")] == [True, False]


def test_a_key_that_may_be_nan_is_listed(dialect):
    source = contract(properties=[column("a", "number", unique=True), column("b", "number", primaryKey=True)])
    assert [line for line in export(source, "sql", dialect=dialect).lost if "NaN" in line] == [
        "t.a: its key constraint takes NaN for a value, and the contract takes it for NULL"
    ]


def test_a_dialect_that_declares_nothing_exports_no_constraint(monkeypatch):
    bare = Dialect(name="sqlite", title="Bare", types=TypeMap({"string": "TEXT", "int64": "INTEGER"}), ops={})
    monkeypatch.setattr(formats, "dialects", lambda: {"bare": bare})
    exported = export(flat(), "sql", dialect="bare")
    assert exported.filename == "t.bare.sql"
    assert not re.search("CHECK|NULL|KEY|UNIQUE|COMMENT", exported.content.decode())
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(exported.content.decode())
    carried = [c.name for c in flat().clauses if not any(f": {c.promise}" in line for line in exported.lost)]
    assert carried == ["status.type", "email.type", "note.type", "size.type"]
