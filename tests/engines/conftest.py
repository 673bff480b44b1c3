import psycopg
import pytest

from tests.postgres import running_server


@pytest.fixture(scope="package")
def shared_database():
    with running_server() as create:
        yield create()


@pytest.fixture
def database(shared_database, monkeypatch):
    for name in ("PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGDATABASE", "PGSERVICE", "PGHOSTADDR"):
        monkeypatch.delenv(name, raising=False)
    with psycopg.connect(shared_database.url) as connection:
        connection.execute('DROP SCHEMA IF EXISTS public, "Shop", contracts_quarantine CASCADE')
        connection.execute("CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC")
    return shared_database


@pytest.fixture
def connection(database):
    with psycopg.connect(database.url, autocommit=True) as connection:
        yield connection
