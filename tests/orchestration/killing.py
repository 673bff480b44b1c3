"""Kills loads at each point of staging and publishing, and prints what each left behind.

A process of its own, which imports once and forks for each load: forking pytest with its threads is not safe.
"""

import json
import os
import signal
import sys
import threading
from pathlib import Path

import dagster as dg
import duckdb
import pandas as pd

from contracts_dagster.engines.duckdb import connect
from tests.orchestration.shop import AMOUNT, Shop

ROWS = 30_000
MODES = ("frame", "select", "partition")
REGIONS = dg.StaticPartitionsDefinition(["EU", "US"])
DELAY = 0.001
"""Seconds into a statement that writes, so that some kills land inside DuckDB."""


class Fuse:
    """A connection that dies just before its nth call, or a moment into it."""

    def __init__(self, connection, calls, at, delay):
        self.connection, self.calls, self.at, self.delay = connection, calls, at, delay

    def __getattr__(self, name):
        return getattr(self.connection, name)

    def execute(self, statement, *arguments):
        self.burn(" ".join(statement.split()[:2]))
        return self.connection.execute(statement, *arguments)

    def close(self):
        self.burn("CLOSE")
        self.connection.close()

    def burn(self, label):
        self.calls.append(label)
        if len(self.calls) - 1 == self.at:
            if self.delay:
                self.timer = threading.Timer(self.delay, os.kill, (os.getpid(), signal.SIGKILL))
                self.timer.start()
            else:
                os.kill(os.getpid(), signal.SIGKILL)


def forked(function):
    """Its exit status, and what it returned."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.write(writer, json.dumps(function()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        answer = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), json.loads(answer or "null")


def main(folder, mode):
    shop = Shop(Path(folder), dg.DagsterInstance.ephemeral())
    shop.contract(properties=[AMOUNT, {"name": "region", "logicalType": "string", "partitioned": True}])
    partitioned = mode == "partition"
    job = shop.enforce(
        shop.audited(partitions_def=REGIONS if partitioned else None)
    ).resolve_implicit_global_asset_job_def()

    def load(amount, at=None, delay=0, region="EU"):
        calls, real = [], duckdb.connect
        connect._when_unlocked = lambda database, _: Fuse(real(database), calls, at, delay)
        # Each load brings a new column, so that publishing a partition must alter the table too.
        shop.data = pd.DataFrame({"amount": [amount] * ROWS, "region": region, f"new_{amount}": 1})
        if mode == "select":
            shop.data = f"SELECT {amount} AS amount, 'EU' AS region, 1 AS new_{amount} FROM range({ROWS})"
        built = shop.execute(job, partition_key=region if partitioned else None).built
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join()
        return {"built": bool(built), "calls": calls}

    def state():
        return {
            "rows": shop.sql("SELECT region, amount::INT, count(*) FROM orders GROUP BY ALL ORDER BY ALL"),
            "newest": max(int(row[0][4:]) for row in shop.sql("DESCRIBE orders") if row[0].startswith("new_")),
            "tables": [name for (name,) in shop.sql("SELECT table_name FROM information_schema.tables")],
            "files": sorted(path.name for path in Path(folder).glob("shop.duckdb*")),
        }

    # Here, not in a fork, so that whatever a load imports lazily is imported once.
    load(1, region="US" if partitioned else "EU")
    calls = load(2)["calls"]
    writes = [i for i, call in enumerate(calls) if call.split()[0] in ("CREATE", "ALTER", "DELETE", "INSERT", "COMMIT")]
    points = [(i, 0) for i in sorted({0, len(calls) // 2, *writes, writes[-1] + 1, len(calls) - 1})]
    points += [(i, DELAY) for i in (*writes[-2:], len(calls) - 1)]
    for n, (at, delay) in enumerate(points):
        old = 2 + 2 * n
        status, _ = forked(lambda: load(old + 1, at, delay))  # noqa: B023
        left = state()
        after = load(old + 2)["built"] and state()
        print(
            json.dumps({"mode": mode, "at": calls[at], "status": status, "old": old, "left": left, "next": after}),
            flush=True,
        )


if __name__ == "__main__":
    for mode in MODES:
        main(Path(sys.argv[1]) / mode, mode)
