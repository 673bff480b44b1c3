"""The placeholders of a rule as other tools take them: in quotes, for a server's names, and inside strings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from contracts_dagster.model.queries.faults import Unreadable
from contracts_dagster.model.queries.tokens import KEYWORDS, Token, tokenize
from contracts_dagster.model.queries.variables import masked
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.variables import COLUMN_WORDS, SERVER_WORDS, TABLE_WORDS

_ANY = rf"\$?\{{(?:{TABLE_WORDS}|{COLUMN_WORDS}|{SERVER_WORDS})\}}"
_PATH = rf"{_ANY}(?:\.{_ANY})*"
_SERVER = rf"\$?\{{(?:{SERVER_WORDS})\}}"
_TEXT = r"""'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/|"(?:[^"]|"")*"|`[^`]*`"""
_QUOTED = re.compile(rf"""(["`])({_PATH})\1(?!\1)|`((?:{_SERVER}\.)+)([^`]+)`|{_TEXT}""", re.S)
_BARE = re.compile(rf"{_TEXT}|(?P<before>\w+?|\.)??(?P<path>{_PATH})(?P<after>\w+|\.)?|\w+", re.S)
_MAY_TOUCH = re.compile(f"{KEYWORDS.pattern}|is|end|group|order|limit", re.I)


def plain(query: str) -> str:
    """The query without quotes around its placeholders, and with `{schema}.` for each one that places a table.

    A name without a schema is already looked for beside the rule's own table, on whichever server that is.
    """

    def unquoted(match: re.Match[str]) -> str:
        return match[2] or (f"{match[3]}`{match[4]}`" if match[3] else match[0])

    def placed(match: re.Match[str]) -> str:
        before, path, after = (match[part] or "" for part in ("before", "path", "after"))
        if not path or before == ".":
            return match[0]
        return before + re.sub(rf"{_SERVER}\.", "{schema}.", path + after)

    return _BARE.sub(placed, _QUOTED.sub(unquoted, query)) if re.search(_ANY, query) else query


def require_whole_names(query: str, dialect: str) -> None:
    """Raises ValueError where a placeholder of a `plain` query would be read as something else, such as an alias."""
    code = "".join(token.text if token.key and token.kind != "space" else " " for token in _tokens(query, dialect))
    for before, placeholder, after in re.findall(rf"(?<!\w)(\w*)({_ANY})(?=(\w*))", code):
        if any(word and not _MAY_TOUCH.fullmatch(word) for word in (before, after)):
            raise ValueError(f"it has {placeholder} in a part of the name {before}{placeholder}{after}")
    if left := re.search(_SERVER, re.sub(r"\{schema\}\.", "", code)):
        raise ValueError(f"it has {left[0]} elsewhere than at the start of a table's name")


def in_strings(query: str, dialect: str, column: Column | None) -> list[str]:
    """The placeholders that stay text here, and that datacontract-cli would fill."""
    return [found[0] for _, text in _strings(plain(query), dialect) for found in _fillable(column).finditer(text)]


def with_strings_filled(
    query: str, dialect: str, table: Table, column: Column | None, servers: Sequence[Mapping[str, Any]]
) -> set[str]:
    """What else a rule with placeholders `in_strings` may mean: each is its name as text, or the string is a name."""
    query, fillable, meanings = plain(query), _fillable(column), set[str]()
    for server in servers or [{}]:
        names = {word: str(server.get(word) or table.physical_name) for word in SERVER_WORDS.split("|")}
        names |= dict.fromkeys(TABLE_WORDS.split("|"), table.physical_name)
        names |= dict.fromkeys(COLUMN_WORDS.split("|"), column.physical_name if column else "")
        for as_names in (True, False):
            meant = query
            for start, text in reversed(list(_strings(query, dialect))):
                is_name = as_names and re.fullmatch(_PATH, text[1:-1])
                filled = text[1:-1] if is_name else _filled(text, fillable, names)
                meant = meant[:start] + filled + meant[start + len(text) :]
            meanings.add(meant)
    return meanings - {query}


def _filled(text: str, fillable: re.Pattern[str], names: Mapping[str, str]) -> str:
    return fillable.sub(lambda found: names[found[1]].replace(text[-1], text[-1] * 2), text)


def _fillable(column: Column | None) -> re.Pattern[str]:
    return re.compile(rf"\$?\{{({TABLE_WORDS}|{SERVER_WORDS}{f'|{COLUMN_WORDS}' if column else ''})\}}")


def _strings(query: str, dialect: str) -> Iterator[tuple[int, str]]:
    for token in _tokens(query, dialect):
        if token.kind == "string":
            yield token.start, query[token.start : token.end]


def _tokens(query: str, dialect: str) -> list[Token]:
    try:
        return tokenize(masked(query), dialect) if re.search(_ANY, query) else []
    except Unreadable:
        # In DuckDB's dialect only the parser has to read a rule, and it takes any character for a space or a letter.
        return tokenize(re.sub(r"[^\w!-~\n]|[`\\]", " ", masked(query)), dialect) if dialect == "duckdb" else []
