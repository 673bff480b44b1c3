"""Reads a folder's past from git. Nothing here writes to the repository."""

import os
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from contracts_dagster.model import refusal

_FETCH_ALL = "Fetch the whole history: `git fetch --unshallow`, or `fetch-depth: 0` for actions/checkout."
_ABSENT = "000000"
_LINK = "120000"
_SUBMODULE = "160000"


@dataclass(frozen=True)
class Commit:
    id: str
    author: str
    at: datetime
    blobs: dict[str, str | None]
    """For each path that it edits, the id of the new blob, or None where the file is gone."""


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def containing(cls, path: Path) -> "Repository | None":
        """The repository around a path, which need not exist any more."""
        nearest = next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.is_dir())
        done = _run(nearest, "rev-parse", "--show-toplevel")
        if done.returncode and b"dubious ownership" in done.stderr:
            fix = "Run `git config --global --add safe.directory` with the repository's path."
            raise refusal(str(path), "git refuses to read a repository that belongs to another user.", fix)
        return None if done.returncode else cls(Path(_text(done.stdout).removesuffix("\n")).resolve())

    def relative(self, path: Path) -> str:
        return path.resolve().relative_to(self.root).as_posix()

    def find(self, ref: str) -> str | None:
        done = _run(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return None if done.returncode else _text(done.stdout).strip()

    def require_commit(self, ref: str) -> str:
        if found := self.find(ref):
            return found
        if self.is_shallow():
            raise refusal(f"--base {ref}", f"This clone is shallow, and does not hold `{ref}`.", _FETCH_ALL)
        if self.find(f"origin/{ref}"):
            raise refusal(f"--base {ref}", f"There is no local branch `{ref}`.", f"Write `--base origin/{ref}`.")
        fix = "Name a branch, tag or commit, and fetch it first: `git fetch origin main`, then `--base origin/main`."
        raise refusal(f"--base {ref}", f"git knows no commit `{ref}`.", fix)

    def is_shallow(self) -> bool:
        return self._output("rev-parse", "--is-shallow-repository").strip() == b"true"

    def require_history(self, purpose: str) -> None:
        if self.is_shallow():
            raise refusal(str(self.root), f"This clone is shallow, and {purpose}.", _FETCH_ALL)

    def merge_base(self, commit: str) -> str | None:
        """The last commit that HEAD shares with this one."""
        done = _run(self.root, "merge-base", commit, "HEAD")
        return None if done.returncode else _text(done.stdout).strip()

    def tree(self, commit: str, folder: str) -> dict[str, str]:
        """For each file under the folder, a name that `contents` reads. A link reads as its target."""
        names = {}
        for entry in _fields(self._output("ls-tree", "-r", "-z", commit, "--", folder)):
            about, path = entry.split("\t", 1)
            mode, kind, blob = about.split()
            if kind == "blob":
                names[path] = f"{commit}:{path}" if mode == _LINK and "\n" not in path else blob
        return names

    def files(self, commit: str, folder: str, wanted: Callable[[str], bool]) -> dict[str, bytes]:
        """The contents of the wanted files under a folder, by their paths in the repository."""
        blobs = {path: blob for path, blob in self.tree(commit, folder).items() if wanted(path)}
        contents = self.contents(blobs.values())
        return {path: contents[blob] for path, blob in blobs.items()}

    def states_of(self, commit: str, path: str) -> list[bytes]:
        """Each content that a file has had up to this commit, the newest first."""
        log = reversed(self.log(commit, f":(literal){path}"))
        return list(self.contents(blob for step in log for blob in step.blobs.values() if blob).values())

    def deleted_since(self, commit: str) -> list[str]:
        return _fields(self._output("diff", "-z", "--name-only", "--no-renames", "--diff-filter=D", commit, "--"))

    def contents(self, names: Iterable[str]) -> dict[str, bytes]:
        """The contents of blobs, by the names given. A link that leads out of the repository is empty."""
        wanted = list(dict.fromkeys(names))
        asked = "".join(f"{name}\n" for name in wanted).encode(errors="surrogateescape")
        answer, start, found = self._output("cat-file", "--batch", "--follow-symlinks", stdin=asked), 0, {}
        for name in wanted:
            end = answer.index(b"\n", start)
            header = answer[start:end].split()
            if not header[-1].isdigit() and ":" in name:
                found[name], start = b"", end + 1
                continue
            if not header[-1].isdigit():
                raise refusal(str(self.root), f"git cannot read the object {name}.", _FETCH_ALL)
            start = end + 1 + int(header[-1]) + 1
            found[name] = answer[end + 1 : start - 1] if header[-2] == b"blob" else b""
        return found

    def log(self, commit: str, *patterns: str) -> list[Commit]:
        """Oldest first, along first parents only: the commits inside a merged branch were never published."""
        options = ("--first-parent", "-m", "--root", "--reverse", "--raw", "--no-abbrev", "--no-renames", "-z")
        quiet = ("--no-show-signature", "--no-color", "--format=%x01%H %ct %aN")
        answer = self._output("-c", "log.follow=false", "log", *options, *quiet, commit, "--", *patterns, literal=False)
        commits = []
        parts = iter(_fields(answer))
        for part in parts:
            if part.startswith("\x01"):
                id_, seconds, author = part[1:].split(" ", 2)
                commits.append(Commit(id_, author, datetime.fromtimestamp(int(seconds), UTC), {}))
            elif part.strip():
                _, mode, _, blob, _ = part.split()
                commits[-1].blobs[next(parts)] = None if mode in (_ABSENT, _SUBMODULE) else blob
        return commits

    def _output(self, *arguments: str, stdin: bytes = b"", literal: bool = True) -> bytes:
        done = _run(self.root, *(["--literal-pathspecs"] if literal else []), *arguments, stdin=stdin)
        if done.returncode:
            raise refusal(str(self.root), f"git failed: {_text(done.stderr).strip()}", "Check the repository.")
        return done.stdout


def _run(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # A hook in a linked work tree has these set, and git then takes any folder for the top of the work tree.
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        command = ["git", *arguments]
        return subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise refusal("git", "The program is not installed, or not on PATH.", "Install git.") from None


def _text(output: bytes) -> str:
    return output.decode(errors="surrogateescape")


def _fields(output: bytes) -> list[str]:
    return [field for field in _text(output).split("\0") if field]
