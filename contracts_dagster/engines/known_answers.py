"""Questions about constants whose answers are known, with a trap for each way in which engines are known to differ.

A question uses no operation but its own, unless no check uses the one without the other. So an operation that is wrong
costs only the clauses that need it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from math import inf, nan

from sqlglot import exp

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.rule_answers import Constant, formed, rule_questions
from contracts_dagster.model import Dialect, EngineError, Op
from contracts_dagster.model.patterns.translation import respell
from contracts_dagster.model.trees import (
    Expr,
    binary,
    call,
    column,
    count_rows,
    count_where,
    equal,
    is_null,
    named,
    null_where,
    number,
    subquery,
    text,
    union_all,
)
from contracts_dagster.model.types import TYPES, ColumnType
from contracts_dagster.model.types.vocabulary import decimal

INTEGER, DOUBLE, TEXT, DATE = (TYPES[word] for word in ("int64", "float64", "string", "date"))
LOCAL, INSTANT, MONEY = TYPES["timestamp_ntz"], TYPES["timestamptz"], decimal(12, 2)
LIST = replace(TYPES["array"], item=INTEGER)
RECORD = replace(TYPES["object"], fields={"a": INTEGER, "b": TEXT})
MAP = replace(TYPES["map"], key=TEXT, item=INTEGER)
_NEEDS_ESCAPING = 'it\'s "a" \\ \\n \n é😀 ${HOME} %s {a} :b ? -- /*'
_ZONE = "Europe/Berlin"
_MATCHES = (
    ("b", "abc", True),
    ("^b", "a\nb", False),
    ("a", "A", False),
    ("^a$", "a\n", False),
    ("^.$", "\n", False),
    ("^.$", "😀", True),
    (r"^\w$", "é", False),
    (r"^\d{2}\\\.'$", "12\\.'", True),
    (r"a\b", "aé", True),
    ("^[^a]$", "\n", True),
    ("^x?$", "", True),
    (r"^(?:a|[\]\\\v])+$", "a]\\\v", True),
)


@dataclass(frozen=True)
class Question:
    op: Op | None
    """None for standard SQL."""
    about: str
    tree: Callable[[], Expr]
    """Raises EngineError where it cannot be asked."""
    answer: object


def questions(dialect: Dialect, constant: Constant) -> Iterator[Question]:
    groups = _Questions(dialect, constant)
    for group in (groups.standard, groups.numbers, groups.strings, groups.times, groups.rows, groups.nested):
        yield from (Question(*each) for each in group())


_Asked = Iterator[tuple[Op | None, str, Callable[[], Expr], object]]


@dataclass(frozen=True)
class _Questions:
    dialect: Dialect
    constant: Constant

    def standard(self) -> _Asked:
        c, listed = self.constant, [number(1), number(2)]
        yield None, "a string with quotes and escapes", lambda: text(_NEEDS_ESCAPING), _NEEDS_ESCAPING
        yield None, "2^53 + 1 = 2^53", lambda: equal(c(2**53 + 1, INTEGER), number(2**53)), False
        yield None, "NULL = 1", lambda: equal(c(None, INTEGER), 1), None
        yield None, "NOT NULL IN (1, 2)", lambda: exp.Not(this=exp.In(this=c(None, INTEGER), expressions=listed)), None
        yield None, "7.0 / 2", lambda: exp.Div(this=c(7.0, DOUBLE), expression=number(2)), 3.5
        counted = partial(count_where, binary(exp.GT, column("v"), 1))
        yield None, "a count of the values over 1", lambda: _scalar(self._table([1, None, 2]), counted()), 1
        yield None, "the groups of 1, NULL and NULL", self._groups, 2

    def numbers(self) -> _Asked:
        c, build, wide = self.constant, self.dialect.build, decimal(38, 9)

        def without_nan(value: float) -> Expr:
            given = c(value, DOUBLE)
            return is_null(null_where(build(Op.IS_NAN, given, DOUBLE), given))

        def divides(value: object, type_: ColumnType, divisor: object) -> Expr:
            by = number(divisor) if isinstance(divisor, int) else c(divisor, type_)
            return equal(build(Op.MOD, c(value, type_), by), 0)

        def compared(operator: type[exp.Binary], value: object, type_: ColumnType, op: Op, *arguments: object) -> Expr:
            return binary(operator, c(value, type_), build(op, *arguments))

        for value in (nan, inf, 1.5):
            yield Op.IS_NAN, f"whether {value} is NaN", partial(without_nan, value), value != value
        for whole, by in ((2**53 + 1, 2), (-7, 2), (10, 5)):
            yield Op.MOD, f"{whole} % {by} = 0", partial(divides, whole, INTEGER, by), whole % by == 0
        for amount, step in (("2.60", 1), ("0.30", Decimal("0.10")), ("0.35", Decimal("0.10"))):
            exact = Decimal(amount)
            yield Op.MOD, f"{amount} % {step} = 0", partial(divides, exact, MONEY, step), exact % step == 0
        for value in (2.4, 2.6, -2.6):
            yield Op.ROUND, f"{value} rounded", partial(self._of, Op.ROUND, value, DOUBLE), round(value)
        for even, answer in ((True, 2), (False, 3)):
            yield Op.ROUND_TIES, "2.5 rounded", partial(self._of, Op.ROUND_TIES, 2.5, DOUBLE, even), answer
        long = "12345678901234567890.12345678"
        for operator, digits, answer in ((exp.EQ, f"{long}8", True), (exp.GTE, f"{long}9", False)):
            tree = partial(compared, operator, Decimal(f"{long}8"), wide, Op.DECIMAL, digits)
            yield Op.DECIMAL, f"{long}8 against {digits}", tree, answer
        yield Op.DECIMAL, "2^63 - 1 < 2^63", partial(compared, exp.LT, 2**63 - 1, INTEGER, Op.DECIMAL, str(2**63)), True
        for value, spelling in ((inf, "Infinity"), (-inf, "-Infinity"), (1e-300, "1e-300")):
            yield (
                Op.FLOAT,
                f"the constant {spelling}",
                partial(compared, exp.EQ, value, DOUBLE, Op.FLOAT, spelling, 64),
                True,
            )
        yield Op.FLOAT, "1e308 < infinity", partial(compared, exp.LT, 1e308, DOUBLE, Op.FLOAT, "Infinity", 64), True
        yield Op.FLOAT, "0.1 in 32 bits", partial(compared, exp.EQ, 0.1, TYPES["float32"], Op.FLOAT, "0.1", 32), True

    def strings(self) -> _Asked:
        def is_same(value: str, other: str) -> Expr:
            return equal(self._of(Op.STRING, value, TEXT, TEXT), text(other))

        def matches(pattern: str, value: str) -> Expr:
            if not self.dialect.regex or (spelling := respell(pattern, self.dialect.regex)) is None:
                raise EngineError("it is matched in Python")
            return self._of(Op.REGEX_MATCH, value, TEXT, spelling)

        def sorts(first: str, second: str) -> Expr:
            return binary(exp.LT, self._of(Op.SORT_KEY, first, TEXT), self._of(Op.SORT_KEY, second, TEXT))

        for value, other in (("a", "a"), ("a", "A"), ("a", "a "), ("é", "e\u0301")):
            yield Op.STRING, f"{value!a} = {other!a}", partial(is_same, value, other), value == other
        yield Op.STRING, "12 as a string", partial(self._of, Op.STRING, 12, INTEGER, INTEGER), "12"
        spelled = ((-12, INTEGER), (Decimal("1.50"), MONEY), (True, TYPES["boolean"]), (date(2024, 2, 29), DATE))
        for each, type_ in spelled:
            yield Op.TO_TEXT, f"{each} as text", partial(self._of, Op.TO_TEXT, each, type_, type_), str(each).lower()
        for value in ("é😀 ", "e\u0301", ""):
            yield Op.CHAR_LENGTH, f"the length of {value!a}", partial(self._of, Op.CHAR_LENGTH, value, TEXT), len(value)
        for pattern, value, found in _MATCHES:
            yield Op.REGEX_MATCH, f"/{pattern}/ in {value!a}", partial(matches, pattern, value), found
        for first, second in (("Z", "a"), ("z", "é")):
            yield Op.SORT_KEY, f"{first!a} < {second!a}", partial(sorts, first, second), True
        yield (
            Op.UNICODE,
            "É in lower case",
            lambda: formed(self.dialect, call("lower", self._of(Op.UNICODE, "É", TEXT))),
            "é",
        )

    def times(self) -> _Asked:
        def gives(answer: date | time, op: Op, value: date | str, *arguments: object) -> Expr:
            return equal(self._of(op, value, _type_of(value), *arguments), self.constant(answer, _type_of(answer)))

        def literal(value: date | time, spelling: str) -> Expr:
            return equal(
                self.dialect.build(Op.TIME_LITERAL, spelling, _type_of(value)), self.constant(value, _type_of(value))
            )

        def unread(value: str) -> Expr:
            return is_null(self._of(Op.PARSE_TIMESTAMP, value, TEXT))

        at, noon = datetime.fromisoformat, datetime(2024, 7, 1, 12, 0, 0, 123456, UTC)
        clock, day = noon.replace(tzinfo=None), noon.date()
        micros = ((date(1970, 1, 2), 86_400_000_000), (at("1969-12-31 23:59:59.5"), -500_000))
        for value, answer in (*micros, (noon, 1719835200123456), (clock, 1719835200123456)):
            yield Op.EPOCH, f"the epoch of {value}", partial(self._of, Op.EPOCH, value, *[_type_of(value)] * 2), answer
        spellings = [(each, str(each)) for each in (day, clock, noon, time(12, 30, 1))]
        for each, spelling in (*spellings, (noon, "2024-07-01 17:30:00.123456+05:30")):
            yield Op.TIME_LITERAL, f"the constant {spelling}", partial(literal, each, spelling), True
        steps: Sequence[tuple[Op, date | str, date]] = (
            (Op.TO_INSTANT, at("2024-07-01 14:00:00.123456"), noon),
            (Op.TO_INSTANT, at("2024-10-27 02:30"), at("2024-10-27 01:30Z")),
            (Op.TO_INSTANT, day, at("2024-06-30 22:00Z")),
            (Op.TO_LOCAL, noon, at("2024-07-01 14:00:00.123456")),
            (Op.TO_DATE, at("2024-07-01 23:59:59.999999"), day),
            (Op.TO_DATE, at("1969-12-31 00:00:01"), date(1969, 12, 31)),
            (Op.TO_TIMESTAMP, day, at("2024-07-01")),
            (Op.PARSE_TIMESTAMP, "2024-07-01T14:00:00.123456+02:00", noon),
            (Op.PARSE_TIMESTAMP, "2024-07-01 12:00:00.123456", noon),
        )
        for op, given, result in steps:
            zone = [_ZONE] if op in (Op.TO_INSTANT, Op.TO_LOCAL) else []
            about = f"whether {given}{f' in {_ZONE}' * len(zone)} gives {result}"
            yield op, about, partial(gives, result, op, given, *zone), True
        for written in ("2024-02-30T00:00:00Z", "soon"):
            yield Op.PARSE_TIMESTAMP, f"whether {written} is no time", partial(unread, written), True

    def rows(self) -> _Asked:
        build, value = self.dialect.build, column("v")

        def extreme(op: Op, least: int) -> Expr:
            return _scalar(self._table([2, None, 1]).only(binary(exp.GTE, value, least)), build(op, value))

        def orphans(parents: Sequence[int | None], parts: int) -> Expr:
            absent = build(Op.NOT_IN, [value] * parts, self._table(parents, "parents"), [value] * parts)
            return _count(self._table([0, 1, 2]).only(absent))

        def rule() -> Expr:
            query = self._table([1, None, 2]).select(exp.Count(this=value))
            return exp.Subquery(this=build(Op.SQL_RULE, query.copy()))

        for op, answer in ((Op.MIN, 1), (Op.MAX, 2)):
            yield op, f"the {op.name.lower()} of 1 and 2", partial(extreme, op, 1), answer
            yield op, f"the {op.name.lower()} of no rows", partial(extreme, op, 3), None
        for parts in (1, 2):
            yield Op.NOT_IN, "how many of 0, 1 and 2 are not among 1 and NULL", partial(orphans, [1, None], parts), 2
        yield Op.SQL_RULE, "a count", rule, 2
        if self.dialect.rule_forms is not None:
            yield from ((Op.SQL_RULE, *each) for each in rule_questions(self.dialect, self.constant))

    def nested(self) -> _Asked:
        build, c, value = self.dialect.build, self.constant, column("v")

        def items(held: Expr) -> Expr:
            return build(Op.ENTRIES, held, "item", LIST)

        def counted(given: object, type_: ColumnType, test: Callable[[Expr], Expr]) -> Expr:
            return _count(self._table([given], type_=type_).only(test(value)))

        def any_over_one(held: Expr) -> Expr:
            return build(Op.ANY_ITEM, items(held), "item_0_", lambda item: binary(exp.GT, item, 1))

        def repeats(held: Expr) -> Expr:
            return build(Op.REPEATS_ITEM, items(held))

        def unnested() -> Expr:
            each = self._table([[1, 2, 2]], type_=LIST).select(named(build(Op.UNNEST, items(value)), "item"))
            return _count(Rows(subquery(each, "items"), binary(exp.GT, column("item"), 1)))

        def replaced() -> Expr:
            return build(Op.FIELD, self._of(Op.WITH_FIELDS, record, RECORD, {"a": c(5, INTEGER)}, RECORD), "a", RECORD)

        def raised() -> Expr:
            return self._of(Op.WITH_ITEMS, [1, 2], LIST, "item_1_", binary(exp.Add, column("item_1_"), 1), LIST)

        record, pairs = {"a": 1, "b": "x"}, {"k": 7}
        yield Op.FIELD, "a struct's field", partial(self._of, Op.FIELD, record, RECORD, "b", RECORD), "x"
        for key in ("k", "absent"):
            yield (
                Op.FIELD,
                f"a map's value for {key}",
                partial(self._of, Op.FIELD, pairs, MAP, key, MAP),
                pairs.get(key),
            )
        for each in (None, dict.fromkeys(record)):
            yield Op.STRUCT_IS_NULL, f"{each} IS NULL", partial(self._of, Op.STRUCT_IS_NULL, each, RECORD), each is None
        yield Op.ENTRIES, "an array's items", lambda: items(c([1, 2], LIST)), [1, 2]
        for part, entries in (("key", ["k"]), ("value", [7])):
            yield Op.ENTRIES, f"a map's {part}s", partial(self._of, Op.ENTRIES, pairs, MAP, part, MAP), entries
        for sized, type_, size in (([1, 2], LIST, 2), ([1, None], LIST, 2), (None, LIST, None), (pairs, MAP, 1)):
            yield Op.SIZE, f"the size of {sized}", partial(self._of, Op.SIZE, sized, type_, type_), size
        for listed, found in (([1, 2], 1), ([1], 0), ([None, 2], 1), ([None, 1], 0)):
            yield (
                Op.ANY_ITEM,
                f"whether {listed} has an item over 1",
                partial(counted, listed, LIST, any_over_one),
                found,
            )
        for listed, found in (([1, 2, 1], 1), ([1, 2], 0), ([None, None, 1], 0)):
            yield Op.REPEATS_ITEM, f"whether {listed} repeats an item", partial(counted, listed, LIST, repeats), found
        yield Op.UNNEST, "the items over 1 in [1, 2, 2]", unnested, 2
        yield Op.WITH_FIELDS, "a field that was replaced", replaced, 5
        yield Op.WITH_ITEMS, "[1, 2] with 1 added to each", raised, [2, 3]

    def _of(self, op: Op, value: object, type_: ColumnType, *arguments: object) -> Expr:
        return self.dialect.build(op, self.constant(value, type_), *arguments)

    def _table(self, values: Sequence[object], name: str = "constants", type_: ColumnType = INTEGER) -> Rows:
        selects = (exp.Select(expressions=[named(self.constant(each, type_), "v")]) for each in values)
        return Rows(subquery(union_all(list(selects)), name))

    def _groups(self) -> Expr:
        grouped = self._table([1, None, None]).select(column("v")).group_by(column("v"))
        return _count(Rows(subquery(grouped, "grouped")))


def _type_of(value: date | time | str) -> ColumnType:
    if isinstance(value, datetime):
        return INSTANT if value.tzinfo else LOCAL
    return DATE if isinstance(value, date) else TEXT if isinstance(value, str) else TYPES["time"]


def _scalar(rows: Rows, aggregate: Expr) -> Expr:
    return exp.Subquery(this=rows.select(aggregate))


def _count(rows: Rows) -> Expr:
    return _scalar(rows, count_rows())
