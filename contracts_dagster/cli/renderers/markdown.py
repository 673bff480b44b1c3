"""Findings as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Sequence

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers.text import cell_text, printable


def render(title: str, findings: Sequence[Finding], summary: str) -> str:
    parts = [f"## {escaped(title)}", f"**{escaped(summary)}**"]
    parts += [block(finding) for finding in findings if finding.level != "pass"]
    if passed := [(finding.name, finding.message) for finding in findings if finding.level == "pass"]:
        listed = table(("Check", "Result"), passed)
        parts.append(f"<details><summary>{len(passed):,} passed</summary>\n\n{listed}\n\n</details>")
    return "\n\n".join(parts)


def block(finding: Finding) -> str:
    """One finding, as an item of a list."""
    name = f" {code(finding.name)}" if finding.name else ""
    place = f" ({code(str(finding.place))})" if finding.place else ""
    parts = [f"**{escaped(finding.word.capitalize())}**{name}: {escaped(finding.message)}{place}"]
    if finding.sample and finding.sample.rows:
        parts.append(table(finding.sample.columns, (map(cell_text, row) for row in finding.sample.rows[:5])))
    if finding.fix:
        first, _, pasted = finding.fix.partition("\n")
        parts += [f"Fix: {escaped(first)}", *([fenced(pasted)] if pasted else [])]
    return "- " + "\n\n".join(parts).replace("\n", "\n  ").replace("\n  \n", "\n\n")


def escaped(text: str) -> str:
    """Text that stays text: no markup, no HTML, no link, and no mention that notifies anyone."""
    plain = re.sub(r"[\\`*_\[\]|~#!$]|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", printable(text).replace("&", "&amp;"))
    # GitHub finds links and mentions after it has undone the escapes, so a zero-width space has to split them.
    plain = re.sub(r"(?i)@|:(?=//)|\bwww(?=\.)|\\#(?=\d)", r"\g<0>&#8203;", plain)
    return plain.replace("<", "&lt;").replace(">", "&gt;")


def code(text: str) -> str:
    ticks = _fence(text, 1)
    return f"{ticks} {printable(text)} {ticks}" if "`" in text else f"`{printable(text)}`"


def fenced(text: str) -> str:
    return "\n".join([_fence(text, 3), *map(printable, text.split("\n")), _fence(text, 3)])


def table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [list(map(escaped, header)), ["---"] * len(header), *(list(map(escaped, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
