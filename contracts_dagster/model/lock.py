"""`pulled.lock`: which files of a folder are copies that `contracts pull` wrote, and where they came from."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import PurePath

from contracts_dagster.model.problems import refusal, require_format

LOCK = "pulled.lock"
FORMAT = 1
_FILE = re.compile(r"[a-z0-9][a-z0-9._-]*\.v[0-9]+\.odcs\.yaml")


@dataclass(frozen=True, kw_only=True)
class Copy:
    """One major of a contract that another repository owns."""

    file: str
    """A name in the lock's own folder."""
    id: str
    version: str
    source: str
    sha256: str
    signatures_sha256: str
    """Of its `.sig` file. Empty if it has none."""


def is_lock_file(name: str) -> bool:
    return PurePath(name).name == LOCK


def read_lock(content: bytes, file: str) -> list[Copy]:
    try:
        stored = json.loads(content)
        require_format(stored["format"], FORMAT, file)
        copies = [Copy(**{key.name: entry[key.name] for key in fields(Copy)}) for entry in stored["contracts"]]
        if all(_FILE.fullmatch(c.file) and all(isinstance(v, str) for v in asdict(c).values()) for c in copies):
            return copies
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    fix = "Restore it, or delete it with the copies beside it and run `contracts pull` again."
    raise refusal(file, "The list of pulled contracts is damaged.", fix)


def lock_content(copies: Iterable[Copy]) -> bytes:
    entries = [asdict(copy) for copy in sorted(copies, key=lambda copy: copy.file)]
    return (json.dumps({"format": FORMAT, "contracts": entries}, indent=2) + "\n").encode()
