"""Findings for a person at a terminal."""

import io
import re
import sys
from collections.abc import Sequence

import typer

from contracts_dagster.cli.findings import Finding, Level
from contracts_dagster.model import Cell, Sample

_COLOURS: dict[Level, str] = {"error": "red", "warning": "yellow", "note": "cyan", "skipped": "blue", "pass": "green"}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_CELL_WIDTH = 32


def printable(text: str) -> str:
    """One line, with control characters spelled out, so that no value can move the cursor or fake a line."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def write(text: str, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        # A Windows console cannot encode every column name.
        stream.reconfigure(errors="backslashreplace")
    typer.echo(text, file=stream)


def show(findings: Sequence[Finding], summary: str = "", stderr: bool = False) -> None:
    blocks = ["\n".join(_lines(finding)) for finding in findings]
    write("\n\n".join(filter(None, [*blocks, summary and bold(summary)])), stderr)


def bold(text: str) -> str:
    return typer.style(printable(text), bold=True)


def badge(level: Level, word: str) -> str:
    return typer.style(word, fg=_COLOURS[level], bold=True)


def cell_text(cell: Cell) -> str:
    text = "NULL" if cell is None else str(cell).lower() if isinstance(cell, bool) else printable(str(cell))
    return f'"{text}"' if text != text.strip() or not text else text


def sample_lines(sample: Sample, most: int = 5) -> list[str]:
    rows = [[printable(name) for name in sample.columns], *(list(map(cell_text, row)) for row in sample.rows[:most])]
    return aligned(rows, _CELL_WIDTH)


def aligned(rows: Sequence[Sequence[str]], widest: int = 1000) -> list[str]:
    from rich.cells import cell_len

    cut = [[cell if len(cell) <= widest else f"{cell[: widest - 3]}..." for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cut, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in cut)
    return ["  ".join(row).rstrip() for row in padded]


def _lines(finding: Finding) -> list[str]:
    place = f"{printable(str(finding.place))}: " if finding.place else ""
    name = f" [{printable(finding.name)}]" if finding.name else ""
    lines = [f"{place}{badge(finding.level, finding.word)}{name}: {printable(finding.message)}"]
    if finding.sample and finding.sample.rows:
        lines += [f"    {line}" for line in sample_lines(finding.sample)]
    if finding.fix:
        first, *rest = map(printable, finding.fix.split("\n"))
        lines += [f"  {bold('fix:')} {first}", *rest]
    return lines
