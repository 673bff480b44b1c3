"""One real Dagster instance for many histories, on SQLite or PostgreSQL.

Dagster opens a connection and compiles its SQL anew for each event, and migrates a new SQLite file for each run. That
would be most of a history's time, so here connections stay open and a run's file is a copy of an empty one.
"""

import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import sqlalchemy

from tests.postgres import running_server

SETTINGS = {
    "telemetry": {"enabled": False},
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
}
_SQLITE_MODULES = ("event_log.sqlite.sqlite_event_log", "runs.sqlite.sqlite_run_storage")
_KEPT = {"alembic_version", "secondary_indexes", "instance_info"}


class Storage:
    def __init__(self, instance):
        self.instance = instance

    def clear(self):
        """Leaves the instance as new."""
        for connect in (self.instance.event_log_storage.index_connection, self.instance.run_storage.connect):
            with connect() as connection:
                tables = set(sqlalchemy.inspect(connection).get_table_names()) - _KEPT
                # Runs refer to snapshots.
                for table in sorted(tables, key=lambda table: table == "snapshots"):
                    connection.execute(sqlalchemy.text(f"DELETE FROM {table}"))


class SqliteStorage(Storage):
    def __init__(self, instance, folder, stack):
        super().__init__(instance)
        self._log, self._engines = instance.event_log_storage, {}
        instance.all_logs("empty")
        self._empty = Path(shutil.move(self._log.path_for_shard("empty"), folder))
        for module in _SQLITE_MODULES:
            stack.enter_context(patch(f"dagster._core.storage.{module}.create_engine", self._engine))
        # `enforce` would keep these engines, which are pooled, past the deletion of their files.
        stack.enter_context(patch("contracts_dagster.orchestration.internals.sqlite_engines._MODULE", ""))
        stack.callback(self._close, lambda path: True)

    def _engine(self, url, **_):
        if url not in self._engines:
            path = Path(url.removeprefix("sqlite:///"))
            if not path.exists():
                shutil.copy(self._empty, path)
                self._log._initialized_dbs.add(path.name.removesuffix(".db"))
            engine = self._engines[url] = sqlalchemy.create_engine(url, connect_args={"check_same_thread": False})
            sqlalchemy.event.listen(engine, "connect", lambda client, _: client.execute("PRAGMA synchronous = OFF"))
            engine.dispose = lambda: None
        return self._engines[url]

    def _close(self, chosen):
        for url in [url for url in self._engines if chosen(Path(url).name)]:
            self._engines.pop(url).pool.dispose()

    def clear(self):
        self._close(lambda name: name not in ("index.db", "runs.db"))
        for path in Path(self._log.path_for_shard("index")).parent.iterdir():
            if not path.name.startswith("index.db"):
                path.unlink()
        super().clear()


@contextmanager
def opened(kind):
    with ExitStack() as stack:
        memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="contracts-simulation-", dir=memory)))
        settings = dict(SETTINGS)
        if kind == "postgres":
            # SQLAlchemy would choose psycopg 3, with which dagster-postgres cannot write an event.
            url = stack.enter_context(running_server())().url.replace("postgresql:", "postgresql+psycopg2:")
            settings["storage"] = {"postgres": {"postgres_url": url}}
        instance = stack.enter_context(dg.DagsterInstance.local_temp(str(folder), overrides=settings))
        if kind == "postgres":
            instance.optimize_for_webserver(statement_timeout=60_000, pool_recycle=3600, max_overflow=10)
        yield Storage(instance) if kind == "postgres" else SqliteStorage(instance, folder, stack)
