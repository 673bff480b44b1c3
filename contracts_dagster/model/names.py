"""Names of tables and columns. They match if they are equal, or else if they differ only in case and outer spaces."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

QUARANTINE_SCHEMA = "contracts_quarantine"
DEFAULT_SCHEMAS = ("main", "public", "dbo", "default")
"""What databases call the schema of a table that is named without one."""
_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[[^\]]+\]|[^."`\[\]/\\]+'


class QualifiedName(NamedTuple):
    """A table's name in its parts, without quotes."""

    name: str
    schema: str | None = None
    catalog: str | None = None

    def __str__(self) -> str:
        parts = [part for part in reversed(self) if part]
        if len(parts) == 1:
            return self.name
        return ".".join(it if re.fullmatch(r"[\w$-]+", it) else '"{}"'.format(it.replace('"', '""')) for it in parts)


def split_qualified(written: str) -> QualifiedName | None:
    """From `schema.table` or `catalog.schema.table`, with any part in quotes, backticks or brackets."""
    # BigQuery puts one pair of backticks around all the parts.
    bare = written[1:-1] if re.fullmatch(r"`[^`]+`", written) else written
    if not (found := re.fullmatch(rf"(?:(?:({_PART})\.)?({_PART})\.)?({_PART})", bare)):
        return None
    parts = QualifiedName(*(part and unquoted(part) for part in reversed(found.groups())))
    return None if parts.name == written else parts


def unquoted(part: str) -> str:
    if len(part) > 2 and part[0] + part[-1] in ('""', "``", "[]"):
        return part[1:-1].replace(part[-1] * 2, part[-1])
    return part


def without_case(name: str) -> str:
    """The name as SQL compares it: without case."""
    return name.casefold()


def folded(name: str) -> str:
    """Equal for two spellings of one name."""
    return without_case(name.strip())


def upper_if_bare(name: str) -> str:
    """In upper case if it needs no quotes, as standard SQL stores it."""
    return name.upper() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name


def match_names(declared: Sequence[str], stored: Iterable[str]) -> dict[str, str]:
    """Each declared name's stored one: the same, else the only one that is equal but for case and outer spaces."""
    present = dict.fromkeys(stored)
    matches = {name: name for name in declared if name in present}
    alike = defaultdict(list)
    for name in present:
        if name not in matches:
            alike[folded(name)].append(name)
    for name in declared:
        if name not in matches and len(found := alike.pop(folded(name), [])) == 1:
            matches[name] = found[0]
    return matches


def distinct_names(names: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """Names that SQL, which ignores case, can tell apart. Those that the contract declares keep matching it."""
    declared = set(wanted)
    names = [name.replace("\0", "") if name.strip("\0 ") else f"column {n}" for n, name in enumerate(names, 1)]
    counts = Counter(name.lower() for name in names)
    taken = {name.lower() for name in names if counts[name.lower()] == 1}
    loosely_declared = {folded(name) for name in declared}
    result = list(names)
    for position in sorted(range(len(names)), key=lambda position: names[position] not in declared):
        name = names[position]
        if counts[name.lower()] == 1:
            continue
        # Of two columns that match a declared one equally well, neither may win by standing first.
        unique = name if name in declared or folded(name) not in loosely_declared else f"{name} ({position + 1})"
        while unique.lower() in taken:
            unique += " " if name in declared else f" ({position + 1})"
        taken.add(unique.lower())
        result[position] = unique
    return result
