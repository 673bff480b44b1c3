"""Why a SQL rule has no reading in some dialect. Any other ValueError is a mistake that no dialect would mend."""

from collections.abc import Sequence

IN_STRING_FIX = "Write the name itself or drop the quotes, or to keep the text, split the string after its brace"


class Unreadable(ValueError):
    """It cannot be parsed in this dialect, or not with certainty."""


class Forbidden(ValueError):
    """It writes, or reaches outside the tables. This alone costs more than the rule's own check."""


class Unfilled(ValueError):
    """It can be read in this dialect, but a variable has no value, or one that does not fit."""


def fix_for(fault: ValueError, dialects: Sequence[str]) -> str:
    """`dialects` are those of the contract's servers."""
    other = ", or add the server whose dialect it is in" if isinstance(fault, Unreadable) and not dialects else ""
    return f"Write one SELECT over tables that gives one value{other}."
