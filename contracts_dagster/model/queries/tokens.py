"""A rule's text in tokens, cut where its server would cut it.

sqlglot's tokenizer is lenient, and differs between releases. A server that ended a string or a comment elsewhere would
run text that was never vetted. So comments are dropped, and whatever a server might read in two ways is Unreadable.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from contracts_dagster.model.queries.faults import Unreadable
from contracts_dagster.model.sql_dialects import family
from contracts_dagster.model.variables import COLUMN_WORDS, TABLE_WORDS


class Token(NamedTuple):
    kind: str
    """`space`, `string`, `name` (in quotes), `placeholder`, `word`, `number` or `mark`; or `filled` from a variable."""
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def key(self) -> str:
        """A word or a mark in lower case. Empty for what is in quotes."""
        return "" if self.kind in ("string", "name") else self.text.lower()

    @property
    def bare(self) -> str:
        """In lower case, and without its quotes."""
        return self.key or self.text[1:-1].lower()


class _Syntax(NamedTuple):
    strings: str
    names: str
    comments: str = "--"
    nested_comments: bool = False


def _doubled(quote: str) -> str:
    return f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}"


def _escaped(quote: str) -> str:
    return rf"{quote}(?:[^{quote}\\]|\\.|{quote}{quote})*{quote}"


KEYWORDS = re.compile(
    "select|distinct|from|join|on|using|where|by|having|qualify|as|and|or|not|in|exists|between|case|when|then|else"
    "|union|all|except|intersect|over|filter|values|top|like|ilike"
)
_ONE, _TWO, _TICK = "'", '"', "`"
_DOLLARS = r"\$(?P<tag>(?:[A-Za-z_][A-Za-z0-9_]*)?)\$.*?\$(?P=tag)\$"
_GOOGLE = "|".join(rf"{q * 3}(?:[^\\]|\\.)*?{q * 3}|{q}(?:[^{q}\\\n]|\\.)*{q}" for q in (_ONE, _TWO))
_STANDARD = _Syntax(_doubled(_ONE), _doubled(_TWO))
_POSTGRES = _Syntax(f"[eE]{_escaped(_ONE)}|{_doubled(_ONE)}|{_DOLLARS}", _doubled(_TWO), nested_comments=True)
# A name with a backslash matches nothing where that is an escape, which could spell any function's name.
_SYNTAX = {
    "duckdb": _POSTGRES,
    "postgres": _POSTGRES,
    "redshift": _Syntax(_escaped(_ONE), _doubled(_TWO)),
    "snowflake": _Syntax(rf"{_escaped(_ONE)}|\$\$.*?\$\$", _doubled(_TWO), "--|//"),
    "clickhouse": _Syntax(f"{_escaped(_ONE)}|{_DOLLARS}", r'"(?:[^"\\]|"")*"|`(?:[^`\\]|``)*`', "--|//|#[ !]", True),
    "bigquery": _Syntax(f"(?i:rb|br|r|b)?(?:{_GOOGLE})", r"`[^`\\]*`", "--|#"),
    # A setting makes a name of what is in double quotes, and a backslash then escapes no quote.
    "spark": _Syntax(
        rf"""[rR]'[^']*'|[rR]"[^"]*"|{_escaped(_ONE)}|"(?:[^"\\]|\\[^"])*["]""", _doubled(_TICK), "--", True
    ),
    "mysql": _Syntax(f"{_escaped(_ONE)}|{_escaped(_TWO)}", _doubled(_TICK), r"--(?=\s)|#"),
    "tsql": _Syntax(_doubled(_ONE), rf"{_doubled(_TWO)}|\[(?:[^]]|]])*]", nested_comments=True),
}


def tokenize(sql: str, dialect: str) -> list[Token]:
    """Every character is in one token, and a comment is a `space`. Raises Unreadable."""
    syntax, tokens, position = _SYNTAX.get(family(dialect), _STANDARD), list[Token](), 0
    while position < len(sql):
        if sql.startswith("/*", position):
            token = Token("space", sql[position : _comment_end(sql, position, syntax.nested_comments)], position)
        elif match := _pattern(syntax).match(sql, position):
            token = Token(str(match.lastgroup), match[0], position)
        else:
            raise Unreadable(f"near `{sql[position : position + 20]}`")
        tokens.append(token)
        position = token.end
    return tokens


def significant(sql: str, dialect: str) -> list[Token]:
    """Without spaces and comments. Raises Unreadable."""
    return [token for token in tokenize(sql, dialect) if token.kind != "space"]


def has_escapes(dialect: str) -> bool:
    """Whether a backslash is an escape in an ordinary string."""
    return len(tokenize(r"'\'-- '", dialect)) == 1


def calls(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """Each name that stands before a bracket, with its position. Types and some keywords are among them."""
    for at, (token, after) in enumerate(pairwise(tokens)):
        if after.key == "(" and token.kind in ("word", "name", "string") and not KEYWORDS.fullmatch(token.key):
            yield at, token


def require_one_meaning(tokens: Sequence[Token], dialect: str) -> None:
    """Raises Unreadable where a server's release or settings could move the end of what is in quotes."""
    for before, token in pairwise(tokens):
        touches = before.end == token.start
        prefixed = touches and before.kind in ("word", "number") and token.kind == "string" and "\\" in token.text
        # PostgreSQL carries the escapes of E'...' on into the next string, and decodes a name after U&.
        continued = dialect == "postgres" and before.kind == token.kind == "string" and "\\" in token.text
        encoded = touches and before.key == "&" and token.kind == "name"
        dollar = dialect in ("postgres", "clickhouse") and (token.key == "$" or (touches and token.text[0] == "$"))
        dollar &= token.kind != "string" or before.kind in ("word", "number")
        worded = "$" in token.key and (dialect == "clickhouse" or "$$" in token.key)
        if prefixed or continued or encoded or dollar or worded or (token.key == "#" and dialect == "clickhouse"):
            raise Unreadable(f"near `{before.text[-20:]}{token.text[:20]}`")


@cache
def _pattern(syntax: _Syntax) -> re.Pattern[str]:
    kinds = {
        "space": rf"[ \t\r\n\f]+|(?:{syntax.comments})[^\r\n]*",
        "placeholder": rf"\$?\{{(?:{TABLE_WORDS}|{COLUMN_WORDS})\}}|\$?\{{schema\}}\.",
        "string": syntax.strings,
        "name": syntax.names,
        "word": r"[^\W\d][\w$]*",
        "number": "[0-9]+",
        # Printable ASCII but quotes. ClickHouse takes typographic quotes as quotes too.
        "mark": r"->>|[!#-&(-/:-@\[\]^{-~]",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.S)


def _comment_end(sql: str, start: int, nested: bool) -> int:
    depth = 1
    for mark in re.compile(r"\*/|/\*" if nested else r"\*/").finditer(sql, start + 2):
        if (depth := depth + (1 if mark[0] == "/*" else -1)) == 0:
            return mark.end()
    raise Unreadable("near a comment that never ends")
