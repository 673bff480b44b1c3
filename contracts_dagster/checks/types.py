"""Whether stored values are of the declared type. They are judged, never coerced."""

from decimal import Decimal
from functools import partial

from sqlglot import exp

from contracts_dagster.checks.comparisons import not_multiple, outside
from contracts_dagster.model import Dialect, Op
from contracts_dagster.model.clauses import Bound
from contracts_dagster.model.trees import Expr, any_of, cast, is_null, not_true, null_where, number, when
from contracts_dagster.model.types import NUMERIC, ColumnType, DeclaredType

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
_WHOLE = ColumnType(family="decimal", name="DECIMAL(38, 0)", precision=38, scale=0)
_BLANKS = {
    "string": _TEXT,
    "integer": ColumnType(family="integer", name="BIGINT", bits=64),
    "number": ColumnType(family="float", name="DOUBLE", bits=64),
    "boolean": ColumnType(family="boolean", name="BOOLEAN"),
    "date": _DATE,
    "timestamp": ColumnType(family="timestamp", name="TIMESTAMPTZ", zoned=True),
}
_LARGEST_FLOAT32 = Decimal("3.4028235e38")


def can_hold(stored: ColumnType, declared: DeclaredType) -> bool:
    """Whether a column of this stored type may have values of the declared type."""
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
    """The type that checks give a column of only NULLs, whatever it is stored as."""
    return _BLANKS.get(declared.logical or "", _TEXT)


def without_nan(dialect: Dialect, value: Expr, stored: ColumnType) -> Expr:
    may_be_nan = stored.family == "float" or stored.holds_nan
    return null_where(dialect.build(Op.IS_NAN, value, stored), value) if may_be_nan else value


def is_absent(dialect: Dialect, value: Expr, stored: ColumnType) -> Expr:
    """Whether a value is NULL itself, which a struct whose fields are all NULL is not."""
    return dialect.build(Op.STRUCT_IS_NULL, value) if stored.family == "object" else is_null(value)


def as_text(dialect: Dialect, value: Expr, stored: ColumnType, declared: DeclaredType) -> Expr:
    """A value of the type that `seen_as` gives. An integer has no fraction, even where it is stored as 1.0."""
    if stored.family == "string":
        return value
    if declared.logical == "integer" and stored.family != "integer":
        value, stored = cast(value, _WHOLE.name), _WHOLE
    return dialect.build(Op.TO_TEXT, value, stored)


def compared_as(
    dialect: Dialect, value: Expr, own: tuple[ColumnType, DeclaredType], other: tuple[ColumnType, DeclaredType]
) -> Expr:
    """Two columns of different families are compared as text, and two timestamps as moments."""
    (ours, declared), (theirs, counterpart) = own, other
    families, zone = {ours.family, theirs.family}, declared.default_timezone
    if families <= {"timestamp", "date"} and "timestamp" in families:
        alike = families == {"timestamp"} and not theirs.zoned and zone == counterpart.default_timezone
        return value if ours.zoned or alike else dialect.build(Op.TO_INSTANT, value, zone)
    if len(families) == 1 or families <= set(NUMERIC):
        return value
    return as_text(dialect, value, ours, declared)


def typed_value(dialect: Dialect, raw: Expr, stored: ColumnType, declared: DeclaredType) -> Expr:
    """A stored value as checks compare it: of the type that `seen_as` gives, and NULL for NaN and for a misfit."""
    value = without_nan(dialect, raw, stored)
    if seen_as(stored, declared).family == "string":
        value = dialect.build(Op.STRING, value, stored)
    elif declared.logical == "date" and stored.family == "timestamp":
        value = dialect.build(Op.TO_DATE, _local(dialect, value, stored, declared))
    test = misfit(dialect, raw, stored, declared)
    return value if test is None else when(not_true(test), value)


def misfit(dialect: Dialect, raw: Expr, stored: ColumnType, declared: DeclaredType) -> Expr | None:
    """True where a stored value is not of the declared type. None if it always is."""
    tests: list[Expr] = []
    if declared.logical == "string" and declared.length is not None:
        length = dialect.build(Op.CHAR_LENGTH, dialect.build(Op.STRING, raw, stored))
        tests.append(exp.GT(this=length, expression=number(declared.length)))
    elif declared.logical in ("integer", "number"):
        tests += _number_misfits(dialect, raw, stored, declared)
    elif declared.logical == "date" and stored.family == "timestamp":
        clock = _local(dialect, raw, stored, declared)
        tests.append(exp.NEQ(this=clock, expression=dialect.build(Op.TO_TIMESTAMP, dialect.build(Op.TO_DATE, clock))))
    elif declared.dimensions is not None and stored.family == "array":
        tests.append(exp.NEQ(this=dialect.build(Op.SIZE, raw, stored), expression=number(declared.dimensions)))
    tests = [test for test in tests if test != exp.false()]
    return any_of(tests) if tests else None


def _local(dialect: Dialect, value: Expr, stored: ColumnType, declared: DeclaredType) -> Expr:
    return dialect.build(Op.TO_LOCAL, value, declared.default_timezone) if stored.zoned else value


def _number_misfits(dialect: Dialect, raw: Expr, stored: ColumnType, declared: DeclaredType) -> list[Expr]:
    value, misfits = partial(without_nan, dialect, raw, stored), []
    whole = declared.logical == "integer" or declared.integer_bits is not None
    if (scale := 0 if whole else declared.scale) is not None:
        misfits.append(not_multiple(dialect, value(), stored, Decimal(1).scaleb(-scale)))
    if declared.precision is not None:
        limit = 10 ** (declared.precision - (declared.scale or 0))
        misfits.append(outside(dialect, value(), stored, Bound(Decimal(-limit), True), Bound(Decimal(limit), True)))
    if (width := declared.limit("integer")) and width.span:
        _, least, greatest = map(int, width.span)
        misfits.append(outside(dialect, value(), stored, Bound(Decimal(least)), Bound(Decimal(greatest + 1), True)))
    if declared.float_bits == 32 and stored.family == "float" and stored.bits == 64:
        size = exp.Nullif(this=exp.Abs(this=value()), expression=dialect.build(Op.FLOAT, "Infinity", 64))
        misfits.append(outside(dialect, size, stored, None, Bound(_LARGEST_FLOAT32)))
    return misfits
