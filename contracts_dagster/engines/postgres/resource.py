"""A resource for PostgreSQL. Dagster has none: dagster-postgres stores Dagster's own runs and events."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from contracts_dagster.engines.postgres.connect import open_client
from contracts_dagster.model import EngineError
from contracts_dagster.model.problems import install_extra

if TYPE_CHECKING:
    import psycopg


class PostgresResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """A PostgreSQL database.

        resources = {"postgres": PostgresResource(url=dg.EnvVar("WAREHOUSE_URL"))}
        defs = enforce(dg.Definitions(assets=..., resources=resources), contracts, resource="postgres")

    What the URL leaves out comes from PGHOST, PGUSER, PGPASSWORD, ~/.pgpass and the rest of libpq's environment.
    """

    url: str = Field(
        default="",
        description="A libpq URL or connection string. Give one with a password as an EnvVar.",
        repr=False,
        json_schema_extra={"dagster__is_secret": True},
    )

    @contextmanager
    def get_connection(self) -> Iterator["psycopg.Connection[Any]"]:
        """A new connection. It commits when the block ends, and rolls back on an exception."""
        if find_spec("psycopg") is None:
            raise EngineError(f"psycopg is not installed. {install_extra('postgres').rstrip('.')}")
        with open_client(self.url) as connection:
            yield connection
