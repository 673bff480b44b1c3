"""Pairs the clauses of two versions of a table, and says of each pair which promises more."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from contracts_dagster.evolution.diff.change import Change, Site, quoted
from contracts_dagster.evolution.diff.implication import as_constraint, implies, own_fields, subject, typed
from contracts_dagster.evolution.diff.meaning import rewording
from contracts_dagster.evolution.diff.other_keys import remainder
from contracts_dagster.model import clauses as c
from contracts_dagster.model.clauses import Drift
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.thresholds import OPERATORS

_SEVERITIES = ("info", "warning", "error")
_DEFINITION = ("metric", "rule", "arguments", "query", "unit", "engine", "implementation", *OPERATORS)
_RULE_KEYS = ("id", "type", "severity", "schedule", "scheduler", *_DEFINITION)
_ARGUMENTS = ("validValues", "missingValues", "pattern", "properties")

Pair = tuple[c.Clause, c.Clause]


def clause_changes(
    table: Site, before: Sequence[c.Clause], after: Sequence[c.Clause], homes: Mapping[str, Pointer]
) -> Iterator[Change]:
    """`homes` says where each column stands in the new file."""
    pairs, gone, new = _paired(table, before, after)
    for old, current in pairs:
        yield from _pair_changes(_site(table, old, current, current.at), old, current)
    for clause in gone:
        site = _site(table, clause, clause, homes.get(clause.column.path if clause.column else "", table.new_at))
        if _is_covered(clause, after) or _is_rewritten(clause, new):
            yield site.change("promise-restated", f"The check {clause.name} is gone, but another promises as much.")
        else:
            yield site.change(f"{_family(clause)}-removed", f"No longer promised: {clause.promise}.", clause.promise)
    for clause in new:
        site = _site(table, clause, clause, clause.at)
        if _is_covered(clause, before) or _is_rewritten(clause, gone):
            yield site.change("promise-restated", f"The check {clause.name} is new, but promises nothing new.")
        else:
            yield site.change(f"{_family(clause)}-added", f"Now promised: {clause.promise}.", None, clause.promise)


def enforcement_changes(site: Site, old: c.Clause, new: c.Clause) -> Iterator[Change]:
    """How hard a promise is held: its severity, whether it blocks, and how often it is checked."""
    was, now = _force(old), _force(new)
    if was != now:
        words = [f"{clause.severity}{', blocking' if clause.blocking else ''}" for clause in (old, new)]
        message = f"The check {old.name} went from {words[0]} to {words[1]}."
        yield site.change("severity-raised" if now > was else "severity-lowered", message, *words, at=("severity",))
    if (old.schedule or "").split() != (new.schedule or "").split():
        rule = (
            "schedule-changed"
            if old.schedule and new.schedule
            else f"schedule-{'added' if new.schedule else 'removed'}"
        )
        words = [f"on {quoted(clause.schedule)}" if clause.schedule else "with each load" for clause in (old, new)]
        message = f"The check {old.name} ran {words[0]}, and now runs {words[1]}."
        yield site.change(rule, message, old.schedule, new.schedule, at=("schedule",))


def _force(clause: c.Clause) -> tuple[int, bool]:
    return _SEVERITIES.index(clause.severity), clause.blocking


def _is_covered(clause: c.Clause, others: Sequence[c.Clause]) -> bool:
    if isinstance(clause, c.Unenforced):
        return False
    as_firm = (o for o in others if _force(o) >= _force(clause) and o.schedule in (None, clause.schedule))
    return any(implies(other, clause) for other in as_firm)


def _is_rewritten(clause: c.Clause, others: Sequence[c.Clause]) -> bool:
    """As when the `validValues` of ODCS 3.1 become the `enum` of 3.2."""
    return _is_covered(as_constraint(clause), [as_constraint(other) for other in others])


def _paired(
    table: Site, before: Sequence[c.Clause], after: Sequence[c.Clause]
) -> tuple[list[Pair], list[c.Clause], list[c.Clause]]:
    """The surest matches come first. A name alone is not enough: it can hold a hash of the severity or arguments."""

    def equivalent(a: c.Clause, b: c.Clause) -> bool:
        return implies(a, b) and implies(b, a) and _definition(table.old, a) == _definition(table.new, b)

    def named(clause: c.Clause) -> object:
        return clause.name

    passes: list[tuple[Callable[[c.Clause], object], Callable[[c.Clause, c.Clause], bool]]] = [
        (named, equivalent),
        (subject, equivalent),
        (named, lambda a, b: _family(a) == _family(b)),
        (subject, lambda a, b: type(a) is type(b) and (implies(a, b) or implies(b, a))),
        (subject, lambda a, b: type(a) is type(b) and getattr(a, "metric", None) == getattr(b, "metric", None)),
    ]
    pairs: list[Pair] = []
    gone, new = list(before), list(after)
    for group_of, match in passes:
        groups: dict[object, list[c.Clause]] = {}
        for clause in new:
            groups.setdefault(group_of(clause), []).append(clause)
        for old in gone:
            candidates = groups.get(group_of(old), [])
            if found := next((clause for clause in candidates if match(old, clause)), None):
                candidates.remove(found)
                pairs.append((old, found))
        taken = {clause for pair in pairs for clause in pair}
        gone, new = [x for x in gone if x not in taken], [x for x in new if x not in taken]
    return pairs, gone, new


def _definition(contract: Contract, clause: c.Clause) -> object:
    """Of a rule that nothing here can run, such as another engine's, only the text can be compared."""
    if not (isinstance(clause, c.Unenforced) and _holder(clause) == "quality"):
        return None
    return {key: value for key, value in contract.document.get(clause.at).items() if key in _DEFINITION}


