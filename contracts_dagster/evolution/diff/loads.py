"""Changes to the custom properties about loads: `divertUpTo`, `window`, `immutable` and `volatile`.

They are compared by their effect, so a value that starts or stops being readable is added or removed. Where neither
version has a readable one, the name may be another tool's, and is compared like any custom property.
"""

from collections.abc import Iterator
from dataclasses import replace

from contracts_dagster.evolution.diff.change import Change, Pair
from contracts_dagster.model import Column, Contract, Pointer, Table
from contracts_dagster.model.clauses import Diverted, Immutable, spelled
from contracts_dagster.model.odcs.reader import Reader


def table_load_changes(pair: Pair, old: Table, new: Table) -> Iterator[Change]:
    yield from _limit_changes(_on(pair, "divertUpTo"), _limit(pair.old, old), _limit(pair.new, new))
    yield from _window_changes(_on(pair, "window"), old, new)


def column_load_changes(pair: Pair, old: Column, new: Column) -> Iterator[Change]:
    yield from _immutable_changes(pair, old, new)
    if old.volatile != new.volatile:
        rule, words = ("volatile-added", "may now") if new.volatile else ("volatile-removed", "may no longer")
        message = f"{pair.path} {words} differ between two builds of the same data."
        yield _on(pair, "volatile").change(rule, message, old.volatile, new.volatile)


def compared_on_table(pair: Pair, old: Table, new: Table) -> list[str]:
    """The custom properties that `table_load_changes` accounts for."""
    read = {"divertUpTo": _limit(pair.old, old) or _limit(pair.new, new), "window": old.window or new.window}
    return [name for name, value in read.items() if value]


def compared_on_column(pair: Pair) -> list[str]:
    """The custom properties that `column_load_changes` accounts for."""
    flags = {
        name: (_flag(pair.old, pair.old_at, name), _flag(pair.new, pair.new_at, name))
        for name in ("immutable", "volatile")
    }
    return [name for name, sides in flags.items() if True in sides or None not in sides]


def _on(holder: Pair, name: str) -> Pair:
    written = Reader(holder.new.document).custom_values(holder.new_at, name)
    return replace(holder.within(name), new_at=written[0] if written else holder.new_at)


def _flag(contract: Contract, at: Pointer, name: str) -> bool | None:
    """None for a value that is neither true nor false, or for two that disagree."""
    values = [contract.document.get(where) for where in Reader(contract.document).custom_values(at, name)]
    return next((flag for flag in (False, True) if all(value is flag for value in values)), None)


def _limit(contract: Contract, table: Table) -> Diverted | None:
    return next((clause for clause in contract.clauses_of(table) if isinstance(clause, Diverted)), None)


def _limit_changes(pair: Pair, old: Diverted | None, new: Diverted | None) -> Iterator[Change]:
    was, now = (clause and f"{spelled(clause.limit)}{'%' if clause.percent else ''}" for clause in (old, new))
    if old and new:
        fewer, more = _diverts_no_more(new, old), _diverts_no_more(old, new)
        if not (fewer and more):
            rule = "divert-lowered" if fewer else "divert-raised" if more else "divert-changed"
            yield pair.change(rule, f"Promised before: {old.promise}. Now: {new.promise}.", was, now)
    elif new:
        message = f"{pair.table} may now be published without the bad rows of a load: {new.promise}."
        yield pair.change("divert-added", message, None, now)
    elif old:
        yield pair.change("divert-removed", f"A load of {pair.table} is now published whole or not at all.", was)


def _diverts_no_more(a: Diverted, b: Diverted) -> bool:
    """Of a load of any size. A number and a share can be compared only where one is nothing or everything."""
    return a.limit <= b.limit if a.percent == b.percent else a.limit == 0 or (b.percent and b.limit == 100)


def _window_changes(pair: Pair, old: Table, new: Table) -> Iterator[Change]:
    before, after = old.window, new.window
    if before and after and before.column.path != after.column.path:
        rule = "row-window-moved"
    elif before and after and before.last != after.last:
        rule = "row-window-narrowed" if after.last < before.last else "row-window-widened"
    elif bool(before) != bool(after):
        rule = "row-window-added" if after else "row-window-removed"
    else:
        return
    was, now = (window.words if window else None for window in (before, after))
    message = f"The row rules of {pair.table} covered {was or 'every row'}. Now they cover {now or 'every row'}."
    yield pair.change(rule, message, was, now)


def _immutable_changes(pair: Pair, old: Column, new: Column) -> Iterator[Change]:
    (was, old_key), (now, new_key) = _immutability(pair.old, old), _immutability(pair.new, new)
    here = _on(pair, "immutable")
    if old_key and new_key and old_key != new_key:
        verb = "tightened" if new_key < old_key else "loosened" if new_key > old_key else "changed"
        words = [", ".join(sorted(key)) for key in (old_key, new_key)]
        message = f"{pair.path} never changed for the same ({words[0]}), and now never does for the same ({words[1]})."
        yield here.change(f"immutable-{verb}", message, *words)
    elif (now, bool(new_key)) > (was, bool(old_key)):
        message = f"Now {'enforced' if was else 'promised'}: {new.path} never changes once it is published."
        yield here.change("immutable-added", message, was, now)
    elif (now, bool(new_key)) < (was, bool(old_key)):
        message = f"No longer {'enforced' if now else 'promised'}: {old.path} never changes once it is published."
        yield here.change("immutable-removed", message, was, now)


def _immutability(contract: Contract, column: Column) -> tuple[bool, frozenset[str]]:
    """Whether it is promised, and the key by which it is enforced, if it is."""
    if not any(Reader(contract.document).custom_values(column.at, "immutable")):
        return False, frozenset()
    found = (clause for clause in contract.clauses if isinstance(clause, Immutable) and clause.column is column)
    key = frozenset(part.path for clause in found for part in clause.key)
    return bool(key or _flag(contract, column.at, "immutable")), key
