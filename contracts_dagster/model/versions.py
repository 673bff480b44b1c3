"""Semantic versions, and the pins with which consumers choose among them."""

import re
from dataclasses import dataclass, field
from operator import ge, gt, le, lt
from typing import Literal

Bump = Literal["major", "minor", "patch", "none"]
_NUMBER = r"([0-9]{1,18})"
_VERSION = re.compile(rf"[vV]?{_NUMBER}(?:\.{_NUMBER})?(?:\.{_NUMBER})?(?:-([0-9A-Za-z.-]{{1,99}}))?(?:\+[\w.-]+)?")
_COMPARE = {">=": ge, ">": gt, "<=": le, "<": lt}
_TERM = re.compile(r"(\^|~=|~|>=|<=|>|<|==|=|)([^<>=^~]+)")


@dataclass(frozen=True, order=True)
class Version:
    """Ordered as semantic versioning says. `str` gives it as it was written, so `1.10` stays `1.10`."""

    major: int
    minor: int = 0
    patch: int = 0
    released: bool = True
    prerelease: tuple[tuple[int, int, str], ...] = ()
    text: str = field(default="", compare=False)

    @classmethod
    def parse(cls, text: str) -> "Version":
        if not (match := _VERSION.fullmatch(text.strip())):
            raise ValueError(f"`{text}` is not a version such as 1.2.0")
        labels = match[4].split(".") if match[4] else []
        prerelease = tuple((0, int(label), "") if label.isdigit() else (1, 0, label) for label in labels)
        return cls(int(match[1]), int(match[2] or 0), int(match[3] or 0), not labels, prerelease, text.strip())

    def __str__(self) -> str:
        return self.text or f"{self.major}.{self.minor}.{self.patch}"

    def bumped(self, bump: Bump) -> "Version":
        return {
            "major": Version(self.major + 1),
            "minor": Version(self.major, self.minor + 1),
            "patch": Version(self.major, self.minor, self.patch + 1),
            "none": self,
        }[bump]


@dataclass(frozen=True)
class Pin:
    """A set of versions: `^1.2`, `~1.2`, `~=1.2`, `1.x`, `1`, `1.2.3`, `>=1.2, <3`, `*`, or several joined by `||`.

    `^` keeps the major, also for 0.x, because that is where the gate puts every breaking change.
    """

    text: str
    choices: tuple[tuple[tuple[str, Version], ...], ...] = field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> "Pin":
        try:
            choices = [re.sub(r"([<>=^~]) +", r"\1", choice).replace(",", " ").split() for choice in text.split("||")]
            if not all(choices):
                raise ValueError
            return cls(text, tuple(tuple(limit for term in terms for limit in _limits(term)) for terms in choices))
        except ValueError:
            raise ValueError(f"`{text}` is not a pin such as ^1.0, ~1.2, 1.2.3 or >=1.2, <3") from None

    def __str__(self) -> str:
        return self.text

    def allows(self, version: Version) -> bool:
        return any(all(_COMPARE[sign](version, limit) for sign, limit in limits) for limits in self.choices)


def _limits(term: str) -> list[tuple[str, Version]]:
    if term in ("*", "x"):
        return []
    if not (match := _TERM.fullmatch(term)):
        raise ValueError
    operator, written = match[1], re.sub(r"(\.[xX*]){1,2}$", "", match[2])
    low, parts = Version.parse(written), re.split("[-+]", written)[0].count(".") + 1
    kept = {"^": 1, "~": min(parts, 2), "~=": max(parts - 1, 1)}.get(operator, parts)
    if kept == 3:
        return [(operator, low)] if operator.startswith(("<", ">")) else [(">=", low), ("<=", low)]
    above = low.bumped("major" if kept == 1 else "minor")
    # Below the next version's prereleases too: 2.0.0-rc.1 does not belong to ^1.
    above = Version(above.major, above.minor, released=False)
    partial = {">=": [(">=", low)], "<": [("<", low)], ">": [(">=", above)], "<=": [("<", above)]}
    return partial.get(operator, [(">=", low), ("<", above)])
