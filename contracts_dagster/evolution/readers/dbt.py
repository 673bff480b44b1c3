"""A dbt manifest as a pipeline."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from contracts_dagster.engines.registry import namespace
from contracts_dagster.evolution.readers.graph import Node, Pipeline
from contracts_dagster.model import Contract, ContractError, Table, folded, read_bytes, refusal
from contracts_dagster.model.dbt_tables import (
    DbtTable,
    adapter_dialect,
    dbt_table,
    manifest_path,
    owner_name,
    target_database,
)
from contracts_dagster.model.names import QualifiedName

Entry = Mapping[str, Any]
_SECTIONS = ("nodes", "sources", "exposures", "semantic_models", "metrics", "saved_queries")
_CONFIG = re.compile(r"\{#.*?#\}|\{%.*?%\}|\{\{-?\s*config\(.*?\}\}", re.DOTALL)
_CALL = re.compile(r"\{\{.*?\}\}", re.DOTALL)


def read_manifest(path: Path) -> Pipeline:
    """From the file, or from a project that has one. Raises ContractError."""
    path = manifest_path(path)
    fix = "Run `dbt compile`, and give its target/manifest.json."
    if not path.exists():
        raise refusal(str(path), "There is no such file.", fix)
    content = read_bytes(path, whole=True)
    try:
        manifest = json.loads(content)
        if "manifest" not in manifest["metadata"].get("dbt_schema_version", "manifest"):
            raise refusal(str(path), "This is another of dbt's files than its manifest.", fix)
        nodes = manifest_nodes(manifest)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise refusal(str(path), "This is not a dbt manifest, or not a whole one.", fix) from None
    return Pipeline(nodes, partial(dbt_holders, nodes))


def node_id(manifest: Entry, unique_id: str) -> str:
    """Two projects may each build the models of one package."""
    return f"{manifest['metadata'].get('project_name')}: {unique_id}"


def manifest_nodes(manifest: Entry) -> list[Node]:
    target = target_database(manifest)
    entries = {name: entry for section in _SECTIONS for name, entry in (manifest.get(section) or {}).items()}
    if absent := [it for entry in entries.values() for it in _parents(entry) if it not in entries and _is_table(it)]:
        raise LookupError(absent[0])
    kept = {name: it for name, it in entries.items() if it["resource_type"] not in ("test", "analysis", "operation")}
    return [_node(manifest, name, entry, target) for name, entry in kept.items()]


def _parents(entry: Entry) -> Sequence[str]:
    parents: Sequence[str] = (entry.get("depends_on") or {}).get("nodes") or ()
    return parents if entry["resource_type"] != "test" else ()


def _is_table(unique_id: str) -> bool:
    return unique_id.startswith(("model.", "source.", "seed.", "snapshot."))


def _node(manifest: Entry, unique_id: str, entry: Entry, target: str | None) -> Node:
    kind, name, project = entry["resource_type"], entry["name"], manifest["metadata"].get("project_name")
    name = f"{name}.v{entry['version']}" if entry.get("version") is not None else name
    sql, untraced = entry.get("compiled_code") or entry.get("compiled_sql"), ""
    raw = entry.get("raw_code") or entry.get("raw_sql") or ""
    if kind == "model" and not (raw or sql or _parents(entry)) and entry.get("package_name") != project:
        kind = "source"  # Another project's public model.
    if kind in ("source", "seed"):
        sql = None
    elif kind not in ("model", "snapshot"):
        sql, untraced = None, f"the {kind.replace('_', ' ')} {name} names no columns"
    elif entry.get("language") == "python":
        sql, untraced = None, f"{name} is a Python model"
    elif not sql:
        # This still shows the tables that it names outright.
        sql, untraced = _CALL.sub("jinja", _CONFIG.sub(" ", raw)), "the manifest has no compiled SQL: run `dbt compile`"
    table = dbt_table(manifest, entry, target) if _is_table(unique_id) else None
    asset_key = (_meta(entry).get("dagster") or {}).get("asset_key") or ()
    return Node(
        id=node_id(manifest, unique_id),
        name=name,
        kind=kind,
        parents=tuple(node_id(manifest, parent) for parent in _parents(entry)),
        project=project,
        owner=_owner(manifest, entry),
        file=entry.get("original_file_path"),
        other_names=tuple(filter(None, (entry["name"], entry.get("label"), "/".join(asset_key)))),
        table=table and replace(table, exact=False),
        columns=tuple(entry.get("columns") or ()),
        sql=sql,
        dialect=adapter_dialect(manifest["metadata"].get("adapter_type") or ""),
        untraced=untraced,
    )


def _meta(entry: Entry) -> Entry:
    return {**(entry.get("meta") or {}), **((entry.get("config") or {}).get("meta") or {})}


def _owner(manifest: Entry, entry: Entry) -> str | None:
    groups = (manifest.get("groups") or {}).values()
    of_group = next((group.get("owner") for group in groups if group["name"] == entry.get("group")), None)
    return owner_name(entry.get("owner") or _meta(entry).get("owner") or of_group)


def dbt_holders(nodes: Sequence[Node], contract: Contract, table: Table) -> list[str]:
    """The models, seeds and sources that may be this table. Where several may, all of them count."""
    stored = [node for node in nodes if node.kind in ("model", "snapshot", "seed", "source")]
    if table.asset_key and (keyed := [it.id for it in stored if "/".join(table.asset_key) in it.other_names]):
        return keyed
    is_whole = any(it.table and it.table.is_called(table.physical_name) for it in stored)
    own = table.stored_name if is_whole else table.qualified or table.stored_name
    name, places = own.name, places_of(contract, table, own)
    called = [it for it in stored if it.table and it.table.is_called(name)]
    there = [it for it in called if any(it.table and it.table.is_in(at.schema, at.database) for at in places)]
    named = called or [it for it in stored if folded(it.name) == folded(name)]
    # A model's schema follows the target that CI chose, but a source says where it is.
    return [it.id for it in there or named if there or not (places and it.table and it.kind == "source")]


def places_of(contract: Contract, table: Table, own: QualifiedName) -> list[DbtTable]:
    """The table in the schema that its name gives, or else in each that the contract's servers name."""

    def namespaces() -> Iterator[tuple[str | None, str | None]]:
        for server in contract.servers:
            with suppress(ContractError):
                yield namespace(contract, server)

    known = [
        (catalog, schema) for catalog, schema in ([(own.catalog, own.schema)] if own.schema else namespaces()) if schema
    ]
    if any("${" in schema for _, schema in known):
        return []
    return [DbtTable(table.name, own.name, schema, catalog, exact=False) for catalog, schema in known]
