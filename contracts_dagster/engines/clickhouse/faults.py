"""The errors of both drivers, by the server's codes."""

import re

from contracts_dagster.engines.warehouse import faults
from contracts_dagster.model import EngineError, MissingTable, Unavailable

TITLE = "ClickHouse"
_CREDENTIALS = {192, 193, 194, 195, 516}
_MISSING = {60, 81, 390}
_RIGHTS = {164, 291, 452, 497}
_BUSY = {202, 203, 373, 439, 745}
_LIMITS = {158, 201, 307, 396}
"""Of rows, of bytes, and quotas."""
_COMPILING = {10, 16, 42, 43, 44, 46, 47, 48, 50, 51, 56, 57, 62, 63, 115, 179, 184, 207, 215, 386}
_NETWORK = {32, 95, 96, 209, 210, 279}


class ServerError(EngineError):
    """A server's error that has no wording of ours."""

    def __init__(self, words: str, code: int) -> None:
        super().__init__(words, quotes_data=code not in _COMPILING)
        self.code = code


def reworded(error: Exception) -> EngineError:
    written = str(error)
    found = re.search(r"(?:[Cc]ode:|error code) (-?\d+)", written)
    code = getattr(error, "code", None) or (int(found[1]) if found else 0)
    words = written.partition("Stack trace")[0].rpartition("DB::Exception")[2].lstrip(":. ")
    # What follows would repeat the query, which may hold values from the data.
    words = re.split(r"[.:,]? (?:[Ii]n scope|[Ww]hile (?:processing|executing)|\(version|\(for url)", words)[0]
    words = words.strip().rstrip(".")
    if code in _CREDENTIALS or code == 720 or (re.search(r"(?:status|response code) 40[13]\b", written) and not code):
        fix = "Check the resource's user and password, or CLICKHOUSE_USER and CLICKHOUSE_PASSWORD"
        return faults.bad_credentials(TITLE, fix, expired=code == 720)
    if code in _MISSING:
        name = re.search(r"(?:identifier|Table|Database) [`']?([^\s'`]+)", words)
        what = "database" if code == 81 else "table"
        return MissingTable(f"the {what} {name[1] if name else 'that it reads'} does not exist")
    if code in _RIGHTS:
        return faults.missing_right(TITLE, re.sub(r"^\S+: | \([A-Z_]+\)", "", words))
    if code in (159, 160):
        return faults.StatementTimeout()
    if code in _BUSY or (not code and re.search(r"(?:status|response code) (?:429|50[234])\b", written)):
        return faults.busy(TITLE)
    if code in _LIMITS or code == 394:
        return Unavailable(f"{TITLE} ended the query: {words}")
    if code == 102 or "is for clickhouse-client" in written or "BadStatusLine" in written:
        return faults.Refused(f"{TITLE} speaks another protocol on that port. A server needs HTTP, a resource native")
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if code in _NETWORK or (
        not code and kinds & {"OperationalError", "OSError", "EOFError", "HTTPError", "StreamFailureError"}
    ):
        return faults.network_fault(TITLE, error)
    return ServerError(words or type(error).__name__, code)
