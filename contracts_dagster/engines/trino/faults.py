"""The errors of Trino and of its client, in our words."""

import re

import requests
from trino import exceptions

from contracts_dagster.engines.warehouse import faults
from contracts_dagster.model import EngineError, MissingTable, Unavailable

_LOGIN = "Check TRINO_USER with TRINO_PASSWORD, or TRINO_JWT, or the `auth` of the client"
_BUSY = ("SERVER_STARTING_UP", "SERVER_SHUTTING_DOWN", "QUERY_QUEUE_FULL", "NO_NODES_AVAILABLE")
_WORKER_LOST = ("TOO_MANY_REQUESTS_FAILED", "PAGE_TRANSPORT_", "REMOTE_HOST_GONE", "REMOTE_TASK_MISMATCH")
_STOPPED = ("ADMINISTRATIVELY_", "USER_CANCELED", "ABANDONED_QUERY", "QUERY_REJECTED", "EXCEEDED_SCAN", "EXCEEDED_CPU")


def reworded(error: Exception) -> EngineError:
    if isinstance(error, exceptions.TrinoQueryError):
        return _of_query(error)
    if isinstance(error, exceptions.TrinoAuthError):
        return faults.bad_credentials("Trino", _LOGIN)
    if isinstance(error, exceptions.HttpError):
        return _of_status(str(error))
    # The words of these quote the header, which may be the token.
    if isinstance(error, UnicodeEncodeError) or re.search("Invalid header value|in header value", str(error)):
        return faults.Refused("Trino cannot be sent a user, a catalog, a schema or a token with such characters")
    # Older clients leave an answer's JSON to requests, whose error for it passes for one of the network.
    is_garbled = isinstance(error, requests.JSONDecodeError)
    if isinstance(error, exceptions.TrinoConnectionError | requests.RequestException) and not is_garbled:
        return faults.network_fault("Trino", error)
    if isinstance(error, exceptions.TrinoDataError | OverflowError):
        return EngineError(f"Python has no such value: {error}", quotes_data=True)
    return Unavailable(f"Trino's client could not read the answer ({type(error).__name__}). Check the host and port")


def _of_query(error: exceptions.TrinoQueryError) -> EngineError:
    name, words = error.error_name or "", re.sub(r"^line \d+:\d+: ", "", error.message)
    if name in ("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND"):
        return MissingTable(f"the {words[0].lower()}{words[1:]}".replace("'", ""))
    if name == "PERMISSION_DENIED":
        denied = faults.missing_right("Trino", words.removeprefix("Access Denied: "))
        return denied if re.search("(?i)cannot (select|access|show)", words) else faults.Refused(str(denied))
    if name == "EXCEEDED_TIME_LIMIT" and "maximum time limit" in words:
        return faults.StatementTimeout()
    if name in _BUSY or (name == "GENERIC_INSUFFICIENT_RESOURCES" and "worker nodes" in words):
        return faults.busy("Trino")
    if name.startswith(_WORKER_LOST):
        return faults.Transient("Trino lost a worker during the query. Try again later")
    if name.startswith((*_STOPPED, "EXCEEDED_TIME")):
        return Unavailable(f"Trino stopped the query: {words}")
    if name == "QUERY_TEXT_TOO_LARGE":
        return EngineError(f"Trino takes no query this long. Raise its query.max-length: {words}")
    # A connector's error, such as a file that cannot be read, is the same for every part of the query.
    kind = Unavailable if error.error_type == "EXTERNAL" else EngineError
    return kind(words, quotes_data=words == error.message and not name.startswith("QUERY_HAS_TOO_MANY"))


def _of_status(words: str) -> EngineError:
    status = int(found[0]) if (found := re.search(r"\d{3}", words)) else 0
    if status == 401:
        return faults.bad_credentials("Trino", _LOGIN, expired="expired" in words.lower())
    if status == 403:
        return faults.Refused(f"Trino does not admit this user, or not over plain HTTP. {_LOGIN}")
    if status == 429 or status > 500:
        return faults.busy("Trino")
    return Unavailable(f"Trino answered with the HTTP status {status}. Check the host and port")
