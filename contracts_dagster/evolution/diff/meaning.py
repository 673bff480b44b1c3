"""What a column means: its `description`, `transformLogic` and `unit`. No check on the data sees these change."""

from collections.abc import Iterator

from contracts_dagster.evolution.diff.change import Change, Site, quoted
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.schema import Column

_END_PUNCTUATION = ".,;:!?…。 "


def meaning_changes(site: Site, old: Column, new: Column) -> Iterator[Change]:
    yield from rewording(site, "description", old.description, new.description, ("description",))
    was, now = (str(side.get("transformLogic") or "") for side in (site.before, site.after))
    yield from rewording(site, "transformLogic", was, now, ("transformLogic",))
    yield from rewording(site, "unit", old.unit or "", new.unit or "", ("customProperties",))


def rewording(site: Site, what: str, old: str, new: str, at: Pointer) -> Iterator[Change]:
    old, new = " ".join(old.split()), " ".join(new.split())
    if old == new:
        return
    message = f"The {what} of {site.path} changed from {quoted(old)} to {quoted(new)}."
    if not old:
        yield site.change("meaning-added", f"{site.path} now has the {what} {quoted(new)}.", None, new, at=at)
    elif not new:
        yield site.change("meaning-removed", f"{site.path} lost its {what} {quoted(old)}.", old)
    elif _gist(old) == _gist(new):
        yield site.change("wording-changed", message, old, new, at=at)
    else:
        rule = "unit-changed" if what == "unit" else "meaning-changed"
        yield site.change(rule, message, old, new, at=at, excusable=True)


def _gist(text: str) -> str:
    return "".join(text.casefold().rstrip(_END_PUNCTUATION).split())
