"""YAML for the author to paste, indented as their file is. Each snippet starts with where to put it."""

import json
import re
from collections.abc import Sequence
from datetime import datetime

from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.durations import iso_text
from contracts_dagster.model.versions import Version


def editorial(contract: Contract, version: Version, paths: Sequence[str]) -> str:
    listed = [path for release in contract.changelog if release.version == version for path in release.editorial]
    line = f"editorial: [{', '.join(map(scalar, dict.fromkeys([*listed, *paths])))}]"
    return _release(contract, version, "Why this changes nothing for consumers.", line)


def migration(contract: Contract, version: Version) -> str:
    return _release(contract, version, "What made this necessary.", "migration: What consumers must do.")


def end_of_life(contract: Contract, end: datetime) -> str:
    return _entry(contract.document, "slaProperties", ["- property: endOfLife", f'  value: "{iso_text(end)}"'])


def scalar(text: str) -> str:
    plain = re.fullmatch(r"[^\W\d][\w.-]*", text) and text.lower() not in ("true", "false", "null")
    return text if plain else json.dumps(text, ensure_ascii=False)


def _release(contract: Contract, version: Version, why: str, line: str) -> str:
    document, key = contract.document, line.partition(":")[0]
    if release := next((release for release in contract.changelog if release.version == version), None):
        instead = f", in place of its `{key}`" if key in document.get(release.at) else ""
        return _indented(f"in the changelog's entry for {version}{instead}:", document, release.at, [f"  {line}"])
    entry = [f"- version: {version}", f"  why: {why}", f"  {line}"]
    if contract.changelog:
        return _indented("in the changelog:", document, contract.changelog[0].at, entry)
    return _entry(document, "customProperties", ["- property: changelog", "  value:", *(f"    {x}" for x in entry)])


def _entry(document: Document, key: str, lines: list[str]) -> str:
    """A new item of a list at the top level, which the file may not have yet."""
    where = f"under the contract's `{key}`:" if key in document.data else f"at the top level of the file:\n{key}:"
    return _indented(where, document, (key, 0), lines)


def _indented(where: str, document: Document, item: Pointer, lines: list[str]) -> str:
    """Lined up with an item of the same list."""
    number = document.lines.get(item, 0)
    dash = re.match(r"( *)- ", "".join(document.text.splitlines()[number - 1 : number]))
    return "\n".join([where, *(f"{dash[1] if dash else '  '}{line}" for line in lines)])
