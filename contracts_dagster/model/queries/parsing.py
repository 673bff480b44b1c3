"""A rule's readings: its tree in each dialect in which it is one read-only query over tables."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from contracts_dagster.model.queries.faults import Forbidden, Unfilled, Unreadable
from contracts_dagster.model.queries.placeholders import plain, require_whole_names
from contracts_dagster.model.queries.reach import vet_hidden_names, vet_tokens, vet_tree
from contracts_dagster.model.queries.tokens import Token, calls, require_one_meaning, significant, tokenize
from contracts_dagster.model.queries.variables import Values, masked, with_values
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.sql_dialects import RUN_AS_WRITTEN, TITLES
from contracts_dagster.model.trees import Expr, call, identifier
from contracts_dagster.model.variables import COLUMN_WORDS, IN_SQL, TABLE_WORDS, Unresolved, value_of

MAX_QUERY_LENGTH = 100_000
_MARKER = "contracts_variable"
_NAMES = rf"\$?\{{({TABLE_WORDS}|{COLUMN_WORDS})\}}"
# Other tools write this before a table. Here a name without a schema is already looked for in the table's own.
_SCHEMA = r"(\$?\{schema\}\.)"
# Strings and comments are matched too, so that braces inside them are left alone.
_PLACEHOLDER = re.compile(rf"""'(?:[^']|'')*'|--[^\n]*|/\*(?s:.*?)\*/|"{_NAMES}"|"(?:[^"]|"")*"|{_NAMES}|{_SCHEMA}""")


@dataclass(frozen=True)
class Reading:
    dialect: str
    tree: exp.Query
    text: str
    """With placeholders and variables filled. In a server's dialect it has no comments and no semicolon."""

    @property
    def tokens(self) -> list[Token]:
        return significant(self.text, self.dialect)

    @property
    def essence(self) -> object:
        """Equal for two rules that differ only in layout, comments, and case or quotes that mean nothing."""
        if self.dialect == "duckdb":
            return self.tree.sql(dialect="duckdb", normalize=True, identify=True, comments=False)
        # The text itself runs, and sqlglot gives one tree to some functions that differ.
        called = [token.bare for _, token in calls(self.tokens)]
        tree = normalize_identifiers(self.tree.copy(), dialect=self.dialect)
        return self.dialect, called, tree.sql(self.dialect, identify=True, unsupported_level=ErrorLevel.IGNORE)


def readings(query: str, dialects: Sequence[str], table: Table, column: Column | None = None) -> list[Reading]:
    """The rule as parsed in each of these dialects, and DuckDB's, that can read it. Variables get made-up values.

    Raises Forbidden for a rule that is refused, and another ValueError for one that no dialect can read.
    """
    found, faults = [], list[ValueError]()
    for dialect in (*dialects, "duckdb"):
        try:
            found.append(read_rule(query, dialect, table, column))
        except ValueError as fault:
            if isinstance(fault, Forbidden) and dialect in RUN_AS_WRITTEN:
                raise
            faults.append(fault)
    if found:
        return found
    for dialect in dialects or ["duckdb"]:
        try:
            tokens = _one_statement(significant(masked(plain(query)), dialect))
        except Unreadable:
            continue
        vet_tokens(tokens, dialect)
    # What a server's own dialect cannot parse is not refused for what DuckDB's would make of it.
    refusals = (fault for fault in faults[: len(dialects) or 1] if isinstance(fault, Forbidden))
    raise next(refusals, Unreadable(", and ".join(dict.fromkeys(map(str, faults)))) if dialects else faults[0])


def read_rule(query: str, dialect: str, table: Table, column: Column | None = None, resolve: bool = False) -> Reading:
    """With `{object}` and `{property}` replaced by their quoted physical names.

    Raises ValueError, with the cause, for anything but one read-only query over tables. Variables have made-up
    values, unless it is to `resolve` them: it then raises Unfilled for a fault that only their own values have.
    """
    if not IN_SQL.search(query):
        return _read(query, dialect, table, column, None)
    try:
        made_up = _read(query, dialect, table, column, lambda _: "x")
    except Unreadable:
        made_up = _read(query, dialect, table, column, lambda _: "1")
    if not resolve:
        return made_up
    try:
        for name in dict.fromkeys(each[1] for each in IN_SQL.finditer(query) if dialect == "duckdb"):
            _require_quoted(name, query, table, column)
        return _read(query, dialect, table, column, value_of)
    except Unresolved as error:
        raise Unfilled(f"it {error}. {error.fix.rstrip('.')}") from None
    except ValueError as error:
        raise Unfilled(f"with its variables filled in, {error}") from None


def _require_quoted(name: str, query: str, table: Table, column: Column | None) -> None:
    """In DuckDB's dialect the tree runs, and sqlglot writes some strings and names back without their quotes."""
    try:
        tree = _read(query, "duckdb", table, column, lambda it: _MARKER if it[1] == name else "1").tree
    except Unreadable:
        return
    if any(_MARKER in token.key for token in significant(tree.sql("duckdb"), "duckdb")):
        raise ValueError(f"it has ${{{name}}} in the place of a keyword or a type")


