"""The YAML that the gate's fixes ask an author to paste, and where it goes."""

import json
import re
from collections.abc import Sequence
from datetime import datetime

from contracts_dagster.model import Contract, Version, iso_text
from contracts_dagster.model.document import Document, Pointer


def editorial_yaml(contract: Contract, version: Version, paths: Sequence[str]) -> str:
    return _paths_yaml(contract, version, "editorial", paths, "Why this changes nothing for consumers.")


def restated_yaml(contract: Contract, version: Version, paths: Sequence[str]) -> str:
    return _paths_yaml(contract, version, "restated", paths, "What was wrong with the old values.")


def migration_yaml(contract: Contract, version: Version) -> str:
    return _changelog_yaml(contract, version, "What made this necessary.", "migration: What consumers must do.")


def end_of_life_yaml(contract: Contract, end: datetime) -> str:
    return _list_item_yaml(contract.document, "slaProperties", ["- property: endOfLife", f'  value: "{iso_text(end)}"'])


def yaml_scalar(text: str) -> str:
    plain = re.fullmatch(r"[^\W\d][\w.-]*", text) and text.lower() not in ("true", "false", "null")
    return text if plain else json.dumps(text, ensure_ascii=False)


def _paths_yaml(contract: Contract, version: Version, key: str, paths: Sequence[str], why: str) -> str:
    """A list in the changelog's entry for this version, with the paths that it has already."""
    listed = [path for release in contract.changelog if release.version == version for path in getattr(release, key)]
    line = f"{key}: [{', '.join(map(yaml_scalar, dict.fromkeys([*listed, *paths])))}]"
    return _changelog_yaml(contract, version, why, line)


def _changelog_yaml(contract: Contract, version: Version, why: str, line: str) -> str:
    document, key = contract.document, line.partition(":")[0]
    if release := next((release for release in contract.changelog if release.version == version), None):
        instead = f", in place of its `{key}`" if key in document.get(release.at) else ""
        return _snippet(f"in the changelog's entry for {version}{instead}:", document, release.at, [f"  {line}"])
    entry = [f"- version: {version}", f"  why: {why}", f"  {line}"]
    if contract.changelog:
        return _snippet("in the changelog:", document, contract.changelog[0].at, entry)
    changelog = ["- property: changelog", "  value:", *(f"    {x}" for x in entry)]
    return _list_item_yaml(document, "customProperties", changelog)


def _list_item_yaml(document: Document, key: str, lines: list[str]) -> str:
    """A new item of a list at the top level, which the file may not have yet."""
    where = f"under the contract's `{key}`:" if key in document.data else f"at the top level of the file:\n{key}:"
    return _snippet(where, document, (key, 0), lines)


def _snippet(where: str, document: Document, item: Pointer, lines: list[str]) -> str:
    """Where to paste some YAML, then the YAML itself, indented like an item of the same list in the author's file."""
    number = document.lines.get(item, 0)
    dash = re.match(r"( *)- ", "".join(document.text.splitlines()[number - 1 : number]))
    return "\n".join([where, *(f"{dash[1] if dash else '  '}{line}" for line in lines)])
