"""A connection whose statements are tagged, limited in time, cancelled with their step, and retried where safe."""

import json
import signal
import sys
import threading
import time
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from sqlglot import exp

from contracts_dagster.engines.interface import Connection, rows_of
from contracts_dagster.engines.measures import EXAMPLES
from contracts_dagster.engines.proofs import prove
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.time_limits import seconds_in
from contracts_dagster.engines.warehouse.credentials import redacted, secrets_of
from contracts_dagster.engines.warehouse.faults import Refused, StatementTimeout, Transient
from contracts_dagster.model import EngineError, RuleTimeout, Unavailable

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
QUERY_SECONDS = 1800.0
PAUSES = (1.0, 4.0, 10.0)
"""In seconds, before each further try of a statement that only reads."""
GRACE_SECONDS = 15.0
"""How long the server has to end a statement itself, and then to confirm that it is cancelled."""


@dataclass(kw_only=True)
class Statement:
    """One try of one statement."""

    sql: str
    seconds: float
    """The server must be told of this limit, which then holds even if this process is killed."""
    tag: Mapping[str, str]
    """`tool`, and where they are known `contract` and `run`."""
    writes: bool = False
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    handle: Any = None
    """Where `run` leaves what `cancel` needs, such as a cursor."""

    @property
    def tag_text(self) -> str:
        return json.dumps(dict(self.tag), separators=(",", ":"))


class Warehouse(Connection):
    """Subclass it, and write `run`, `cancel`, `fault` and `describe`. Set `server_id`."""

    billed = proves_everything = True

    def __init__(self, target: Target) -> None:
        known = {"contract": target.contract and target.contract.id, "run": target.run}
        self.tag = {"tool": "contracts_dagster"} | {key: value for key, value in known.items() if value}
        self.seconds = seconds_in("CONTRACTS_QUERY_SECONDS", QUERY_SECONDS)
        self.secrets = secrets_of(target)
        self._fatal_error: str | None = None

    @abstractmethod
    def run(self, statement: Statement) -> "pa.Table":
        """Sends it with its tag and limit, in UTC, and waits. It runs in a thread, and raises the driver's errors."""

    @abstractmethod
    def cancel(self, statement: Statement) -> None:
        """Asks the server to stop it. It is called from another thread, again and again until `run` has ended."""

    @abstractmethod
    def fault(self, error: Exception) -> EngineError:
        """A driver's error as MissingTable, one of `faults`, or else an EngineError with the server's words."""

    @contextmanager
    def session(self) -> Iterator[None]:
        prove(self)
        yield

    def arrow(self, query: exp.Query) -> "pa.Table":
        return self.execute(self.sql(query))

    def compiles(self, pattern: str) -> bool:
        """No statement is spent on asking: the dialect's Flavor must accept only what the server does."""
        return True

    def run_rule(self, query: exp.Query, seconds: float) -> list[tuple[Any, ...]]:
        return self.run_written(self.sql(query), seconds)

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        try:
            return rows_of(self.send(f"SELECT * FROM (\n{sql}\n) AS rule_ LIMIT {EXAMPLES}", self.run, seconds=seconds))
        except StatementTimeout:
            raise RuleTimeout(seconds) from None

    def execute(self, sql: str, *, writes: bool = False) -> "pa.Table":
        return self.send(sql, self.run, writes=writes)

    def send(self, sql: str, run: Callable[[Statement], T], *, seconds: float | None = None, writes: bool = False) -> T:
        """Every call of the driver goes through here. One that `writes` is never retried: it may have been done."""
        pauses = iter(() if writes else PAUSES)
        while not self._fatal_error:
            statement = Statement(sql=sql, seconds=seconds or self.seconds, tag=self.tag, writes=writes)
            done = self._wait_for(statement, run)
            if (error := done.exception()) is None:
                return done.result()
            fault = self._reworded(error, statement)
            if isinstance(fault, Transient) and (pause := next(pauses, None)) is not None:
                time.sleep(pause)
                continue
            # More tries with a wrong password could lock the user out.
            if isinstance(fault, Refused) or (isinstance(fault, Transient) and not writes):
                self._fatal_error = str(fault)
            raise fault
        raise Unavailable(self._fatal_error)

    def _wait_for(self, statement: Statement, run: Callable[[Statement], T]) -> "futures.Future[T]":
        # In a thread, since a driver that waits in C would not see the signal that ends a step.
        with _unwinding_on_sigterm():
            running = _started(lambda: run(statement))
            try:
                if not futures.wait([running], statement.seconds + GRACE_SECONDS).done:
                    raise StatementTimeout(statement.seconds)
            except BaseException:
                self._stop(statement, running)
                raise
        return running

    def _stop(self, statement: Statement, running: "futures.Future[Any]") -> None:
        def keep_cancelling() -> None:
            # It may not have reached the server yet.
            while not running.done() and time.monotonic() < end:
                with suppress(Exception):  # It is sent again, and one that never succeeds is reported below.
                    self.cancel(statement)
                futures.wait([running], 0.5)

        end = time.monotonic() + GRACE_SECONDS
        futures.wait([_started(keep_cancelling)], GRACE_SECONDS)
        if not running.done():
            self._fatal_error = f"{self.dialect.title} has not confirmed that an earlier query is cancelled"

    def _reworded(self, error: BaseException, statement: Statement) -> EngineError:
        """Without the driver's error as its cause, which a log would print."""
        if not isinstance(error, Exception):
            raise error
        fault = error if isinstance(error, EngineError) else self.fault(error)
        if isinstance(fault, StatementTimeout):
            return StatementTimeout(statement.seconds)
        fault.args = (redacted(str(fault), self.secrets),)
        fault.__cause__ = fault.__context__ = None
        return fault


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """CI ends a job with SIGTERM, which by default would leave its query running. Dagster has a handler of its own."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _started(work: Callable[[], T]) -> "futures.Future[T]":
    """In a daemon thread, which unlike a pool's does not keep the process from ending."""
    future: futures.Future[T] = futures.Future()

    def finish() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 - it is raised again by the thread that waits
            future.set_exception(error)

    threading.Thread(target=finish, daemon=True).start()
    return future
