"""What a column means: its `description`, `transformLogic` and `unit`. No check on the data can notice a change."""

from collections.abc import Iterator

from contracts_dagster.evolution.diff.change import Change, Pair, quoted
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.schema import Column

_END_PUNCTUATION = ".,;:!?…。 "


def meaning_changes(pair: Pair, old: Column, new: Column) -> Iterator[Change]:
    yield from rewording(pair, "description", old.description, new.description, ("description",))
    was, now = (str(side.get("transformLogic") or "") for side in (pair.before, pair.after))
    yield from rewording(pair, "transformLogic", was, now, ("transformLogic",))
    yield from rewording(pair, "unit", old.unit or "", new.unit or "", ("customProperties",))


def rewording(pair: Pair, what: str, old: str, new: str, at: Pointer) -> Iterator[Change]:
    old, new = " ".join(old.split()), " ".join(new.split())
    if old == new:
        return
    message = f"The {what} of {pair.path} changed from {quoted(old)} to {quoted(new)}."
    if not old:
        yield pair.change("meaning-added", f"{pair.path} now has the {what} {quoted(new)}.", None, new, at=at)
    elif not new:
        yield pair.change("meaning-removed", f"{pair.path} lost its {what} {quoted(old)}.", old)
    elif _normalized(old) == _normalized(new):
        yield pair.change("wording-changed", message, old, new, at=at)
    else:
        rule = "unit-changed" if what == "unit" else "meaning-changed"
        yield pair.change(rule, message, old, new, at=at, excusable=True)


def _normalized(text: str) -> str:
    return "".join(text.casefold().rstrip(_END_PUNCTUATION).split())
