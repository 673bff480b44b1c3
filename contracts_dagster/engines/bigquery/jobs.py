"""The settings of a query job, and what its errors mean."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud import bigquery

from contracts_dagster.engines.warehouse import faults
from contracts_dagster.engines.warehouse.connection import Statement
from contracts_dagster.model import EngineError, MissingTable, Unavailable

CAP_VARIABLE = "CONTRACTS_MAX_BYTES_BILLED"
LOG_IN = "Run `gcloud auth application-default login`, or give a key in GOOGLE_APPLICATION_CREDENTIALS or the resource"
ONCE: Any = {"retry": None, "timeout": 60}
"""For a call of the client, which by itself would try again for ten minutes."""
_KEY = "destinationEncryptionConfiguration"
_INHERITED = ("labels", "reservation", "priority", "defaultDataset", _KEY)
_TRANSIENT = ("backendError", "badGateway", "internalError", "jobBackendError", "jobInternalError", "tableUnavailable")


def byte_cap(client: bigquery.Client) -> int | None:
    """The most bytes that one query may be billed for. Raises EngineError."""
    written, default = os.environ.get(CAP_VARIABLE), client.default_query_job_config
    if written and not (written.isdecimal() and 0 < int(written) < 2**63):
        raise EngineError(f"{CAP_VARIABLE} is `{written}`. Set it to a number of bytes, such as 10000000000")
    return min(filter(None, (int(written or 0), default and default.maximum_bytes_billed)), default=None)


def job_config(client: bigquery.Client, statement: Statement, **query: object) -> bigquery.QueryJobConfig:
    """`query` are fields of the REST API's query job. Those that are None are left out."""
    default = client.default_query_job_config
    inherited: dict[str, Any] = default.to_api_repr() if default else {}
    # The client fills in what is not named. A default such as a destination table or legacy SQL must not apply.
    job, own = (
        {k: v if k in _INHERITED else None for k, v in it.items()} for it in (inherited, inherited.get("query", {}))
    )
    job["labels"] = (job.get("labels") or {}) | labels(statement.tag)
    job["jobTimeoutMs"] = timeout_ms(statement)
    if statement.writes and _KEY in own:
        # BigQuery refuses a job's own key for DDL and scripts. A new table gets that of its dataset.
        own[_KEY] = None
    job["query"] = own | {"useLegacySql": False} | {key: value for key, value in query.items() if value is not None}
    config: Any = bigquery.QueryJobConfig.from_api_repr(job)
    return config  # type: ignore[no-any-return]


def timeout_ms(statement: Statement) -> str:
    return str(max(round(statement.seconds * 1000), 1))


def labels(tag: Mapping[str, str]) -> dict[str, str]:
    """A value has at most 63 lower-case letters, digits, `_` and `-`. One that is cut ends in a hash of the whole."""
    plain = {key: re.sub("[^a-z0-9_-]", "_", value.lower()) for key, value in tag.items()}
    return {
        key: value if len(value) <= 63 else f"{value[:54]}-{hashlib.sha256(tag[key].encode()).hexdigest()[:8]}"
        for key, value in plain.items()
    }


def fault(error: Exception) -> EngineError:
    error = error.cause if isinstance(error, RetryError) and error.cause else error
    if isinstance(error, TransportError | OSError):
        return faults.network_fault("BigQuery", error)
    if isinstance(error, GoogleAuthError) and error.retryable:
        return faults.busy("BigQuery")
    if isinstance(error, GoogleAuthError) or getattr(error, "code", None) == 401:
        return faults.bad_credentials("BigQuery", LOG_IN, expired=bool(re.search("(?i)expired|reauth", str(error))))
    if not isinstance(error, GoogleAPICallError):
        return EngineError(f"BigQuery's client failed: {type(error).__name__}: {error}", quotes_data=True)
    # Not the error's own text, which has the URL and the SQL.
    first = next((each for each in error.errors if isinstance(each, dict)), {})
    reason, words = first.get("reason"), str(first.get("message") or f"it answered with the status {error.code}")
    if reason == "bytesBilledLimitExceeded":
        fix = f"Raise it in {CAP_VARIABLE} and the client's maximum_bytes_billed, or give the table a `window`"
        return Unavailable(f"its query is over the byte cap, and was not billed: {words.rstrip('.')}. {fix}")
    if reason == "timeout" or (reason == "stopped" and "timed out" in words):
        return faults.StatementTimeout()
    if reason in ("rateLimitExceeded", "jobRateLimitExceeded", *_TRANSIENT):
        return faults.busy("BigQuery")
    if not reason and error.code in (408, 429, 500, 502, 503, 504):
        return faults.busy("BigQuery")
    if reason in ("billingNotEnabled", "accessNotConfigured", "blocked", "quotaExceeded", "policyViolation"):
        return faults.Refused(f"BigQuery runs no queries for this project: {words}")
    if reason == "stopped":
        return Unavailable(f"its query was cancelled in BigQuery: {words}")
    if reason == "accessDenied" or (error.code == 403 and reason != "responseTooLarge"):
        denied = faults.missing_right("BigQuery", words)
        return faults.Refused(str(denied)) if "bigquery.jobs.create" in words else denied
    if reason == "notFound" and (found := re.match(r"Not found: (Table|Dataset) (\S+)", words)):
        return MissingTable(f"the {found[1].lower()} {found[2].replace(':', '.')} does not exist")
    # Only an error of compiling has a position in the SQL.
    return EngineError(words, quotes_data=not re.search(r" at \[\d+:\d+\]$|^Cannot query over table ", words))
