"""Opens Spark: for a Dagster resource, DataFrames or a session that a user gives, or a server."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from contracts_dagster.engines.qualified import find_table
from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError, Table, refusal
from contracts_dagster.model.trees import table_named
from contracts_dagster.sources.objects import by_object, given_source
from contracts_dagster.sources.source import Source

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from contracts_dagster.engines.spark.connection import Spark

_SET_REMOTE = "Set SPARK_REMOTE to the address of a Spark Connect server, such as sc://spark.example.com:15002."


def is_session(value: object) -> bool:
    """Classic and Connect sessions have no class in common."""
    return any(c.__name__ == "SparkSession" and c.__module__.startswith("pyspark.") for c in type(value).__mro__)


def namespace(target: Target) -> tuple[str | None, str | None]:
    catalog = target.setting("catalog")
    return catalog, target.setting("schema") or target.setting("database") or (catalog and "default")


def database(target: Target) -> object:
    """Its session. All servers are reached on the same one."""
    if (resource := target.resource) is None:
        return "the session"
    return resource if is_session(resource) else resource.spark_session


@contextmanager
def connect(target: Target) -> Iterator["Spark"]:
    """A server is reached over Spark Connect, or else on the active session. Its `host` is never used."""
    target.require_driver("pyspark", "spark")
    from pyspark.sql import SparkSession

    from contracts_dagster.engines.spark.connection import Spark, reported

    with ExitStack() as stack:
        if (resource := target.resource) is not None:
            with reported():
                session = resource if is_session(resource) else resource.spark_session
            yield Spark(session)
        elif target.data:
            yield stack.enter_context(_with_frames(target))
        elif url := os.environ.get("SPARK_REMOTE"):
            yield Spark(stack.enter_context(_connected(url)))
        elif (session := SparkSession.getActiveSession()) is not None:
            yield Spark(session)
        else:
            assert target.server
            cause = f"There is no Spark session to reach the server {target.server.name} with."
            raise target.refusal(cause, _SET_REMOTE)


@contextmanager
def _with_frames(target: Target) -> Iterator["Spark"]:
    """A table that no DataFrame is given for is looked for in the catalog, if the session itself is given."""
    from pyspark.sql import DataFrame

    from contracts_dagster.engines.spark.connection import Spark, reported

    assert target.contract
    if odd := [data for _, data in target.data if not is_session(data) and not isinstance(data, DataFrame)]:
        cause = f"It was given Spark data beside a {type(odd[0]).__name__}."
        raise refusal("check()", cause, "Give only Spark DataFrames, or their session.")
    pairs: list[tuple[Table | None, Any]] = by_object(target.contract, target.data, is_session)
    sessions = [data if is_session(data) else data.sparkSession for _, data in pairs]
    in_catalog = any(is_session(data) for _, data in pairs)
    catalog, schema = namespace(target) if in_catalog else (None, None)
    views: dict[Table, Source] = {}

    def locate(table: Table, owner: str | None) -> Source | None:
        if (given := given_source(views, table, owner)) or not in_catalog:
            return given
        return Source(relation=find_table(connection, table, schema, catalog))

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
                place = f"the DataFrame for {table.name}"
                raise refusal(place, f"It cannot be read: {error}.", "Correct it.") from None
            views[table] = Source(relation=table_named(name), in_database=False)
        connection = Spark(sessions[0])
        connection.locate = locate
        yield connection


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
        default_policies = opening.client.get_retry_policies()
        opening.client.set_retry_policies([DefaultPolicy(max_retries=3)])
        try:
            session = opening if opening.version else None
        finally:
            if session is None:
                opening.client.close()
        opening.client.set_retry_policies(default_policies)
    if session is None:
        raise refusal("SPARK_REMOTE", fault, _SET_REMOTE)
    try:
        yield session
    finally:
        with suppress(EngineError), reported():
            session.client.release_session()
            session.client.close()
