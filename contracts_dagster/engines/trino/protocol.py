"""Statements on the address and the login of a client that may be borrowed. Nothing of that client is changed."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from trino.client import ClientSession, TrinoQuery, TrinoRequest
from trino.dbapi import Connection as Client
from trino.transaction import NO_TRANSACTION

from contracts_dagster.engines.warehouse.connection import Statement

REQUEST_SECONDS = (5.0, 20.0)
"""To connect, and for each answer. The server answers a poll within a second or so, however long the query runs."""
POLLS = 3
"""How often the next page of a running query is asked for, before the whole query is given up."""


class _Request(TrinoRequest):
    def post(self, *arguments: Any, **options: Any) -> Any:
        """Sent once, since `Warehouse.send` tries again. Only polls are left to the client: they save a second scan."""
        response = super().post(*arguments, **options)
        self.max_attempts = POLLS
        return response


def results(client: Client, statement: Statement) -> Iterator[Any]:
    """Runs a statement and yields its rows. Its `handle` is then the client's query, which knows the columns."""
    statement.handle = TrinoQuery(_request(client, statement), statement.sql)
    try:
        yield from statement.handle.execute()
    except BaseException:
        # Where only the connection failed, the server would go on with it for minutes.
        with suppress(Exception):
            statement.handle.cancel()
        raise


def tables_read(client: Client, statement: Statement) -> list[dict[str, Any]]:
    """Those that a statement has read as its own user, with their row filters and masks. Empty where that is hidden."""
    request = _request(client, statement)
    response = request.get(request.get_url(f"/v1/query/{statement.handle.query_id}?pruned=true"))
    if response.status_code in (403, 404, 410):
        return []
    if not response.ok:
        request.raise_response_error(response)
    about = response.json()
    # What a view reads as its owner is the same for everyone.
    return [table for table in about.get("referencedTables", ()) if table["authorization"] == about["session"]["user"]]


def _request(client: Client, statement: Statement) -> TrinoRequest:
    # A client keeps what USE and SET have changed in private. A request writes into its HTTP session's headers.
    theirs, http = client._client_session, copy.copy(client._http_session)
    http.headers = http.headers.copy()
    # With the second, Trino would take a partition that has no rows for the newest.
    ours = {"query_max_run_time": f"{statement.seconds:f}s", "optimize_metadata_queries": "false"}
    session = ClientSession(
        **{key: getattr(theirs, key) for key in ("user", "authorization_user", "catalog", "schema", "source")},
        headers=theirs.headers,
        extra_credential=theirs.extra_credential,
        properties=theirs.properties | ours,
        client_tags=[*theirs.client_tags, *(f"{key}={quote(value)}" for key, value in statement.tag.items())],
        transaction_id=NO_TRANSACTION,
        timezone="UTC",
    )
    session.roles = dict(theirs.roles)
    return _Request(client.host, client.port, session, http, client.http_scheme, client.auth, 1, REQUEST_SECONDS)
