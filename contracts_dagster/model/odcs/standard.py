"""Validates a document against the JSON Schema of the Open Data Contract Standard."""

import json
import shlex
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from contracts_dagster.model.document import MAX_DEPTH, Document, Pointer
from contracts_dagster.model.odcs.older import is_3_0, too_new, upgrade
from contracts_dagster.model.odcs.reader import Reader
from contracts_dagster.model.odcs.unreadable import set_aside, set_aside_untyped_options
from contracts_dagster.model.problems import ContractError, Place, Problem, nearest
from contracts_dagster.model.validation import Fault, Schema, faults

_NO_PROMISES = ("servers", "team", "support", "roles", "price", "description")
_PLACEHOLDERS = {"apiVersion": "v3.2.0", "kind": "DataContract", "id": "unknown", "version": "0"}
_DCS_KEY = "dataContractSpecification"


def older_format(place: Place) -> Problem:
    """The problem to report for a file in the Data Contract Specification, which ODCS has replaced."""
    fix = f"Convert it: contracts import dcs {shlex.quote(place.file)} --output NAME.odcs.yaml"
    return Problem(place, "This is in the Data Contract Specification (DCS), and only ODCS is read.", fix)


def upgrade_and_validate(reader: Reader) -> None:
    """Upgrades the document's data in place and validates it.

    Invalid parts are then removed, so that the rest can still be read and one run reports every error.
    """
    document = reader.document
    if not isinstance(document.data, dict):
        cause = "The file is empty." if document.data is None else "The file is not a mapping of keys."
        raise ContractError(document.problem((), cause, "Start from what `contracts init` writes."))
    if _DCS_KEY in document.data and "apiVersion" not in document.data:
        raise ContractError(older_format(document.place((_DCS_KEY,))))
    if ("version",) in document.spellings and not isinstance(document.data["version"], bool):
        document.data["version"] = document.spellings["version",]
    reader.problems.extend(too_new(document))
    if is_3_0(document):
        upgrade(document)
    removals = (set_aside_untyped_options, _drop_unknown_key, set_aside)
    # A fault may hide others, which show once it is out of the way.
    for _ in range(6):
        found = faults(document, _schema(), "the contract")
        if not [fault for fault in found if any(remove(reader, fault) for remove in removals)]:
            break
    for fault in found:
        reader.refuse(fault.at, fault.cause, fault.fix)
    if found and not _drop_invalid(document, found):
        reader.raise_errors()


def _drop_unknown_key(reader: Reader, fault: Fault) -> bool:
    """Removes an unknown key if ODCS 3.0 allows it, or its section holds no promises. True if it was removed."""
    at, holder = fault.at, reader.document.get(fault.at[:-1])
    if not fault.unknown_key or len(at) < 2 or not isinstance(holder, dict) or "logicalTypeOptions" in at[:-1]:
        return False
    if is_3_0(reader.document):
        reader.warn(at, f"{fault.cause} Nothing enforces it.", fault.fix)
    elif at[0] in _NO_PROMISES or {*at[:-1]} & {"authoritativeDefinitions", "synonyms", "context"}:
        reader.faults.append(reader.document.problem(at, fault.cause, fault.fix))
    else:
        return False
    reader.unknown[at] = value = holder.pop(at[-1], None)
    # What its author meant to hide stays hidden.
    on_property = at[0] == "schema" and (at[-3] == "properties" or at[-2] == "items")
    if on_property and (label := _classification_in({at[-1]: value})) and not _classification_in(holder, depth=1):
        holder["classification"] = label
    return True


def _classification_in(value: Any, depth: int = MAX_DEPTH) -> str | None:
    """The first classification other than `public`, also under a misspelt key."""
    entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in entries if depth else ():
        if isinstance(inner, str) and inner.strip().lower() not in ("", "public"):
            if nearest(str(key), ["classification"], cutoff=0.8):
                return inner
        elif found := _classification_in(inner, depth - 1):
            return found
    return None


def server_keys(type_: str) -> tuple[list[str], list[str]] | None:
    """The keys that the standard gives a type of server, and those that it demands. None if it has no such type."""
    definitions = _schema()["$defs"]
    for part in definitions["Server"]["allOf"]:
        wanted = part["if"]["properties"]["type"]
        if type_ in wanted.get("enum", [wanted.get("const")]):
            source = definitions["ServerSource"][part["then"]["$ref"].rpartition("/")[2]]
            return list(source["properties"]), source.get("required", [])
    return None


@cache
def rule_schema() -> Schema:
    """The standard's schema for one quality rule."""
    return {"$schema": _schema()["$schema"], "$ref": "#/$defs/DataQuality", "$defs": _schema()["$defs"]}


@cache
def _schema() -> Schema:
    # Found without importing the package's pydantic models, which would double the time of `contracts lint`.
    package = find_spec("open_data_contract_standard")
    assert package and package.origin
    schema: dict[str, Any] = json.loads(Path(package.origin).with_name("schema.json").read_bytes())
    for part in schema["$defs"]["SchemaBaseProperty"]["allOf"]:
        # The standard's text lets a property leave out `logicalType`. Its schema then demands the keys of a map.
        if "required" in part.get("then", ()):
            part["if"]["required"] = ["logicalType"]
    # The standard has it only on other types of server. Lint says so.
    schema["$defs"]["ServerSource"]["LocalServer"]["properties"]["delimiter"] = {"type": "string"}
    return schema


def _drop_invalid(document: Document, found: list[Fault]) -> bool:
    """Removes the invalid values, then whatever is incomplete without them. True if the rest is valid."""
    gaps: set[Pointer] = set()
    for _ in range(6):
        for fault in found:
            at = fault.at
            while at and isinstance(at[-1], int) and at not in gaps and not isinstance(document.get(at), dict):
                at = at[:-1]
            holder = document.get(at[:-1])
            if at and isinstance(holder, dict):
                holder.pop(at[-1], None)
            elif isinstance(holder, list):
                # None, not a deletion, so that later items keep their indexes and thus their lines.
                holder[int(at[-1])] = None
                gaps.add(at)
        for key, value in _PLACEHOLDERS.items():
            document.data.setdefault(key, value)
        if not (found := [fault for fault in faults(document, _schema(), "it") if fault.at not in gaps]):
            return True
    return False