def _pair_changes(site: Site, old: c.Clause, new: c.Clause) -> Iterator[Change]:
    changes = [*_promise_changes(site, old, new), *enforcement_changes(site, old, new)]
    if not changes and old.name != new.name:
        message = f"The check {old.name} is now {new.name}. It promises the same, but its history starts anew."
        changes.append(site.change("promise-restated", message, old.name, new.name))
    yield from changes
    if _holder(old) == _holder(new) == "quality":
        known = (*_RULE_KEYS, "description") if old.kind == "text" else _RULE_KEYS
        yield from remainder(site, known, ("blocking",))
        if not isinstance(old, c.Unenforced):
            yield from remainder(site.key("arguments"), _ARGUMENTS)
    elif _holder(old) == _holder(new) == "relationships":
        yield from remainder(site, ("id", "type", "from", "to"), ("blocking",))


def _promise_changes(site: Site, old: c.Clause, new: c.Clause) -> Iterator[Change]:
    was, now = _definition(site.old, old), _definition(site.new, new)
    if was != now and old.kind == new.kind and type(old) is type(new):
        yield site.change("rule-changed", f"The rule {old.name} changed from {quoted(was)} to {quoted(now)}.", was, now)
        return
    if old.kind == new.kind == "text" and subject(old) == subject(new):
        yield from rewording(site, "text rule", old.promise, new.promise, ("description",))
        return
    if was is not None and was == now and old.kind == new.kind and subject(old) == subject(new):
        return
    if isinstance(old, Drift) and isinstance(new, Drift):
        # This is how an owner accepts a lasting shift, which must not take a new major.
        for name, key in (("window", "window"), ("accepted_from", "acceptedFrom")):
            if getattr(old, name) != getattr(new, name):
                yield site.within(key).edit("baseline-changed", getattr(old, name), getattr(new, name))
    keeps, was_kept = implies(new, old), implies(old, new)
    if not (keeps and was_kept) and not _only_gained_columns(site, old, new):
        verb = "tightened" if keeps else "loosened" if was_kept else "changed"
        yield site.change(f"{_family(old)}-{verb}", *_told(old, new), at=_edited_key(site, new))


def _only_gained_columns(site: Site, old: c.Clause, new: c.Clause) -> bool:
    """A rule against duplicate rows covers whichever columns the table has."""
    if not (isinstance(old, c.Metric) and isinstance(new, c.Metric)) or old.column or site.after.get("arguments"):
        return False
    same = replace(new, key=old.key)
    return not site.before.get("arguments") and implies(same, old) and implies(old, same)


def _told(old: c.Clause, new: c.Clause) -> tuple[str, object, object]:
    """The message, and the old and new values."""
    if isinstance(old, c.Enum) and isinstance(new, c.Enum):
        gained, lost = (_missing(a.values, b.values) for a, b in ((new, old), (old, new)))
        sides = (("may now be", gained), ("may no longer be", lost))
        told = ", and ".join(f"{words} {c.listed(values)}" for words, values in sides if values)
        return f"{old.subject} {told}.", c.listed(old.values, len(old.values)), c.listed(new.values, len(new.values))
    if old.promise != new.promise:
        return f"Promised before: {old.promise}. Now: {new.promise}.", old.promise, new.promise
    before, after = own_fields(old), own_fields(new)
    names = [name for name in before if name != "parent" and before[name] != after.get(name)]
    was, now = ("; ".join(_shown(side.get(name)) for name in names) for side in (before, after))
    return f"The {' and '.join(names)} of {old.name} changed from {quoted(was)} to {quoted(now)}.", was, now


def _missing(values: tuple[c.Value, ...], others: tuple[c.Value, ...]) -> tuple[c.Value, ...]:
    known = typed(others)
    return tuple(value for value in values if not typed([value]) <= known)


def _shown(value: object) -> str:
    return f"[{', '.join(map(str, value))}]" if isinstance(value, tuple) else str(value)


def _edited_key(site: Site, new: c.Clause) -> tuple[str, ...]:
    """The line to point at: a constraint's clause stands for its whole property."""
    if isinstance(new, c.Enum):
        return ("enum",)
    steps = () if _holder(new) in ("quality", "relationships") else ("logicalTypeOptions",)
    element = site.key(steps[0]) if steps else site
    return (*steps, *[key for key, value in element.after.items() if element.before.get(key) != value][:1])


def _holder(clause: c.Clause) -> object:
    return clause.at[-2] if len(clause.at) > 1 else None


def _family(clause: c.Clause) -> str:
    if isinstance(clause, c.Enum):
        return "enum"
    if isinstance(clause, c.Unique | c.PrimaryKey) or _holder(clause) == "relationships":
        return "key"
    return "rule" if _holder(clause) == "quality" else "constraint"


def _site(table: Site, old: c.Clause, new: c.Clause, new_at: Pointer) -> Site:
    # A query may read any column, whichever it is written under. The primary key says what a row is.
    whole_table = isinstance(old, c.SqlRule | c.PrimaryKey)
    columns = () if whole_table else tuple(sorted(subject(old) | subject(new)))
    return replace(table, old_at=old.at, new_at=new_at, columns=columns).within(old.name)
