"""Finds the files of a contracts folder, and tells a contract from a consumer or a policy."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from contracts_dagster.model.document import parse_document, read_bytes
from contracts_dagster.model.lock import is_lock_file
from contracts_dagster.model.policy import Policy, read_policy
from contracts_dagster.model.problems import refusal, suggestion

_SUFFIX = r"\.(ya?ml|json)"
_ODCS_HEADER = rb"""(?i)(kind|apiVersion)["']?\s*:\s*["']?(DataContract|v[23]\.\d\.\d)"""


def require_path(path: Path) -> None:
    if not path.exists():
        fix = suggestion(path.name, sorted(p.name for p in path.parent.glob("[!.]*"))) if path.parent.is_dir() else ""
        raise refusal(str(path), "There is no such file or folder.", fix if "mean" in fix else "Check the path.")


def one_file(path: Path) -> dict[str, bytes]:
    require_path(path)
    return {str(path): read_bytes(path)}


def folder_files(folder: Path) -> dict[str, bytes]:
    return {str(file): read_bytes(file) for file in registry_paths(folder, set())}


def is_registry_file(name: str) -> bool:
    """Whether a file of this name is worth reading to learn its `file_role`."""
    return bool(re.search(f"{_SUFFIX}$", name, re.IGNORECASE)) and not PurePath(name).name.startswith(".")


def file_role(name: str, content: bytes = b"") -> str | None:
    """`contract`, `consumer`, `policy` or None. A contract is a `*.odcs.yaml`, or any YAML or JSON that says it is."""
    name = PurePath(name).name.lower()
    if not is_registry_file(name):
        return None
    if re.fullmatch(rf"(.*\.)?consumer{_SUFFIX}", name):
        return "consumer"
    if re.fullmatch(f"policy{_SUFFIX}", name):
        return "policy"
    # Without NUL bytes, the ASCII of UTF-16 reads as it does in UTF-8.
    marked = re.search(_ODCS_HEADER, content.replace(b"\0", b""))
    return "contract" if marked or re.fullmatch(rf"(.*\.)?odcs{_SUFFIX}", name) else None


def nearest_policy(path: Path) -> Policy:
    """The policy beside a file, or in a folder above it, up to the working directory."""
    home, top = path.absolute().parent, Path.cwd()
    for folder in [home, *(above for above in home.parents if top in above.parents)]:
        for file in (folder / f"policy.{suffix}" for suffix in ("yaml", "yml", "json")):
            if file.is_file():
                return read_policy(parse_document(read_bytes(file), os.path.relpath(file)))
    return Policy()


def registry_paths(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The files worth reading, at any depth. It follows links, as a mounted config map has, but no folder twice."""
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise refusal(str(folder), f"Cannot read the folder: {error.strerror}.", "Check its permissions.") from None
    for path in paths:
        if path.is_dir():
            yield from registry_paths(path, seen) if path.resolve() not in seen else ()
        elif is_registry_file(path.name) or is_lock_file(path.name):
            yield path
