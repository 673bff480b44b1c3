"""SQL rules: one read-only query over tables."""

import logging
import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.trees import Expr, call

MAX_QUERY_LENGTH = 100_000
_NAMES = r"\$?\{(object|table|model|property|column|field)\}"
# Other tools write this before a table. Here a name without a schema is already looked for in the table's own.
_SCHEMA = r"(\$?\{schema\}\.)"
# Strings and comments are matched too, so that braces inside them are left alone.
_PLACEHOLDER = re.compile(rf"""'(?:[^']|'')*'|--[^\n]*|"{_NAMES}"|"(?:[^"]|"")*"|{_NAMES}|{_SCHEMA}""")
_ROW_MAKERS = frozenset(("range", "generate_series", "unnest", "json_each", "json_tree", "repeat"))
_OUTSIDE = re.compile(
    r"read_\w+|\w+_scan|\w+_attach|\w+_query|\w+_execute|parquet_\w+|sniff_csv|glob|query|query_table|getenv|nextval"
    r"|setval|setseed|write_log|current_setting|set_config|dblink\w*|pg_(?!typeof)\w+|lo_\w+|java_method|\w*reflect"
)
_FILE_NAME = re.compile(
    r"[/\\*:]|\.(csv|tsv|txt|parquet|json|jsonl|ndjson|gz|zst|xlsx|db|ddb|duckdb|arrow|avro)$", re.I
)


def parse_rule(query: str, table: Table, column: Column | None = None) -> exp.Query:
    """The rule's tree, with `{object}` and `{property}` replaced by their quoted physical names.

    Raises ValueError, with the cause, for anything but one read-only query over tables.
    """
    if len(query) > MAX_QUERY_LENGTH:
        raise ValueError(f"it is over {MAX_QUERY_LENGTH:,} characters long")
    statements = _parse(_PLACEHOLDER.sub(lambda match: _named(match, table, column), query))
    if len(statements) != 1:
        raise ValueError(f"it holds {len(statements)} statements")
    tree = statements[0]
    writes = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.Copy, exp.Set, exp.Pragma)
    if not isinstance(tree, exp.Query) or tree.find(*writes):
        raise ValueError("it is not a read-only SELECT")
    for function in tree.find_all(exp.Func):
        if _OUTSIDE.fullmatch(name := _function_name(function)) and not isinstance(function, exp.Glob):
            raise ValueError(f"it calls {name}, which reaches outside the tables")
    for source in tree.find_all(exp.Table):
        if isinstance(source.this, exp.Func):
            if (name := _function_name(source.this)) not in _ROW_MAKERS:
                raise ValueError(f"it reads from the function {name}")
        elif _FILE_NAME.search(".".join(part.name for part in source.parts)) and source.name != table.physical_name:
            raise ValueError(f"it reads the file {source.sql('duckdb')}")
    if len(tree.selects) > 1:
        raise ValueError(f"it selects {len(tree.selects)} values")
    return tree


def _parse(sql: str) -> list[Expr]:
    # sqlglot logs a warning for each statement that it does not know. The refusal says so instead.
    log = logging.getLogger("sqlglot")
    disabled, log.disabled = log.disabled, True
    try:
        trees = sqlglot.parse(sql, "duckdb")
        return [_repaired(tree) for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    except ParseError as error:
        near = f" near `{error.errors[0]['highlight']}`" if error.errors else ""
        raise ValueError(f"it is not valid DuckDB SQL{near}") from None
    except (SqlglotError, RecursionError, LookupError, AttributeError, TypeError):
        # Besides its own errors, sqlglot lets these out for some malformed calls of known functions.
        raise ValueError("it is not valid DuckDB SQL") from None
    finally:
        log.disabled = disabled


def _repaired(tree: Expr) -> Expr:
    """Mends what older releases of sqlglot would write back with another meaning."""
    for sort in [function for function in tree.find_all(exp.Func) if function.key == "sortarray"]:
        if (order := sort.args.get("asc")) and not isinstance(order, exp.Boolean):
            sort.replace(call("list_sort", sort.this, order, *filter(None, [sort.args.get("nulls_first")])))
    for test in list(tree.find_all(exp.Is)):
        whole = test.parent if isinstance(test.parent, exp.Not) else test
        if isinstance(comparison := whole.parent, exp.Predicate) and whole.arg_key == "expression":
            # `a > b IS NOT TRUE` would become `a > NOT b IS TRUE`.
            comparison.replace(exp.Paren(this=whole))
            comparison.set("expression", test.this)
            test.set("this", exp.Paren(this=comparison))
    for negation in list(tree.find_all(exp.Not)):
        if isinstance(outer := negation.parent, exp.Predicate) and negation.arg_key == "this":
            # `a IS NOT NULL = b` would become `NOT a IS NULL = b`.
            outer.set("this", exp.Paren(this=negation))
    return tree


def _named(match: re.Match[str], table: Table, column: Column | None) -> str:
    if not (word := match[1] or match[2]):
        return "" if match[3] else match[0]
    if word in ("object", "table", "model"):
        parts = [table.physical_name]
    elif column is None:
        raise ValueError(f"it uses {{{word}}}, but stands on the object and not on a property")
    elif any(step.into != "field" for step in column.steps):
        raise ValueError(f"it uses {{{word}}} inside an array or map, where a row has no one value")
    else:
        parts = [step.name for step in column.steps]
    return ".".join(exp.to_identifier(part, quoted=True).sql("duckdb") for part in parts)


def _function_name(function: exp.Func) -> str:
    if isinstance(function, exp.GenerateSeries):
        return "generate_series"
    return (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()
