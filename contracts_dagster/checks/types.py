"""Whether stored values are of the declared type. They are judged, never coerced."""

from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from contracts_dagster.checks.comparisons import not_multiple, outside
from contracts_dagster.engines.interface import Connection
from contracts_dagster.model.clauses import Bound
from contracts_dagster.model.trees import any_of, cast, not_true, number, text, when
from contracts_dagster.model.types.declared import DeclaredType
from contracts_dagster.model.types.vocabulary import NUMERIC, ColumnType

_HOLDERS = {
    "string": ("string", "label", "json"),
    "integer": NUMERIC,
    "number": NUMERIC,
    "boolean": ("boolean",),
    # pandas has no dates of its own, only timestamps at midnight.
    "date": ("date", "timestamp"),
    "timestamp": ("timestamp",),
    "time": ("time",),
    "object": ("object", "map"),
    "map": ("map",),
    "array": ("array",),
    "vector": ("array",),
}
_TEXT = ColumnType(family="string", name="TEXT")
_DATE = ColumnType(family="date", name="DATE")
_BLANKS = {
    "string": _TEXT,
    "integer": ColumnType(family="integer", name="BIGINT", bits=64),
    "number": ColumnType(family="float", name="DOUBLE", bits=64),
    "boolean": ColumnType(family="boolean", name="BOOLEAN"),
    "date": _DATE,
    "timestamp": ColumnType(family="timestamp", name="TIMESTAMPTZ", zoned=True),
}
_LARGEST_FLOAT32 = Decimal("3.4028235e38")


@dataclass(frozen=True)
class Fit:
    """One stored value, as the clauses see it."""

    present: exp.Expr
    """As stored, with NaN as NULL."""
    misfit: exp.Expr | None
    """True where it is not of the declared type. None if it always is."""
    typed: exp.Expr
    """Of the type that `seen_as` gives. Meaningless for a misfit."""

    @property
    def value(self) -> exp.Expr:
        return self.typed if self.misfit is None else when(not_true(self.misfit), self.typed)


def can_hold(stored: ColumnType, declared: DeclaredType) -> bool:
    """Whether a column that is stored so may have values of the declared type."""
    if declared.logical is None:
        return True
    if declared.logical == "vector" and not (stored.item and stored.item.family in NUMERIC):
        return False
    if declared.logical == "object" and stored.key and stored.key.family not in ("string", "label"):
        return False
    # ODCS has no logical type for bytes, intervals or addresses: they are strings with a physical type of their own.
    exotic = declared.logical == "string" and stored.family == "other" and declared.opaque is not None
    return exotic or stored.family in _HOLDERS[declared.logical]


def seen_as(stored: ColumnType, declared: DeclaredType) -> ColumnType:
    if stored.family == "label" or (declared.logical == "string" and stored.family != "string"):
        return _TEXT
    return _DATE if declared.logical == "date" else stored


def blank_type(declared: DeclaredType) -> ColumnType:
    """What a column of only NULLs is seen as, whatever it is stored as."""
    return _BLANKS.get(declared.logical or "", _TEXT)


def without_nan(value: exp.Expr, stored: ColumnType) -> exp.Expr:
    if stored.family == "float":
        return exp.Nullif(this=value, expression=cast(text("NaN"), "FLOAT" if stored.bits == 32 else "DOUBLE"))
    return exp.Nullif(this=value, expression=text("NaN")) if stored.holds_nan else value


def fit(backend: Connection, raw: exp.Expr, stored: ColumnType, declared: DeclaredType) -> Fit:
    present = typed = without_nan(raw, stored)
    misfits: list[exp.Expr] = []
    if seen_as(stored, declared) is _TEXT:
        typed = cast(present, "TEXT")
    if declared.logical == "string" and declared.length is not None:
        misfits.append(exp.GT(this=backend.characters(typed), expression=number(declared.length)))
    elif declared.logical in ("integer", "number"):
        misfits += _number_misfits(present, stored, declared)
    elif declared.logical == "date" and stored.family == "timestamp":
        clock = backend.wall_clock(present, declared.default_timezone) if stored.zoned else present
        typed = cast(clock, "DATE")
        misfits.append(exp.NEQ(this=clock, expression=cast(typed, "TIMESTAMPNTZ")))
    elif declared.dimensions is not None and stored.family == "array":
        misfits.append(exp.NEQ(this=backend.size(present, stored), expression=number(declared.dimensions)))
    misfits = [test for test in misfits if test != exp.false()]
    return Fit(present, any_of(misfits) if misfits else None, typed)


def _number_misfits(value: exp.Expr, stored: ColumnType, declared: DeclaredType) -> list[exp.Expr]:
    misfits = []
    whole = declared.logical == "integer" or declared.integer_bits is not None
    if (scale := 0 if whole else declared.scale) is not None:
        misfits.append(not_multiple(value, stored, Decimal(1).scaleb(-scale)))
    if declared.precision is not None:
        limit = 10 ** (declared.precision - (declared.scale or 0))
        misfits.append(outside(value, stored, Bound(Decimal(-limit), True), Bound(Decimal(limit), True)))
    if bits := declared.integer_bits:
        low, beyond = (0, 2**bits) if declared.unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1))
        misfits.append(outside(value, stored, Bound(Decimal(low)), Bound(Decimal(beyond), True)))
    if declared.float_bits == 32 and stored.family == "float" and stored.bits == 64:
        size = exp.Nullif(this=exp.Abs(this=value), expression=cast(text("Infinity"), "DOUBLE"))
        misfits.append(outside(size, stored, None, Bound(_LARGEST_FLOAT32)))
    return misfits
