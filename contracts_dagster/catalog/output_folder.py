"""Puts the site into a folder. Only files that an earlier build listed as its own are ever replaced or deleted."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os.path import lexists
from pathlib import Path

from contracts_dagster.model import ContractError, Place, Problem, refusal

MANIFEST = ".contracts-catalog.json"
_FORMAT = 1


def check_output_folder(output: Path, contracts: Path) -> None:
    if output.exists() and not output.is_dir():
        raise refusal(str(output), "This is a file.", "Name a folder for the site.")
    if contracts.is_dir() and output.resolve().is_relative_to(contracts.resolve()):
        inner = output.resolve().relative_to(contracts.resolve())
        if not any(part.startswith(".") for part in inner.parts):
            cause = f"It is inside {contracts}, where the site's copies of the contracts would be loaded as contracts."
            raise refusal(str(output), cause, "Name a folder outside it.")


def write_site(files: Mapping[str, bytes], output: Path) -> None:
    ours = _listed(output)
    fix = "Move it away, or name another folder for the site."
    in_the_way = [output / name for name in files if name not in ours and lexists(output / name)]
    in_the_way += [folder for folder in _folders(output, files) if folder.is_symlink() or folder.is_file()]
    if in_the_way:
        cause = "The catalog would replace this, which it did not write."
        raise ContractError(*(Problem(Place(str(path)), cause, fix) for path in sorted(in_the_way)[:20]))
    for folder in [output, *sorted(_folders(output, files))]:
        folder.mkdir(parents=True, exist_ok=True)
    # Listed before they are written, so that the next build may replace what an interrupted one left.
    _list(output, {*ours, *files})
    # The front page last: until then it links to pages that are there.
    for name in sorted(files, key=lambda name: name == "index.html"):
        _replace(output / name, files[name])
    stale = [name for name in ours - set(files) if (output / name).resolve() == output.resolve() / name]
    for name in stale:
        if (output / name).is_file():
            (output / name).unlink()
    for folder in sorted(_folders(output, stale), reverse=True):
        with suppress(OSError):
            folder.rmdir()
    _list(output, set(files))


def _folders(output: Path, files: Iterable[str]) -> set[Path]:
    inner = {name.rpartition("/")[0] for name in files}
    return {output / folder for name in inner if name for folder in (Path(name), *Path(name).parents[:-1])}


def _replace(path: Path, content: bytes) -> None:
    """In one step, since a web server may be reading it. One that is unchanged keeps its date, for caches."""
    if path.is_file() and not path.is_symlink() and path.read_bytes() == content:
        return
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    draft.write_bytes(content)
    draft.replace(path)


def _listed(output: Path) -> set[str]:
    path = output / MANIFEST
    if not path.exists():
        return set()
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] != _FORMAT:
            raise ValueError
        return {name for name in manifest["files"] if not Path(name).is_absolute() and ".." not in Path(name).parts}
    except (ValueError, LookupError, TypeError):
        cause = "The list of the catalog's files cannot be read."
        raise refusal(str(path), cause, "Delete the old site, or name another folder.") from None


def _list(output: Path, names: set[str]) -> None:
    _replace(output / MANIFEST, json.dumps({"format": _FORMAT, "files": sorted(names)}, indent=0).encode())
