"""The contracts of another git repository: `URL`, `URL#REF`, `URL#REF:FOLDER` or `URL#:FOLDER`."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from contracts_dagster.engines.warehouse.credentials import redacted
from contracts_dagster.evolution.distribution.source import Download
from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.history import is_visible, revisions_at
from contracts_dagster.evolution.signing.signatures import Claim, Signatures, signatures_in_history
from contracts_dagster.model import Contract, ContractError, Version, file_role, refusal
from contracts_dagster.model.discovery import is_registry_file
from contracts_dagster.model.lock import is_lock_file
from contracts_dagster.model.registry import read_registry

FETCH_SECONDS = 300.0
_FETCHED = "refs/pulled"
_LOGIN = re.compile(r"(?s)(?<=://)(?!/).*@")
# A git hook has these set, and they would point the fetch at the user's own repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitSource:
    immutable = False
    """The gate lets a comment change without a new version."""

    def __init__(self, address: str, repository: Repository, folder: str) -> None:
        self.address, self._repository = address, repository
        self._commit = repository.require_commit(_FETCHED)
        self._folder = folder or ("contracts" if repository.tree(self._commit, "contracts/") else ".")
        self._files = repository.files(self._commit, self._folder, self._is_wanted)
        self._tip = read_registry(self._files, resolve=False)
        self._versions: dict[str, dict[Version, Contract]] = {}

    def versions(self, contract_id: str) -> dict[Version, Contract]:
        """Each major that the commit has, and the last state of each earlier version of it."""
        if contract_id not in self._versions:
            self._require_valid(contract_id)
            # What this repository has itself pulled may be stale, and is not its to hand on.
            present = {c.key: c for c in self._tip.versions(contract_id) if not self._tip.is_copy(c)}
            past = revisions_at(self._repository, self._commit, self._folder, contract_id) if present else []
            states = (it.contract for it in past if it.contract.key in present and it.contract.published)
            found = {old.version: old for old in states if old.version < present[old.key].version}
            self._versions[contract_id] = found | {contract.version: contract for contract in present.values()}
        return self._versions[contract_id]

    def download(self, contract_id: str, version: Version) -> Download:
        contract = self.versions(contract_id)[version]
        return Download(contract, contract.document.text.encode(), tuple(self._signatures.of(Claim.of(contract))))

    @cached_property
    def _signatures(self) -> Signatures:
        return signatures_in_history(self._repository, self._commit)

    def _is_wanted(self, path: str) -> bool:
        return is_visible(path, self._folder) and (is_registry_file(path) or is_lock_file(path))

    def _require_valid(self, contract_id: str) -> None:
        """Otherwise a contract that is broken there would look as if it had been removed."""
        for problem in self._tip.problems:
            content = self._files.get(problem.place.file, b"").replace(b"\0", b"")
            named = re.search(rb"\bid[\"']?\s*:\s*[\"']?%b(?![\w.-])" % re.escape(contract_id.encode()), content)
            if named and file_role(problem.place.file, content) == "contract":
                fix = "Tell its owner, or name an earlier commit or another folder: URL#REF:FOLDER."
                raise refusal(f"{self.address}: {problem.place}", problem.cause, fix)


@contextmanager
def fetched(address: str) -> Iterator[GitSource]:
    """Nothing is checked out, and git is not given the URL to keep, since it may hold a token."""
    login = found[0] if (found := _LOGIN.search(address.rpartition("#")[0] or address)) else ""
    url, _, fragment = address.rpartition("#") if "#" in address else (address, "", "")
    ref, _, folder = fragment.partition(":")
    # An ssh user is no secret. Over HTTP, a token may stand in the user's place.
    public = url if url.startswith("ssh://") and ":" not in login else url.replace(login, "", 1)
    shown = public.partition("?")[0] + (f"#{fragment}" if fragment else "")
    if "@" in fragment and "://" in url and "/" not in url.partition("://")[2]:
        raise refusal("SOURCE", "The login in this URL has a `#`.", "Write it as %23.")
    inner = PurePosixPath(folder)
    if not url or re.search(r"^[-+^]|[\s*]", ref) or inner.is_absolute() or ".." in inner.parts:
        raise refusal(shown or "SOURCE", "This is no source.", "Write oci://HOST/PATH, or a git URL[#REF[:FOLDER]].")
    secrets = [s for part in (*login[:-1].split(":", 1), url.partition("?")[2]) for s in (part, unquote(part))]
    secrets = sorted((s for s in secrets if len(s) > 3 and s not in shown), key=len, reverse=True)
    with TemporaryDirectory(prefix="contracts-pull-") as scratch:
        remote = str(Path(url).resolve()) if os.path.lexists(url) else url
        quiet = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc")
        fetch = ["fetch", *quiet, "--update-shallow", "--", remote, f"{ref or 'HEAD'}:{_FETCHED}"]
        for arguments in (["init", "--quiet", "--template="], fetch):
            if (words := _failure(Path(scratch), arguments)) is not None:
                raise _fetch_error(shown, redacted(words, secrets))
        yield GitSource(shown, Repository(Path(scratch)), inner.as_posix() if folder else "")


def _fetch_error(address: str, words: str) -> ContractError:
    fix = "Check the URL, and that `git ls-remote` reads it with no prompt. A registry's address starts with oci://."
    return refusal(address, f"git cannot fetch it: {words.rstrip('.')}.", fix)


def _failure(folder: Path, arguments: list[str]) -> str | None:
    """Runs git, and returns its words if it fails."""
    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    try:
        # In a session of its own, ssh cannot ask at the terminal, and ends with git.
        process = subprocess.Popen(
            ["git", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except FileNotFoundError:
        return "git is not installed, or not on PATH"
    try:
        words = process.communicate(timeout=FETCH_SECONDS)[1].decode(errors="replace")
    except subprocess.TimeoutExpired:
        return f"it did not finish within {FETCH_SECONDS:g} seconds"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            process.wait()
    return words if process.returncode else None
