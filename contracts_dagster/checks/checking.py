"""A whole contract against data, without Dagster."""

import glob
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

from contracts_dagster.checks.audit import audit, unchecked
from contracts_dagster.engines.interface import Store
from contracts_dagster.engines.registry import DATA, SERVERS
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.contract import Contract, Server
from contracts_dagster.model.durations import parse_moment
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.report import Check, Report
from contracts_dagster.sources.source import Given, how_to_give


def check(
    contract: Contract, data: object = None, *, server: str | None = None, now: datetime | str | None = None
) -> Report:
    """Checks every clause of a contract.

        report = check(contracts["order-events"], "orders.parquet")
        report = check(contracts["shop"], {"orders": frame, "customers": "customers.csv"})

    `data` is a frame, a path or glob, a DuckDB connection or database file, or a mapping of those by object. Without
    it, the data is on the contract's server: the one that `server` names, or else its only one. A time without a zone
    in `now` is in UTC. Raises ContractError for data that cannot be read.
    """
    if not isinstance(contract, Contract):
        fix = 'Pass one contract: check(load_contracts("contracts")["its-id"], data).'
        raise refusal("check()", f"Its first argument is a {type(contract).__name__}, not a contract.", fix)
    try:
        moment = parse_moment(now) if isinstance(now, str) else now
    except ValueError as error:
        raise refusal("check()", f"{error}.", "Correct `now`.") from None
    given: list[Given] = list(data.items()) if isinstance(data, Mapping) else [] if data is None else [(None, data)]
    if data is not None and not given:
        raise refusal("check()", "Its mapping of data is empty.", "Give it {object: data}.")
    return check_data(contract, given, server=server, now=moment)


def check_data(
    contract: Contract,
    given: Sequence[Given] = (),
    *,
    server: str | None = None,
    now: datetime | None = None,
    extra: Iterable[Clause] = (),
    objects: Collection[str] | None = None,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """`check`, with `extra` clauses such as consumers' rules, and for only some `objects`."""
    contract = replace(contract, clauses=(*contract.clauses, *extra))
    tables = contract.tables if objects is None else [contract.table(name) for name in objects]
    moment = now or datetime.now(UTC)
    checks: list[Check] = []
    rows: dict[str, int] = {}
    notes: list[str] = []
    with _open(contract, given, server, progress) as store:
        for table in tables:
            if (source := store.locate(table, contract.id)) is None:
                checks += unchecked(
                    contract.clauses_of(table), f"there is no data for {table.name}. {how_to_give(table.name)}"
                )
                continue
            found = audit(store.backend, contract, table, source, now=moment, locate=store.locate, progress=progress)
            checks += found.checks
            rows |= found.rows
            notes += found.notes
    if objects is None:
        checks += unchecked(
            (c for c in contract.clauses if c.object not in {t.name for t in tables}), "it is about no object"
        )
    return Report(
        contract=contract.id, version=str(contract.version), checks=tuple(checks), rows=rows, notes=tuple(notes)
    )


def parse_data(text: str) -> Given:
    """From `[OBJECT=]PATH`. An `=` in a path, as Hive partitions have, is part of the path."""
    name, equals, path = text.partition("=")
    in_path = "/" in name or os.sep in name or Path(f"{name}={path.replace(os.sep, '/').partition('/')[0]}").exists()
    hive_glob = equals and not in_path and any(Path().glob(f"{glob.escape(name)}=*/")) and path.startswith(("*", "?"))
    return (name, path) if equals and name and not in_path and not hive_glob else (None, text)


def _open(
    contract: Contract, given: Sequence[Given], server: str | None, progress: Callable[[str], None] | None
) -> AbstractContextManager[Store]:
    opened: AbstractContextManager[Store]
    if not given:
        chosen = _server(contract, server)
        opened = import_module(f"contracts_dagster.engines.{SERVERS[chosen.type]}").open_server(contract, chosen)
    elif home := next(filter(None, (DATA.get(type(data).__module__.partition(".")[0]) for _, data in given)), None):
        opened = import_module(f"contracts_dagster.engines.{home}").open_data(contract, given, contract.server(server))
    else:
        from contracts_dagster.engines.duckdb.connect import open_data

        # The data takes the server's place, but a copy of its database has the tables in the same schema.
        named = contract.server(server)
        schema = named.settings.get("schema") if named and (server or named.type == "duckdb") else None
        opened = open_data(contract, given, progress, schema)
    return opened


def _server(contract: Contract, name: str | None) -> Server:
    place = contract.document.place(("servers",))
    if (server := contract.server(name)) is None:
        if contract.servers:
            names = ", ".join(each.name for each in contract.servers)
            raise refusal(
                place, f"{contract.id} has several servers: {names}.", "Choose with --server, or give --data."
            )
        fix = "Give it with --data PATH (in Python, as check(contract, data)), or add a server to the contract."
        raise refusal(place, f"There is no data to check {contract.id} against.", fix)
    if server.type not in SERVERS:
        cause = f"The server {server.name} is of the type {server.type}, which cannot be checked directly."
        fix = f"Export its data and give that with --data, or use a server of a type among: {', '.join(SERVERS)}."
        raise refusal(contract.document.place(server.at), cause, fix)
    return server
