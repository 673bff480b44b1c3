"""Says in plain words why a request failed. The client's own words hold the URL, and with it any SAS token."""

import os
import re

from contracts_dagster.model import ContractError, Place, Problem
from contracts_dagster.sources.storage.access import Access

_MARK = os.urandom(8).hex()
"""Random, so that no SQL rule can pass classified values off as our words."""
_STATUS = re.compile(r"status code:? (\d{3})")
_CODE = re.compile(r"<Code>([A-Za-z]{1,60})</Code>")
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "AuthenticationFailed", "InvalidToken")
_WRONG_REGION = ("PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException")


class StorageError(ContractError):
    """Object storage did not give what was asked of it."""


class Denied(StorageError):
    """The credentials are missing or wrong, or lack a right."""


class Changed(StorageError):
    """An object is no longer the one that was listed."""


def for_duckdb(error: StorageError) -> OSError:
    """DuckDB keeps only the text of what a file system raises."""
    return OSError(f"{_MARK}{error}")


def words_within(message: str) -> str | None:
    """Those of a StorageError, from an error of DuckDB's. They quote no data."""
    found = re.search(f"{_MARK}(.*)", message)
    return found[1].rstrip(".") if found else None


def changed(place: str) -> Changed:
    cause = "It was overwritten or deleted while it was read."
    return Changed(Problem(Place(place), cause, "Check it again once its writer is done."))


def explained(error: Exception, access: Access, key: str, *, listing: bool, tries: int | str) -> StorageError:
    # Without the URL and the object's name, which may hold any word.
    words = re.sub(r'https?://\S+|path: ".*"|at location .*?(?= not found)|for path .*?(?=: )', "", str(error))
    kind, place = type(error).__name__, access.url.root + key.removesuffix("/")
    status = int(found[1]) if (found := _STATUS.search(words)) else None
    code = found[1] if (found := _CODE.search(words)) else None
    answer = " ".join(str(part) for part in (status, code) if part)
    bucket = f"{'container' if access.url.provider == 'azure' else 'bucket'} {access.url.bucket}"
    server = access.endpoint or f"S3 in {access.options.get('region')}"

    def problem(cause: str, fix: str) -> Problem:
        return Problem(Place(place), cause, fix)

    if "token request" in words.lower() or (status is None and "credential" in words.lower()):
        return Denied(
            problem("The credentials cannot be used to sign in.", "Check that they are well formed and current.")
        )
    if code in ("NoSuchBucket", "ContainerNotFound") or (listing and status == 404 and not access.anonymous):
        return StorageError(problem(f"There is no {bucket} on {server}.", "Check its name, and the endpoint."))
    if code in _WRONG_REGION or "redirect without LOCATION" in words:
        fix = "Set AWS_REGION, or give the server a custom property `region`."
        return StorageError(problem(f"The {bucket} is not in the region {access.options.get('region')}.", fix))
    if code in (*_BAD_CREDENTIALS, "ExpiredToken") and not access.anonymous:
        fix = "Check that they are for this server and have not expired, and that the clock is right."
        return Denied(problem(f"The credentials were refused by {server} ({answer}).", fix))
    # Azure hides a private container from a stranger as if there were none.
    if status in (401, 403) or code == "PublicAccessNotPermitted" or (listing and status == 404):
        fix = access.anonymous or "Give these credentials the right to list it and to read its objects."
        return Denied(problem(f"Access to the {bucket} is denied ({answer}).", fix))
    if not listing and (status in (404, 412, 416) or kind in ("FileNotFoundError", "PreconditionError")):
        return changed(place)
    if status in (429, 503):
        cause = f"Requests are being throttled by {server} ({answer}), also after {tries} tries with growing pauses."
        return StorageError(problem(cause, "Try again later, or run fewer checks at once."))
    if status == 400 and not code:
        # The answer to a HEAD request has no body to say more. A listing is tried next, and will.
        return Denied(problem(f"The request was refused by {server} (400).", "Check the credentials and the region."))
    if status:
        return StorageError(problem(f"The answer of {server} is {answer}.", "Check the server, or try again later."))
    if kind == "InvalidPathError" or "path segment" in words or "illegal character" in words:
        cause = "The name of an object there has an empty part, `.`, `..` or a control character, and cannot be read."
        return StorageError(problem(cause, "Rename that object, or name a folder that does not hold it."))
    if "invalid list response" in words.lower() or "header" in words.lower().partition("debug source")[0]:
        return StorageError(problem(f"{server} does not answer as object storage does.", "Check the endpoint."))
    reasons = {"certificate": "its certificate is not trusted", "dns": "its name is not known", "timed": "it timed out"}
    reason = next((said for word, said in reasons.items() if word in words.lower()), "the connection failed")
    return StorageError(problem(f"{server} cannot be reached: {reason}.", "Check the endpoint, and the network."))
