"""The limit on a measure: one of the eight ODCS operators, such as `mustBeLessThan`."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from operator import eq, ge, gt, le, lt, ne

OPERATORS: dict[str, tuple[str, Callable[..., bool]]] = {
    "mustBe": ("{0}", eq),
    "mustNotBe": ("not {0}", ne),
    "mustBeGreaterThan": ("over {0}", gt),
    "mustBeGreaterOrEqualTo": ("at least {0}", ge),
    "mustBeLessThan": ("under {0}", lt),
    "mustBeLessOrEqualTo": ("at most {0}", le),
    "mustBeBetween": ("between {0} and {1}", lambda value, low, high: low < value < high),
    "mustNotBeBetween": ("not between {0} and {1}", lambda value, low, high: not low < value < high),
}
"""For each, its words and its test of a measure against the limits."""

Number = int | float | Decimal | Fraction


@dataclass(frozen=True)
class Threshold:
    operator: str
    limits: tuple[Decimal, ...]
    """One limit, or two in rising order. `true` and `false` are 1 and 0."""

    def holds(self, measure: Number) -> bool:
        """Compared exactly: pass a percentage as a Fraction. A float counts as its shortest spelling, NaN as a miss."""
        _, test = OPERATORS[self.operator]
        return measure == measure and test(_exact(measure), *self.limits)

    def on_excluded_bound(self, measure: Number) -> bool:
        """Whether tools that include the bounds of a range would judge this measure the other way."""
        return len(self.limits) == 2 and _exact(measure) in self.limits

    def words(self, unit: str = "") -> str:
        words, _ = OPERATORS[self.operator]
        return words.format(*(f"{limit:,f}{unit}" for limit in self.limits))


def _exact(measure: Number) -> int | Decimal | Fraction:
    return Decimal(repr(float(measure))) if isinstance(measure, float) else measure
