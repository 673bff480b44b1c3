"""A session on a SQL warehouse: how it is opened, and how a statement gets its tag and its time limit."""

import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
from databricks.sql.exc import ServerOperationError

from contracts_dagster.engines.databricks import faults
from contracts_dagster.engines.spark.sessions import in_utc
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.connection import Statement, Warehouse
from contracts_dagster.engines.warehouse.faults import StatementTimeout, suspended
from contracts_dagster.model import EngineError

START_SECONDS, START_PAUSE = 600.0, 5.0
"""How long a stopped warehouse has to start, and how often it is asked. A classic one takes some minutes."""
_LIMIT = "STATEMENT_TIMEOUT"


class Session(Warehouse):
    """A setting or a tag that the compute refuses is done without. Call `open` or `borrow`, and then `close`."""

    client: Any = None

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._log_in: Callable[[], Any] | None = None
        self._limit: int | None = None
        self._original_limit: str | None = None
        self._takes_tags = True

    def open(self, log_in: Callable[[], Any]) -> None:
        self._log_in = log_in
        self.send("", self._connect)
        self.server_id = (self.client.session.host, self.client.session.port, self.client.session.http_path)

    def borrow(self, client: Any) -> None:
        # Its owner may have given it settings that no other session has.
        self.client, self.server_id = client, client.get_session_id_hex()

    def close(self) -> None:
        with suppress(EngineError):
            if self._log_in is None and self._original_limit is not None:
                self.restore_setting(_LIMIT, self._original_limit)
        if self._log_in and self.client:
            with suppress(Exception):  # The results are in, and the server ends an idle session itself.
                self.client.close()

    def restore_setting(self, name: str, value: str) -> None:
        sql = f"RESET {name}" if value in ("", "<undefined>") else f"SET {name} = {value}"
        self.send(sql, lambda statement: self._rows(statement, sql), writes=True)

    def run(self, statement: Statement) -> pa.Table:
        if self.client is None:
            self._connect(statement)
        started = time.monotonic()
        try:
            self._set_timeout(statement)
            return in_utc(self._rows(statement, statement.sql))
        except Exception as error:
            if time.monotonic() - started >= statement.seconds:
                raise StatementTimeout from None
            if self._log_in and "Invalid SessionHandle" in str(error):
                self.client, self._limit = None, None
            raise

    def cancel(self, statement: Statement) -> None:
        if isinstance(statement.handle, threading.Event):
            statement.handle.set()
        elif statement.handle is not None and statement.handle.active_command_id is not None:
            statement.handle.cancel()

    def fault(self, error: Exception) -> EngineError:
        return faults.fault(error)

    def _connect(self, statement: Statement) -> None:
        assert self._log_in
        statement.handle, end = threading.Event(), time.monotonic() + min(START_SECONDS, statement.seconds)
        while self.client is None:
            try:
                self.client = self._log_in()
            except Exception as error:
                if faults.http_status(error) != 503:
                    raise
                if statement.handle.wait(START_PAUSE) or time.monotonic() > end:
                    raise suspended(self.dialect.title, "It has not started in time. Start it, and try again") from None

    def _set_timeout(self, statement: Statement) -> None:
        """The limit is the session's. Where that cannot be set, only this process ends a statement."""
        if (limit := min(math.ceil(statement.seconds), 172_800)) == self._limit:
            return
        with suppress(ServerOperationError):
            if self._log_in is None and self._original_limit is None:
                self._original_limit = str(self._rows(statement, f"SET {_LIMIT}").column(1)[0])
            self._rows(statement, f"SET {_LIMIT} = {limit}")
        self._limit = limit

    def _rows(self, statement: Statement, sql: str) -> pa.Table:
        # The comment shows in the query history of any workspace. Spark's SET would take it for part of a name.
        comment = "" if sql.startswith(("SET ", "RESET ")) else f"-- {statement.tag_text}\n".replace("$", r"\u0024")
        tags = {key: value[:128] for key, value in statement.tag.items()} if self._takes_tags else None
        with self.client.cursor() as cursor:
            statement.handle = cursor
            try:
                return cursor.execute(comment + sql, query_tags=tags).fetchall_arrow()
            except Exception as error:
                # One that we lost touch with would go on beside its next try.
                if not isinstance(error, ServerOperationError):
                    with suppress(Exception):
                        self.cancel(statement)
                if not tags or not re.match(r"(?i)\[CONFIG_NOT_AVAILABLE.{0,60}query_tags", str(error)):
                    raise
        self._takes_tags = False
        return self._rows(statement, sql)
