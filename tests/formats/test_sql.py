from contextlib import contextmanager

import duckdb
import psycopg
import pytest
import regress

from contracts_dagster import check
from contracts_dagster.formats import export
from contracts_dagster.formats.patterns import translated
from contracts_dagster.model.problems import ContractError
from tests.contract_files import contract
from tests.formats.samples import FLAT, NESTED, NESTED_ROW, ROW, VERDICTS, column, enum, everything, flat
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


PATTERNS = [
    r"^\d+$",
    r"^\w.\s$",
    r"\bb\b",
    r"^[\d\]\-[]+$",
    r"^[^\w]$",
    r"^\x41{1,2}1$",
    r"^(?!a)\D",
    r"a{",
    r"^(?:a|b)+?$",
]
TEXTS = ["12", "12\n", "١", "é", "aé\u00a0", "a\n ", "a b", "éb", "ab", "]-[", "A1", "a{", "b", ""]


def test_a_translated_pattern_matches_what_the_original_does(database, dialect):
    import re

    query = {"duckdb": "SELECT regexp_matches(?, ?)", "postgres": "SELECT %s ~ %s"}[dialect]
    with database(contract(properties=FLAT[:1])) as connection:
        for pattern, text in ((pattern, text) for pattern in PATTERNS for text in TEXTS):
            expected = regress.Regex(pattern).find(text) is not None
            assert bool(re.search(translated(pattern, "python"), text)) == expected, (pattern, text)
            if (ours := translated(pattern, dialect)) or "(?!" not in pattern:
                assert connection.execute(query, [text, ours]).fetchall() == [(expected,)], (pattern, text)


@pytest.mark.parametrize("pattern", [r"\p{L}", r"(a)\1", r"[^]", r"[\S]", r"(?<name>a)"])
def test_a_pattern_that_cannot_be_translated_is_listed(pattern):
    binding = export(
        contract(properties=[column("a", "string", options={"pattern": pattern})]), "sql", dialect="postgres"
    )
    assert b"CHECK" not in binding.content
    assert f"t.a.pattern: a matches {pattern}" in binding.lost


def test_names_that_an_engine_cannot_tell_apart_are_refused():
    with pytest.raises(ContractError, match="cannot tell `A` from `a`"):
        export(contract(properties=[column("a", "string"), column("A", "string")]), "sql")
