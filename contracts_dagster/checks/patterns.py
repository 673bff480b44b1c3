"""Patterns: inside the engine where its regular expressions can say the same, else in Python (the slow path)."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from sqlglot import exp

from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.types import as_text
from contracts_dagster.model import Column, EngineError, Op
from contracts_dagster.model.patterns.translation import respell
from contracts_dagster.model.trees import Expr, limited, negated, not_null

MOST_VALUES = 5_000_000
"""The most distinct values of one column that are matched in Python."""
BATCH_SECONDS = 10.0
"""The time limit for each thousand values."""


def mismatch(mapped: MappedTable, declared: Column, pattern: str) -> tuple[Callable[[Expr], Expr], bool]:
    """The test for a value that the pattern is not found in, and whether that test holds values from the data."""
    connection, dialect, slot = mapped.connection, mapped.dialect, mapped.slot(declared)

    def text_of(value: Expr) -> Expr:
        return as_text(dialect, value, slot.seen_as, declared.type)

    spelling = respell(pattern, dialect.regex) if dialect.regex else None
    if spelling is not None and connection.compiles(spelling):
        return lambda value: negated(dialect.build(Op.REGEX_MATCH, text_of(value), spelling)), False
    rows, (each,) = mapped.each([declared])
    distinct = rows.select(text_of(each), where=not_null(each))
    distinct.set("distinct", exp.Distinct())
    values = [value for (value,) in connection.fetch(limited(distinct, MOST_VALUES + 1))]
    if len(values) > MOST_VALUES:
        raise EngineError(
            f"its pattern needs the slow path, which takes at most {MOST_VALUES:,} distinct values. "
            "Write it without lookaround, back references and Unicode properties"
        )
    found = _search(pattern, values)
    good, bad = ([value for value, hit in zip(values, found, strict=True) if hit == side] for side in "10")
    if not good or not bad:
        return (not_null if bad else lambda _: exp.false()), False
    if len(bad) <= len(good):
        return lambda value: connection.among(text_of(value), bad), True
    return lambda value: negated(connection.among(text_of(value), good)), True


def _search(pattern: str, values: Sequence[str]) -> str:
    """A 1 or a 0 for each value. It takes a process, since a backtracking match cannot be interrupted."""
    if not values:
        return ""
    request = json.dumps({"path": sys.path, "pattern": pattern, "seconds": BATCH_SECONDS, "values": values})
    worker = [sys.executable, "-I", str(Path(__file__).with_name("pattern_process.py"))]
    try:
        done = subprocess.run(worker, input=request, capture_output=True, text=True, check=False)
    except OSError as error:
        raise EngineError(f"the process that matches its pattern did not start: {error}") from error
    if done.stderr.startswith("Timeout"):
        raise EngineError(
            f"its pattern took over {BATCH_SECONDS:g} seconds for a thousand values or fewer. "
            "Nested repeats such as (a+)+ are the usual cause: write it without them"
        )
    if done.returncode or len(done.stdout) != len(values):
        raise EngineError(f"the process that matches its pattern ended with the code {done.returncode}")
    return done.stdout
