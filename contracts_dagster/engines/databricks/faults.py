"""The errors of Databricks' connector and SDK, in our words."""

import re

from databricks.sql.exc import DatabaseError, RequestError
from urllib3.exceptions import HTTPError

from contracts_dagster.engines.spark.errors import missing_table, server_words
from contracts_dagster.engines.warehouse import faults
from contracts_dagster.model import EngineError, MissingTable, Unavailable

_TITLE = "Databricks"
_RENEW = "Renew DATABRICKS_TOKEN or DATABRICKS_CLIENT_SECRET, or the resource's credentials"
_BEFORE_ROWS = r"SQLSTATE: (?:42|0A)|\[(?:PARSE_|UNRESOLVED_|DATATYPE_MISMATCH|UNSUPPORTED_|AMBIGUOUS_|CONFIG_)"


def http_status(error: Exception) -> int | None:
    found = re.search(r"too many (\d{3}) error responses", str(error))
    return int(found[1]) if found else error.context.get("http-code") if isinstance(error, RequestError) else None


def fault(error: Exception) -> EngineError:
    if isinstance(error, DatabaseError) and not isinstance(error, RequestError):
        return _of_statement(str(error.message))
    status = http_status(error)
    words = str(getattr(error, "context", {}).get("error-message") or error).strip(": ")
    if re.search(r"(?i)invalid_client|invalid access token|token (is |has )?expired", words) or status == 401:
        return faults.bad_credentials(_TITLE, _RENEW, expired="expired" in words.lower())
    if status == 403:
        return faults.Refused(str(faults.missing_right(_TITLE, words)))
    if status in (400, 404) and re.search(r"(?i)stopped|terminated|not running|deleted", words):
        return faults.suspended(_TITLE, "Start it, or choose another in DATABRICKS_WAREHOUSE_ID")
    if status == 404:
        return faults.Refused(f"{_TITLE} has no such SQL warehouse. Check DATABRICKS_WAREHOUSE_ID and the host")
    if status in (408, 429, 500, 502, 503, 504):
        return faults.busy(_TITLE)
    if isinstance(error, TimeoutError) and words.startswith("Timed out after"):
        # The SDK has tried for minutes already, to find where OAuth tokens come from.
        return faults.Refused(str(faults.network_fault(_TITLE, error)))
    if isinstance(error, OSError | HTTPError) or (isinstance(error, RequestError) and status in (None, 200)):
        return faults.network_fault(_TITLE, error)
    return faults.Refused(f"{_TITLE} cannot be used: {words}")


def _of_statement(written: str) -> EngineError:
    words = server_words(written)
    if missing := missing_table(words):
        return missing
    if re.match(r"\[(?:NO_SUCH_CATALOG_EXCEPTION|CATALOG_NOT_FOUND|UC_NOT_ENABLED|REQUIRES_SINGLE_PART_NAME)", words):
        return MissingTable(f"the table's catalog does not exist: {words}")
    if re.match(r"\[(?:INSUFFICIENT_PERMISSIONS|UNAUTHORIZED_ACCESS)|(?:\S+: )?PERMISSION_DENIED", words):
        # Rights are to whole tables, so no part of the query would fare better.
        return Unavailable(str(faults.missing_right(_TITLE, words)))
    if re.match(r"\[QUERY_EXECUTION_TIMEOUT|(?:Query|Statement) has (?:been )?timed out", words):
        return faults.StatementTimeout()
    if words.startswith("Invalid SessionHandle"):
        return faults.Transient(f"{_TITLE} has ended the session, as it does when a warehouse stops")
    return EngineError(words, quotes_data=not re.search(_BEFORE_ROWS, written))
