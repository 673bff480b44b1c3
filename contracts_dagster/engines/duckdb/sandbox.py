"""What a SQL rule may do in DuckDB: read tables and views, and compute, for a limited time.

DuckDB's own switch for files and the network holds for a whole database and cannot be turned on again, so it is no use
on a connection that an asset goes on with. Instead the exact text that will run is parsed by DuckDB, which binds and
reads nothing for it, and everything in the tree has to be known as harmless.
"""

import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from contracts_dagster.model import EngineError, RuleTimeout
from contracts_dagster.model.trees import text

Execute = Callable[[str], list[tuple[Any, ...]]]

_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_SOURCES = {"BASE_TABLE", "SUBQUERY", "JOIN", "TABLE_FUNCTION", "EXPRESSION_LIST", "PIVOT", "EMPTY"}
_EXPRESSIONS = {"BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT", "FUNCTION"}
_EXPRESSIONS |= {"LAMBDA", "OPERATOR", "POSITIONAL_REFERENCE", "STAR", "SUBQUERY", "TYPE", "WINDOW"}
_OTHER_NODES = re.compile(
    "(ORDER|LIMIT|LIMIT_PERCENT|DISTINCT)_MODIFIER|ORDER_DEFAULT|ASCENDING|DESCENDING|INVALID"
    "|(GENERIC|DECIMAL|STRING|LIST|ARRAY|STRUCT|ENUM|GEO|USER|UNBOUND)_TYPE_INFO"
)
# Where DuckDB 2, 1.5 and 1.4 put the name of a type that is looked up in the catalog.
_TYPE_NAME_KEYS = {"TYPE": "type_name", "UNBOUND_TYPE_INFO": "name", "USER_TYPE_INFO": "user_type_name"}
_ROW_MAKERS = {"range", "generate_series", "unnest", "json_each", "json_tree", "repeat"}
# The first binds SQL that it is given as text. The others reveal the session's state, such as passwords.
_FORBIDDEN = {"json_serialize_plan", "current_setting", "getvariable", "getenv", "vector_type"}
_HARMLESS_EFFECTS = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "error"}
_SYNTAX = {"unnest", "unlist"}
# DuckDB 1.4 does not list these among its functions.
_WINDOW_FUNCTIONS = {"row_number", "rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist", "ntile", "fill"}
_WINDOW_FUNCTIONS |= {"lag", "lead", "first_value", "last_value", "nth_value"}


def vet(sql: str, execute: Execute, require: Callable[[Sequence[str]], None]) -> None:
    """Raises EngineError for anything but one query over what the catalog already has."""
    pending, seen = [sql], set[str]()
    while pending:
        nodes = list(_nodes(_parsed(pending.pop(), execute)))
        for node in nodes:
            _vet_node(node)
        for path in _tables(nodes):
            require(path)
        _vet_types(_type_names(nodes), execute)
        names = {node["function_name"].lower() for node in nodes if "function_name" in node} - seen - _SYNTAX
        seen |= names
        pending += [f"SELECT {body}" for body in _vet_functions(names, execute)]


@contextmanager
def time_limit(interrupt: Callable[[], None], seconds: float) -> Iterator[None]:
    """If the block takes longer, interrupts it and raises RuleTimeout. DuckDB 1 has no such limit of its own."""
    ended, expired = threading.Event(), threading.Event()

    def watch() -> None:
        # Again and again, since DuckDB forgets an interrupt that comes before a query starts.
        pause = min(seconds, threading.TIMEOUT_MAX)
        while not ended.wait(pause):
            expired.set()
            interrupt()
            pause = 0.01

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
        if expired.is_set():
            raise RuleTimeout(seconds) from None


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


def _vet_node(node: dict[str, Any]) -> None:
    type_ = node.get("type")
    if "cte_map" in node:
        if type_ not in _QUERIES:
            raise _refused("is not one SELECT")
    elif "class" in node:
        if node["class"] not in _EXPRESSIONS:
            raise _refused(f"has an expression of the unknown class {node['class']}")
    elif "sample" in node and "alias" in node:
        if type_ not in _SOURCES:
            raise _refused("reads from what is not a table")
        if type_ == "TABLE_FUNCTION" and (name := node["function"].get("function_name", "")).lower() not in _ROW_MAKERS:
            raise _refused(f"reads from the function {name}")
    elif isinstance(type_, str) and not _OTHER_NODES.fullmatch(type_):
        raise _refused(f"has a part of the unknown type {type_}")


def _tables(nodes: list[dict[str, Any]]) -> Iterator[list[str]]:
    """The names that DuckDB may look up in the catalog or, failing that, as files."""
    defined = {str(entry["key"]).lower() for node in nodes if "cte_map" in node for entry in node["cte_map"]["map"]}
    for node in (node for node in nodes if node.get("type") == "BASE_TABLE"):
        if "qualified_name" in node:
            path = node["qualified_name"]["path"]
        else:
            path = [*filter(None, (node["catalog_name"], node["schema_name"])), node["table_name"]]
        # Outside its scope, the name of a WITH query is looked up like any other, so it must not pass for a file.
        if len(path) > 1 or path[0].lower() not in defined or any(mark in path[0] for mark in "./\\:"):
            yield path


def _type_names(nodes: list[dict[str, Any]]) -> set[str]:
    return {node[key].lower() for node in nodes for type_, key in _TYPE_NAME_KEYS.items() if node.get("type") == type_}


def _vet_types(names: set[str], execute: Execute) -> None:
    # DuckDB would fetch the extension that has an unknown type or function.
    known = {name for (name,) in execute("SELECT DISTINCT lower(type_name) FROM duckdb_types()")} if names else set()
    if unknown := sorted(names - known - {"array"}):
        raise EngineError(f"its query uses the type {unknown[0]}, which this database does not have")


def _vet_functions(names: set[str], execute: Execute) -> list[str]:
    """Returns the bodies of the user's macros among them, which have to be vetted in turn."""
    if not names:
        return []
    found = execute(
        "SELECT lower(function_name), has_side_effects, if(internal, NULL, macro_definition), function_type "
        f"FROM duckdb_functions() WHERE lower(function_name) IN ({', '.join(text(n).sql('duckdb') for n in names)})"
    )
    for name, effects, body, kind in found:
        if name in _FORBIDDEN or (effects and name not in _HARMLESS_EFFECTS) or (body and kind == "table_macro"):
            raise _refused(f"calls {name}")
    if unknown := sorted(names - {name for name, *_ in found} - _WINDOW_FUNCTIONS):
        raise EngineError(f"its query calls {unknown[0]}, which is no function of this database")
    return [body for _, _, body, _ in found if body]


def _refused(fault: str) -> EngineError:
    return EngineError(f"its query {fault}, and a SQL rule may only read tables")
