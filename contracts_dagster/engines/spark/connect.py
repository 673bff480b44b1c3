"""Spark DataFrames, a Spark session, or a server of a contract that Spark reaches."""

import os
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from contracts_dagster.engines.interface import Store
from contracts_dagster.engines.servers import home, is_spark, require_driver
from contracts_dagster.model.contract import Contract, Server
from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.objects import by_object
from contracts_dagster.sources.source import Given, Source

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SET_REMOTE = "Set SPARK_REMOTE to the address of a Spark Connect server, such as sc://spark.example.com:15002."


def is_session(value: object) -> bool:
    """Classic and Connect sessions have no class in common."""
    return any(c.__name__ == "SparkSession" and c.__module__.startswith("pyspark.") for c in type(value).__mro__)


@contextmanager
def open_server(contract: Contract, server: Server) -> Iterator[Store]:
    """On the session that is active, or else over Spark Connect. The server's `host` is never used."""
    place = contract.document.place(server.at)
    if not is_spark(server):
        cause = f"The server {server.name} is of the type custom, which cannot be checked directly."
        raise refusal(place, cause, "Give its data with --data, or add `format: spark` if Spark can read its tables.")
    require_driver(contract, server, "pyspark", "spark")
    from pyspark.sql import SparkSession

    with ExitStack() as stack:
        if url := os.environ.get("SPARK_REMOTE"):
            session = stack.enter_context(_connected(url))
        elif (session := SparkSession.getActiveSession()) is None:
            raise refusal(place, f"There is no Spark session to reach the server {server.name} with.", _SET_REMOTE)
        yield stack.enter_context(open_data(contract, [(None, session)], server))


@contextmanager
def open_data(contract: Contract, given: Sequence[Given], server: Server | None) -> Iterator[Store]:
    """A table that no DataFrame is given for is looked for in the catalog, if the session itself is given."""
    from pyspark.sql import DataFrame

    from contracts_dagster.engines.spark.connection import Spark, reported

    if odd := [data for _, data in given if not is_session(data) and not isinstance(data, DataFrame)]:
        cause = f"It was given Spark data beside a {type(odd[0]).__name__}."
        raise refusal("check()", cause, "Give only Spark DataFrames, or their session.")
    pairs: list[tuple[Table | None, Any]] = by_object(contract, given, is_session)
    sessions = [data if is_session(data) else data.sparkSession for _, data in pairs]
    in_catalog = any(is_session(data) for _, data in pairs)
    catalog, schema = home(contract, server if in_catalog and server and is_spark(server) else None)
    views: dict[Table, Source] = {}

    def locate(table: Table, owner: str | None) -> Source | None:
        by_name = (source for known, source in views.items() if known.name.casefold() == table.name.casefold())
        found = views.get(table) or (next(by_name, None) if owner is None else None)
        stored = table_named(table.physical_name, schema, catalog)
        return found or (Source(relation=stored) if in_catalog else None)

    def drop(session: "SparkSession", name: str) -> None:
        with suppress(EngineError), reported():
            session.catalog.dropTempView(name)

    with ExitStack() as stack:
        for (table, frame), session in zip(pairs, sessions, strict=True):
            if table is None or is_session(frame):
                continue
            name = f"contracts_data_{uuid.uuid4().hex}"
            try:
                with reported():
                    if frame.isStreaming:
                        raise EngineError("it is a stream, which has no end; check each batch in foreachBatch")
                    # Dropping a view of the frame itself would empty the frame's cache.
                    frame.where("true").createTempView(name)
                    stack.callback(drop, session, name)
                    if not sessions[0].catalog.tableExists(name):
                        raise EngineError("it belongs to another session than the other data")
            except EngineError as error:
                raise refusal(
                    f"the DataFrame for {table.name}", f"It cannot be read: {error}.", "Correct it."
                ) from None
            views[table] = Source(relation=table_named(name), in_database=False)
        yield Store(Spark(sessions[0]), locate)


@contextmanager
def _connected(url: str) -> Iterator[Any]:
    from contracts_dagster.engines.spark.connection import reported

    session, fault = None, "It is no Spark Connect address, or pyspark[connect] is not installed."
    # PySpark's own words may quote the address, and with it the token.
    with suppress(EngineError), reported(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from pyspark.sql.connect.client.core import DefaultChannelBuilder
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession

        builder = DefaultChannelBuilder(url)
        fault = "Its server does not answer, or refused the token."
        opening = SparkSession(builder)
        # By default, a server that is not there is tried for ten minutes.
        patient = opening.client.get_retry_policies()
        opening.client.set_retry_policies([DefaultPolicy(max_retries=3)])
        try:
            session = opening if opening.version else None
        finally:
            if session is None:
                opening.client.close()
        opening.client.set_retry_policies(patient)
    if session is None:
        raise refusal("SPARK_REMOTE", fault, _SET_REMOTE)
    try:
        yield session
    finally:
        with suppress(EngineError), reported():
            session.client.release_session()
            session.client.close()
