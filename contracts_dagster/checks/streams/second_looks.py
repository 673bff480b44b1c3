"""Reads that a clause needs beside its window: to tell whom a breach holds, and whether an old one has been mended."""

from collections.abc import Callable, Iterable

from contracts_dagster.model import Check
from contracts_dagster.model import offsets as at
from contracts_dagster.model.offsets import Offsets, Spans

Look = Callable[..., tuple[Check, int]]
"""Judges one clause on the messages in some Spans, as one table. It gives the number of rows too."""
LONGEST = 4
"""In limits. One message can break a table's rule in every window that holds it, and those span up to this much."""


def blamed(window: Spans, overrides: Iterable[Offsets], look: Look) -> Spans:
    """What a rule that fails on this window as a whole is held against.

    An override excuses it only if it went past a breach of this rule, and what came after keeps the rule by itself.
    """
    for floor in sorted(set(overrides), key=sum, reverse=True):
        past, rest = at.before(window, floor), at.from_offsets(window, floor)
        if at.size(rest):
            if not at.size(past) or look(past)[0].status == "pass":
                break
            check, rows = look(rest)
            if check.status == "error" or (rows and check.status != "pass"):
                break
        window = past
    return window


def unmended_rows(broken: Spans, limit: int, look: Look) -> Spans:
    """What is left of a row rule's breach, when the oldest of its messages have been read again."""
    oldest = at.oldest(broken, limit)
    return at.from_offsets(broken, at.ends_of(oldest)) if look(oldest)[0].status == "pass" else broken


def is_mended(earlier: Spans, window: Spans, floor: Offsets, limit: int, look: Look) -> bool:
    """Whether a key or a table's rule holds from `floor` on, in its old breach and its window taken together."""
    if at.size(earlier) > LONGEST * limit:
        return False
    check, _ = look(earlier, window)
    spans = check.sample.spans if check.sample and check.clause.scope == "key" else ()
    return check.status == "pass" or (bool(spans) and not at.size(at.from_offsets(spans, floor)))
