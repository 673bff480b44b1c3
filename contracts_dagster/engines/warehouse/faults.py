"""Why a warehouse does not answer, in the same words for all. A driver's own message may hold a secret."""

import re

from contracts_dagster.model import EngineError, Unavailable


class Refused(Unavailable):
    """Nothing will work until someone acts, so the connection sends no more."""


class Transient(Unavailable):
    """A fault that may pass, such as a lost connection or a rate limit. A statement that only reads is retried."""


class StatementTimeout(Unavailable):
    """The server ended the statement at its time limit, or we did."""

    def __init__(self, seconds: float = 0) -> None:
        super().__init__(f"its query took over {seconds:g} seconds. Allow it more in CONTRACTS_QUERY_SECONDS")


def bad_credentials(title: str, fix: str, *, expired: bool = False) -> Refused:
    what = "says that the credentials have expired" if expired else "refused the credentials, or was given none"
    return Refused(f"{title} {what}. {fix}")


def suspended(title: str, fix: str) -> Refused:
    return Refused(f"the {title} warehouse is suspended, or none is chosen. {fix}")


def missing_right(title: str, words: str) -> EngineError:
    """`words` are the server's, which name the right and the object."""
    return EngineError(f"{title} denies this user a right: {words.rstrip('.')}. Grant it, or use another role")


def busy(title: str) -> Transient:
    return Transient(f"{title} is starting or overloaded, or limits the rate of queries. Try again later")


def network_fault(title: str, error: BaseException) -> Unavailable:
    """For an error of the transport."""
    words = f"{type(error).__name__} {error}"
    if re.search(r"(?i)certificate|wrong_version_number", words):
        return Refused(f"TLS with {title} could not be set up. Check its port and its certificate")
    causes = {
        "refused": "nothing listens at its address",
        "resol|getaddrinfo|name or service": "its host name is not known",
        "timeout|timed out": "it did not answer in time",
    }
    cause = next((cause for sign, cause in causes.items() if re.search(sign, words, re.I)), "the connection was lost")
    return Transient(f"{title} cannot be reached: {cause}")
