"""One table of a contract, judged on an open backend."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from sqlglot import exp

from contracts_dagster.engine.backends.interface import Backend
from contracts_dagster.engine.source import Locate, Partition, Source
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.report import Report
from contracts_dagster.model.schema import Table
from contracts_dagster.model.verdict import Verdict


def audit(
    backend: Backend,
    contract: Contract,
    table: Table,
    source: Source,
    *,
    now: datetime,
    clauses: Iterable[Clause] | None = None,
    locate: Locate | None = None,
    stands_for: exp.Table | None = None,
    partition: Partition | None = None,
    history: Sequence[Verdict] = (),
    unbuilt_parent_warns: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Report:
    raise NotImplementedError
