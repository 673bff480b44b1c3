"""The limit on a measure: one of the eight ODCS operators, such as `mustBeLessThan`."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Literal, get_args

Operator = Literal[
    "mustBe",
    "mustNotBe",
    "mustBeGreaterThan",
    "mustBeGreaterOrEqualTo",
    "mustBeLessThan",
    "mustBeLessOrEqualTo",
    "mustBeBetween",
    "mustNotBeBetween",
]
OPERATORS: tuple[Operator, ...] = get_args(Operator)
_WORDS = ("{0}", "not {0}", "over {0}", "at least {0}", "under {0}", "at most {0}")
_WORDS_OF = dict(zip(OPERATORS, (*_WORDS, "between {0} and {1}", "not between {0} and {1}"), strict=True))

Number = int | float | Decimal | Fraction


@dataclass(frozen=True)
class Threshold:
    operator: Operator
    limits: tuple[Decimal, ...]
    """One limit, or two in rising order. `true` and `false` are 1 and 0."""

    def holds(self, measure: Number) -> bool:
        """Compared exactly: pass a percentage as a Fraction. A float counts as its shortest spelling, NaN as a miss."""
        if measure != measure:
            return False
        value, low, high = _exact(measure), self.limits[0], self.limits[-1]
        return {
            "mustBe": value == low,
            "mustNotBe": value != low,
            "mustBeGreaterThan": value > low,
            "mustBeGreaterOrEqualTo": value >= low,
            "mustBeLessThan": value < low,
            "mustBeLessOrEqualTo": value <= low,
            "mustBeBetween": low < value < high,
            "mustNotBeBetween": not low < value < high,
        }[self.operator]

    def on_excluded_bound(self, measure: Number) -> bool:
        """Whether tools that include the bounds of a range would judge this measure the other way."""
        return len(self.limits) == 2 and _exact(measure) in self.limits

    def words(self, unit: str = "") -> str:
        return _WORDS_OF[self.operator].format(*(f"{limit:,f}{unit}" for limit in self.limits))


def _exact(measure: Number) -> int | Decimal | Fraction:
    return Decimal(repr(float(measure))) if isinstance(measure, float) else measure
