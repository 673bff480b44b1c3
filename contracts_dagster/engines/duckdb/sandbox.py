"""What a SQL rule may do in DuckDB: read tables and views, and compute.

DuckDB's own switch for files and the network holds for a whole database and cannot be turned on again, so it is no use
on a connection that an asset goes on with. Instead the exact text that will run is parsed by DuckDB, which binds and
reads nothing for it, and everything in the tree has to be known as harmless.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from contracts_dagster.model.errors import EngineError
from contracts_dagster.model.trees import text

Execute = Callable[[str], list[tuple[Any, ...]]]

_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_SOURCES = {"BASE_TABLE", "SUBQUERY", "JOIN", "TABLE_FUNCTION", "EXPRESSION_LIST", "PIVOT", "EMPTY"}
_ROW_MAKERS = {"range", "generate_series", "unnest", "json_each", "json_tree", "repeat"}
# The first binds SQL that it is given as text. The others tell what the session knows, such as passwords.
_REACHING = {"json_serialize_plan", "current_setting", "getvariable", "getenv"}
_HARMLESS_EFFECTS = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "error"}
_SYNTAX = {"unnest", "unlist"}


def vet(sql: str, execute: Execute, require: Callable[[Sequence[str]], None]) -> None:
    """Raises EngineError for anything but one query over what the catalog already has."""
    pending, seen = [sql], set[str]()
    while pending:
        nodes = list(_nodes(_parsed(pending.pop(), execute)))
        _vet_sources(nodes, require)
        _vet_types({node["type_name"].lower() for node in nodes if node.get("class") == "TYPE"}, execute)
        names = {node["function_name"].lower() for node in nodes if "function_name" in node} - seen - _SYNTAX
        seen |= names
        pending += [f"SELECT {body}" for body in _vet_functions(names, execute)]


def _parsed(sql: str, execute: Execute) -> Any:
    parsed = json.loads(execute(f"SELECT json_serialize_sql({text(sql).sql('duckdb')})")[0][0])
    if parsed["error"] and parsed.get("error_type") == "parser":
        raise EngineError(f"its query is not valid: {parsed['error_message']}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise _refused("is not one SELECT")
    return parsed["statements"][0]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
        pending += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def _vet_sources(nodes: list[dict[str, Any]], require: Callable[[Sequence[str]], None]) -> None:
    defined = {str(entry["key"]).lower() for node in nodes if "cte_map" in node for entry in node["cte_map"]["map"]}
    for node in nodes:
        kind = node.get("type")
        if "cte_map" in node and kind not in _QUERIES:
            raise _refused("is not one SELECT")
        if "sample" not in node or "alias" not in node:
            continue
        if kind not in _SOURCES:
            raise _refused("reads from what is not a table")
        if kind == "TABLE_FUNCTION" and (name := node["function"].get("function_name", "")).lower() not in _ROW_MAKERS:
            raise _refused(f"reads from the function {name}")
        if kind == "BASE_TABLE":
            path = node["qualified_name"]["path"]
            # Outside its scope, the name of a WITH query is looked up like any other, so it must not pass for a file.
            if len(path) > 1 or path[0].lower() not in defined or any(mark in path[0] for mark in "./\\:"):
                require(path)


def _vet_types(names: set[str], execute: Execute) -> None:
    # DuckDB would fetch the extension that has an unknown type or function.
    known = {name for (name,) in execute("SELECT DISTINCT lower(type_name) FROM duckdb_types()")} if names else set()
    if unknown := sorted(names - known - {"array"}):
        raise EngineError(f"its query uses the type {unknown[0]}, which this database does not have")


def _vet_functions(names: set[str], execute: Execute) -> list[str]:
    """Gives the bodies of the user's macros among them, which have to be vetted in turn."""
    if not names:
        return []
    found = execute(
        "SELECT lower(function_name), has_side_effects, if(internal, NULL, macro_definition), function_type "
        f"FROM duckdb_functions() WHERE lower(function_name) IN ({', '.join(text(n).sql('duckdb') for n in names)})"
    )
    for name, effects, body, kind in found:
        if name in _REACHING or (effects and name not in _HARMLESS_EFFECTS) or (body and kind == "table_macro"):
            raise _refused(f"calls {name}")
    if unknown := sorted(names - {name for name, *_ in found}):
        raise EngineError(f"its query calls {unknown[0]}, which is no function of this database")
    return [body for _, _, body, _ in found if body]


def _refused(fault: str) -> EngineError:
    return EngineError(f"its query {fault}, and a SQL rule may only read tables")
