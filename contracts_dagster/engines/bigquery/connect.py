"""Opens BigQuery: for a Dagster resource or IO manager, a client that a user gives, an address, or a server."""

import base64
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.addresses import settings_of
from contracts_dagster.model import EngineError

if TYPE_CHECKING:
    from google.cloud import bigquery

    from contracts_dagster.engines.bigquery.connection import BigQuery


def namespace(target: Target) -> tuple[str | None, str | None]:
    return target.setting("project"), target.setting("dataset")


def database(target: Target) -> object:
    """A query can read any project that its user may, but only tables of one location."""
    if target.resource is None:
        return target.setting("project"), target.setting("location")
    if _is_own(target):
        return tuple(_setting(target, key) for key in ("project", "location", "gcp_credentials", "dataset"))
    return target.resource


@contextmanager
def connect(target: Target) -> Iterator["BigQuery"]:
    target.require_driver("google.cloud.bigquery", "bigquery")
    from google.cloud import bigquery

    from contracts_dagster.engines.bigquery.connection import BigQuery

    where = (
        settings_of(target, "bigquery", ("project", "dataset"), ("location",))
        if target.server or target.address
        else {}
    )
    with ExitStack() as stack:
        if target.resource is not None:
            client, where = _of_resource(target, stack), {"dataset": _setting(target, "dataset")}
        elif target.data:
            fix = "Write check(contract, client), with every table in BigQuery."
            client = target.borrowed(bigquery.Client, "BigQuery client", fix)
        else:
            paying = os.environ.get("GOOGLE_CLOUD_PROJECT") or where.get("project")
            client = stack.enter_context(closing(_client(paying, where.get("location"))))
        yield BigQuery(client, target, where.get("project"), where.get("dataset"))


def _setting(target: Target, key: str) -> Any:
    own = getattr(target.resource, key, None)
    return own if isinstance(own, str) else target.config.get(key)


def _is_own(target: Target) -> bool:
    """Whether it is a resource or an IO manager's client that connects as dagster-gcp's own do."""
    opens = getattr(target.resource, "get_client", None) or getattr(target.resource, "connect", None)
    return getattr(opens, "__module__", "").startswith("dagster_gcp.")


def _of_resource(target: Target, stack: ExitStack) -> "bigquery.Client":
    from google.cloud import bigquery

    resource: Any = target.resource
    if isinstance(resource, bigquery.Client):
        return resource
    if hasattr(resource, "get_client") and not _is_own(target):
        with _logging_in():
            return stack.enter_context(resource.get_client())  # type: ignore[no-any-return]
    # dagster-gcp puts its key in GOOGLE_APPLICATION_CREDENTIALS, and refuses to while that is set. So its `get_client`
    # would fail inside a step that uses the key, and would make that step fail while we hold it.
    settings = (_setting(target, key) for key in ("project", "location", "gcp_credentials"))
    return stack.enter_context(closing(_client(*settings)))


def _client(project: str | None, location: str | None, key: str | None = None) -> "bigquery.Client":
    """`key` is a file of credentials in base64. Without one, Google's application default credentials apply."""
    import google.auth
    from google.cloud import bigquery

    with _logging_in(), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        load: Any = google.auth.load_credentials_from_dict
        credentials = load(json.loads(base64.b64decode(key)))[0] if key else None
        return bigquery.Client(project, credentials, location=location)


@contextmanager
def _logging_in() -> Iterator[None]:
    from contracts_dagster.engines.bigquery.jobs import LOG_IN

    try:
        yield
    # A key that is malformed fails in many ways, and the error may quote it.
    except Exception as error:  # noqa: BLE001
        cause = f"no usable credentials or project were found for BigQuery ({type(error).__name__})"
        raise EngineError(f"{cause}. {LOG_IN}") from None
