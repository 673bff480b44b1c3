"""The errors of Snowflake and of its connector, by their numbers, in our words."""

import re

from snowflake.connector import errors

from contracts_dagster.engines.warehouse import faults
from contracts_dagster.model import EngineError, MissingTable, Unavailable

TITLE = "Snowflake"
HIDDEN = ", or this role may not see it"
_EXPIRED = (390106, 390110, 390111, 390112, 390114, 390318)
_BUSY = (errors.ServiceUnavailableError, errors.TooManyRequests, errors.BadGatewayError, errors.GatewayTimeoutError)
_LOST = (
    OSError,
    errors.InternalServerError,
    errors.OperationalError,
    errors.OtherHTTPRetryableError,
    errors.RequestTimeoutError,
)
_RENEW = "Check the user and its password, key or token, in the resource or in the SNOWFLAKE_ variables"


def reworded(error: Exception) -> EngineError:
    code, state = getattr(error, "errno", None) or 0, getattr(error, "sqlstate", None) or ""
    words = str(getattr(error, "raw_msg", None) or error)
    if isinstance(error, KeyError) and error.args == ("success",):
        # When it is told not to retry, the connector drops an HTTP error that it would not have retried.
        return faults.Refused(f"{TITLE} or a proxy refused the request. Check the address, and log in again")
    if isinstance(error, _BUSY):
        return faults.busy(TITLE)
    if isinstance(error, errors.ProgrammingError) and 0 < code < 250_000:
        return _of_statement(code, state, words)
    if code in _EXPIRED or re.search("(?i)(token|password|session) (has )?expired", words):
        return faults.bad_credentials(TITLE, _RENEW, expired=True)
    # Older connectors have no number of its own for a 404.
    if isinstance(error, errors.ForbiddenError) or code == 290404 or words.startswith("404 Not Found"):
        return faults.Refused(f"{TITLE} has no such account, or refuses this machine. Check the account and the host")
    if code == 250002:
        return faults.Refused(f"the {TITLE} connection is closed")
    if isinstance(error, _LOST):
        return faults.network_fault(TITLE, error)
    if state in ("08001", "28000") or code // 1000 in (251, 390, 394):
        # Such as a locked user, a role that it lacks, a network policy or a demand for MFA.
        if not re.search("(?i)password|token", words):
            return faults.Refused(f"{TITLE} refused the login: {words.rstrip('.')}")
        return faults.bad_credentials(TITLE, _RENEW)
    return EngineError(f"{type(error).__name__}: {words}", quotes_data=True)


def _of_statement(code: int, state: str, words: str) -> EngineError:
    if code == 630 or "due to a timeout" in words:
        return faults.StatementTimeout()
    if code == 604:
        return Unavailable(f"its query was cancelled on {TITLE}")
    if code == 606:
        return faults.suspended(TITLE, "Name one that this role may use, and resume it or set its AUTO_RESUME")
    if code == 90073:
        return faults.suspended(TITLE, "Its resource monitor has reached its quota")
    if state == "42501":
        # Rights are to whole tables, so no part of the query would fare better.
        return Unavailable(str(faults.missing_right(TITLE, words)))
    if code in (2003, 2043) and (
        name := re.search("(?:Object|Table|Schema|Database) (?:'(.*?)' )?does not exist", words)
    ):
        return MissingTable(f"the table {name[1] or 'that it reads'} does not exist{HIDDEN}", caveat=HIDDEN)
    return EngineError(words, quotes_data="SQL compilation error" not in words)
