"""The gate's judgement as Markdown that tells consumers what changes, who is affected, by when, and what to do."""

from collections.abc import Iterator, Sequence

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers.markdown import block, escaped, table
from contracts_dagster.evolution.diff.terms import UNPUBLISHED, day
from contracts_dagster.evolution.gate.consumers import Matrix, names_of
from contracts_dagster.evolution.gate.decision import Judgement, Review
from contracts_dagster.evolution.gate.versioning import migration_note
from contracts_dagster.model.registry import Registry

_MOST_ROWS = 100


def render(judgement: Judgement, head: Registry, verdicts: Sequence[Finding], summary: str) -> str:
    parts = ["## Changes to data contracts", f"**{escaped(summary)}**"]
    parts += [part for review in judgement.reviews for part in _section(review, head)]
    for matrix in judgement.matrices:
        header, *rows = matrix_rows(matrix)
        parts += [f"### Who can read which version of {escaped(matrix.versions[0].id)}", table(header, rows)]
    for title, levels in (("Before this can be merged", ("error",)), ("Also", ("warning", "skipped", "pass"))):
        if blocks := [block(finding) for finding in verdicts if finding.level in levels]:
            parts += [f"### {title}", *blocks]
    return "\n\n".join(parts)


def headline(review: Review) -> str:
    contract, old = review.contract, review.difference.old if review.difference else None
    name = f"{contract.id} {contract.version}"
    draft = f" ({contract.status})" if contract.status in UNPUBLISHED else ""
    if old is None:
        return f"{name} is {'removed' if review.event == 'removed' else 'new'}{draft}"
    if review.event == "new-major":
        return f"{name} is a new major after {old.version}{draft}"
    if contract.status != old.status and contract.status in ("deprecated", "retired"):
        return f"{name} is {contract.status}"
    return f"{name} is edited{draft}" if old.version == contract.version else f"{name} follows {old.version}{draft}"


def matrix_rows(matrix: Matrix) -> list[list[str]]:
    versions = [str(c.version) if c.status == "active" else f"{c.version} ({c.status})" for c in matrix.versions]
    rows = [[names_of([consumer]), str(use.pin), *map(str, cells)] for consumer, use, cells in matrix.rows]
    return [[f"Consumers of {matrix.versions[0].id}", "Pin", *versions], *rows]


def _section(review: Review, head: Registry) -> Iterator[str]:
    yield f"### {escaped(headline(review))}"
    if facts := [
        f"- **{label}:** {escaped(' '.join(words.split()))}" for label, words in _facts(review, head) if words
    ]:
        yield "\n".join(facts)
    rows = [(c.level, c.message, ", ".join(hurt.name for hurt in review.hurt_by(c))) for c in review.changes]
    if rows:
        yield table(("Level", "What changes", "Affects"), rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        yield f"And {len(rows) - _MOST_ROWS:,} more, which `contracts gate` lists."


def _facts(review: Review, head: Registry) -> Iterator[tuple[str, str]]:
    contract, old = review.contract, review.difference.old if review.difference else None
    news = (r for r in contract.changelog if r.version == contract.version and not (old and old.version == r.version))
    yield "Why", "" if review.event == "removed" else " ".join(release.why for release in news)
    ending = review.event in ("new-major", "removed") or contract.status in ("deprecated", "retired")
    affected = review.consumers if ending else review.hurt_by(*review.changes)
    if review.event != "added":
        yield "Who is affected", names_of(affected) or "No registered consumer has to act."
    if review.event == "new-major" and old:
        end = next((c.end_of_life for c in head.versions(old.id) if c.key == old.key), None)
        yield "By when", f"{old.key} ends on {day(end)}." if end else f"{old.key} has no end of life yet."
        yield "How to migrate", migration_note(contract)
    elif contract.status == "deprecated" and review.event == "changed":
        yield "By when", f"{contract.key} ends on {day(contract.end_of_life)}." if contract.end_of_life else ""
        heirs = [c for c in head.versions(contract.id) if c.version > contract.version and c.status == "active"]
        yield "How to migrate", f"Move to {heirs[-1].version}. {migration_note(heirs[-1])}" if heirs else ""
    yield "Owner", contract.owner or ""
