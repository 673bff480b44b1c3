"""What is wrong with a user's input: the place, the cause and the fix."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal


@dataclass(frozen=True, order=True)
class Place:
    """A file and line, or any other name for where something is, such as a table."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Problem:
    place: Place
    cause: str
    fix: str
    level: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.place}: {self.cause} Fix: {self.fix}"

    def to_json(self) -> dict[str, Any]:
        place = self.place
        return {"level": self.level, "file": place.file, "line": place.line, "message": self.cause, "fix": self.fix}


class ContractError(Exception):
    """Input that cannot be used. `problems` holds every fault that was found, each with its place, cause and fix.

    try:
        contracts = load_contracts("contracts")
    except ContractError as error:
        print([problem.fix for problem in error.problems])
    """

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refusal(place: Place | str, cause: str, fix: str) -> ContractError:
    """A ContractError with one problem, for the caller to raise."""
    return ContractError(Problem(place if isinstance(place, Place) else Place(place), cause, fix))


def require_format(found: object, known: int, place: str, where: str = "") -> None:
    """Refuses what another release has stored in a format that this one cannot read. `where` ends the fix."""
    if found != known:
        cause = f"It has format {found}, and this release reads format {known}."
        raise refusal(place, cause, f"Upgrade contracts_dagster{where and f' {where}'}.")


def install_extra(extra: str) -> str:
    """The fix for a library that is missing."""
    return f'Run `pip install ".[{extra}]"` in a checkout of contracts-dagster.'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    spellings = {name.casefold(): name for name in reversed(list(known))}
    matches = get_close_matches(word.casefold(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A fix for a word that is not among the known ones: the nearest, or else the choices."""
    choices = list(dict.fromkeys(known))
    if match := nearest(word, choices):
        return f"Did you mean `{match}`?"
    if not choices:
        return "Remove it: there is nothing that it could name."
    return f"Use one of: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else '.'}"