def _read(query: str, dialect: str, table: Table, column: Column | None, values: Values | None) -> Reading:
    if len(query) > MAX_QUERY_LENGTH:
        raise ValueError(f"it is over {MAX_QUERY_LENGTH:,} characters long")
    try:
        text = _filled(plain(query), dialect, table, column, values)
        statements = parse(text, dialect)
        if len(statements) != 1:
            raise (Forbidden if statements else ValueError)(f"it holds {len(statements)} statements")
        tree = statements[0]
        if dialect != "duckdb":
            _vet_text(text, tree, dialect)
        vet_tree(tree, dialect, table.physical_name)
    except Unreadable as fault:
        words = (
            f"it is not valid {TITLES[dialect]} SQL"
            if dialect == "duckdb"
            else f"it cannot be read as {TITLES[dialect]} SQL"
        )
        raise Unreadable(f"{words} {fault}".rstrip()) from None
    assert isinstance(tree, exp.Query)
    if len(tree.selects) > 1:
        raise ValueError(f"it selects {len(tree.selects)} values")
    return Reading(dialect, tree, text)


def quoted(name: str, dialect: str) -> str:
    return identifier(name).sql(dialect)


def parse(sql: str, dialect: str) -> list[Expr]:
    """Its statements, unvetted. Raises Unreadable."""
    try:
        with quiet_parser():
            trees = sqlglot.parse(sql, dialect)
        return [_repaired(tree) for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    except ParseError as error:
        raise Unreadable(f"near `{error.errors[0]['highlight']}`" if error.errors else "") from None
    except (SqlglotError, RecursionError, LookupError, AttributeError, TypeError, ValueError):
        # Besides its own errors, sqlglot lets these out for some malformed calls of known functions.
        raise Unreadable from None


def _vet_text(text: str, tree: Expr, dialect: str) -> None:
    tokens, theirs = significant(text, dialect), sqlglot.tokenize(text, dialect)
    require_one_meaning(tokens, dialect)
    ends = {token.end for token in tokens if not token.key}
    in_quotes = (each for each in theirs if re.search("STRING|IDENTIFIER", each.token_type.name))
    if any(each.comments for each in theirs) or ends != {
        each.end + 1 for each in in_quotes if not text[each.end].isalnum()
    }:
        raise Unreadable("with certainty, for its quotes and escapes")
    vet_tokens(tokens, dialect)
    vet_hidden_names(tokens, dialect)
    for join in tree.find_all(exp.Join):
        if join.kind == "ARRAY" and isinstance(array := join.this, exp.Table):
            # Older releases of sqlglot take ClickHouse's ARRAY JOIN for a join of a table.
            array.replace(exp.Column(this=array.this) if isinstance(array.this, exp.Identifier) else array.this)


def _one_statement(tokens: list[Token]) -> list[Token]:
    while tokens and (tokens[-1].key == ";" or tokens[-1].kind == "space"):
        tokens = tokens[:-1]
    return tokens


def _filled(query: str, dialect: str, table: Table, column: Column | None, values: Values | None) -> str:
    def named(match: re.Match[str]) -> str:
        word = match[1] or match[2]
        return _name(word, dialect, table, column) if word else "" if match[3] else match[0]

    def spelled(token: Token) -> str:
        if token.kind == "space":
            return token.text if token.text.isspace() else " "
        if token.kind == "filled":
            return token.text
        if token.kind == "placeholder":
            return _PLACEHOLDER.sub(named, token.text)
        in_quotes = (token.kind == "name" or token.text[0] == '"') and re.fullmatch(_NAMES, token.text[1:-1])
        return _name(in_quotes[1], dialect, table, column) if in_quotes else token.text

    require_whole_names(query, dialect)
    if dialect == "duckdb" and not values:
        return _PLACEHOLDER.sub(named, query)
    tokens = with_values(query, dialect, values) if values else tokenize(query, dialect)
    return "".join(map(spelled, _one_statement(tokens))).strip()


def _name(word: str, dialect: str, table: Table, column: Column | None) -> str:
    if word in TABLE_WORDS.split("|"):
        return quoted(table.physical_name, dialect)
    if column is None:
        raise ValueError(f"it uses {{{word}}}, but stands on the object and not on a property")
    if any(step.into != "field" for step in column.steps):
        raise ValueError(f"it uses {{{word}}} inside an array or map, where a row has no one value")
    top, *fields = (quoted(step.name, dialect) for step in column.steps)
    inside = {"postgres": "({}).{}", "snowflake": "{}:{}"}.get(dialect, "{}.{}")
    return inside.format(top, ".".join(fields)) if fields else top


def _repaired(tree: Expr) -> Expr:
    """Corrects the parts of a tree that older releases of sqlglot would write back with another meaning."""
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


@contextmanager
def quiet_parser() -> Iterator[None]:
    """sqlglot logs a warning for each statement that it does not know. Its callers say so in their own words."""
    log = logging.getLogger("sqlglot")
    disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = disabled
