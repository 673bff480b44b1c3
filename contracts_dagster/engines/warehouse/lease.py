"""A lease lets the loads of a table take turns, where no lock can be held for as long as an audit.

One row in the quarantine says who holds it, and until when. A lease that has expired may be taken, since its holder
may be dead. That costs a live holder its audit and never harms the table: each commit changes the row first, in its own
transaction, and goes on only if the row still names it.
"""

import random
import re
import time
import uuid
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.warehouse.storage import Step, Storage
from contracts_dagster.engines.writing import Overtaken
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import as_tree, column, dotted, named

LEASE_SECONDS = 300.0
"""How long a lease lasts unless it is renewed, and so how long a killed load holds up the next."""
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15.0


class _Row(NamedTuple):
    holder: str = ""
    expires: int = 0
    """In milliseconds since 1970. A clock that is wrong makes a load wait or be audited again, and nothing worse."""
    committed: str = ""
    """The last holder that has committed."""
    unfinished: str = ""
    """What that one had still to do afterwards."""


class Lease:
    """Shared by the tables of one name in all schemas, since their loads choose among the same side tables."""

    def __init__(self, storage: Storage) -> None:
        name = storage.target.name.strip('"').lower()
        own = f"contracts_turn_{re.sub('[^a-z0-9]', '_', name)[:100]}_{sha256(name.encode()).hexdigest()[:8]}"
        self._storage, self._table = storage, storage.quarantined(storage.load_sql.stored_name(own))
        self._id, self._seconds, self._held = "", LEASE_SECONDS, False
        self._taken_at = self._renewed_at = 0.0

    def take(self) -> str:
        """Waits for the lease, and returns what the last commit may have left unfinished."""
        if self._id:
            # Or two slow loads would take it from each other for ever.
            self._seconds = max(self._seconds, 2 * (time.time() - self._taken_at))
        elif not self._storage.exists(self._table):
            self._create()
        self._id, self._held, pause = uuid.uuid4().hex, True, FIRST_PAUSE
        while (row := self._read()).holder != self._id:
            if row.expires <= time.time() * 1000:
                self._change({"holder": row.holder, "expires": row.expires}, holder=self._id, expires=self._end())
            else:
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, LONGEST_PAUSE)
        self._taken_at = self._renewed_at = time.time()
        return row.unfinished

    def renew(self) -> None:
        if self._held and time.time() > self._renewed_at + self._seconds / 3:
            self._renewed_at = time.time()
            self._change({"holder": self._id}, expires=self._end())

    def require(self) -> None:
        if self._read().holder != self._id:
            raise self._overtaken()

    def commit(self, steps: list[Step], unfinished: str = "", *, keeping: bool = False) -> None:
        """One transaction, which ends the lease unless it is `keeping` it for one more statement.

        If it raises, the transaction has been rolled back, or else another load has committed after it.
        """
        expires = self._end() + round(2000 * self._storage.connection.seconds) if keeping else 0
        own = self._update({"holder": self._id}, expires=expires, committed=self._id, unfinished=unfinished)
        try:
            self._storage.transact([Step(own, 1, self._overtaken()), *steps])
        except EngineError:
            # Only the answer may be lost, or the server may still be at work. Without the lease it cannot commit.
            self.end()
            if not self._has_committed():
                raise
        self._held = self._held and keeping

    def finished(self, unfinished: str) -> None:
        with suppress(EngineError):
            self._change({"unfinished": unfinished}, unfinished="")

    def end(self) -> None:
        """If this fails, the lease expires."""
        held, self._held = self._held, False
        with suppress(EngineError):
            if held:
                self._storage.transact([Step(self._update({"holder": self._id}, holder="", expires=0))])

    @property
    def is_held(self) -> bool:
        return self._held

    def _has_committed(self) -> bool:
        with suppress(EngineError):
            return self._read().committed == self._id
        return False

    def _create(self) -> None:
        storage = self._storage
        types = {name: "BIGINT" if name == "expires" else storage.casts.text.spelling for name in _Row._fields}
        columns = ", ".join(f"{storage.quoted(self._name(name))} {type_}" for name, type_ in types.items())
        values = ", ".join(storage.sql(named(as_tree(it), self._name(name))) for name, it in _Row()._asdict().items())
        try:
            # With its row, or two loads could each add one.
            storage.run(f"CREATE TABLE IF NOT EXISTS {storage.sql(self._table)} ({columns}) AS SELECT {values}")
        except EngineError:
            if not storage.exists(self._table):
                raise

    def _read(self) -> _Row:
        rows = self._storage.connection.fetch(Rows(self._table).select(*(column(self._name(n)) for n in _Row._fields)))
        if len(rows) != 1:
            cause = f"{dotted(self._table)} says whose turn it is to load, and has {len(rows):,} rows in place of one"
            raise EngineError(f"{cause}. Drop it while no load runs")
        holder, expires, committed, unfinished = rows[0]
        return _Row(holder, int(expires), committed, unfinished)

    def _change(self, found: dict[str, str | int], **values: str | int) -> None:
        with suppress(Overtaken):
            self._storage.transact([Step(self._update(found, **values))])

    def _update(self, found: dict[str, str | int], **values: str | int) -> str:
        storage = self._storage
        changes, tests = (
            [f"{storage.quoted(self._name(name))} = {storage.sql(as_tree(value))}" for name, value in each.items()]
            for each in (values, found)
        )
        return f"UPDATE {storage.sql(self._table)} SET {', '.join(changes)} WHERE {' AND '.join(tests)}"

    def _name(self, field: str) -> str:
        return self._storage.load_sql.stored_name(field)

    def _end(self) -> int:
        return round((time.time() + self._seconds) * 1000)

    def _overtaken(self) -> Overtaken:
        return Overtaken(f"another load took its turn at {dotted(self._storage.target)} while this one was audited")
