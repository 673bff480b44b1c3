"""CODEOWNERS lines that ask the owner of each contract and consumer for a review."""

import re
from collections.abc import Iterable
from pathlib import Path

from contracts_dagster.evolution.gate.approvals import team_of
from contracts_dagster.evolution.git import Repository
from contracts_dagster.model.registry import Registry


def codeowners(registry: Registry, organization: str | None) -> list[str]:
    """The policy goes to the teams that sign, or with no signers to every team that owns a contract."""
    repository = Repository.containing(registry.root or Path())
    root = repository.root if repository else Path.cwd().resolve()
    owners = {contract.document.file: [contract.owner] if contract.owner else [] for contract in registry}
    if registry.policy.document:
        teams = registry.policy.signers or sorted({team for teams in owners.values() for team in teams})
        owners[registry.policy.document.file] = list(teams)
    owners |= {consumer.document.file: [team_of(consumer)] for consumer in registry.consumers}
    return [_line(_pattern(Path(file), root), teams, organization) for file, teams in sorted(owners.items())]


def _line(pattern: str, teams: Iterable[str], organization: str | None) -> str:
    handles = [handle for team in teams if (handle := _handle(team, organization))]
    return " ".join([pattern, *handles]) if handles else f"# {pattern} has no owner"


def _pattern(file: Path, root: Path) -> str:
    path = file.parent.resolve() / file.name
    relative = path.relative_to(root) if path.is_relative_to(root) else file
    # GitHub has no escape for brackets or `#`, so any character with a meaning is matched by the wildcard.
    return "/" + re.sub(r"[\[\]*#!\\]|[^\S ]", "?", relative.as_posix()).replace(" ", "\\ ")


def _handle(team: str, organization: str | None) -> str | None:
    """A handle or an email address stays as it is. A team's name becomes its slug."""
    if re.fullmatch(r"[\w.+-]*@[\w./-]+", team):
        return team
    slug = re.sub(r"[^\w.-]+", "-", team.lower()).strip("-")
    return f"@{organization.removeprefix('@')}/{slug}" if slug and organization else f"@{slug}" if slug else None
