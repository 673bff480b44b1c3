"""Detects the decimal mark of a text column of numbers, and chooses a type that holds every value exactly."""

import re
from functools import cache, partial

from sqlglot import exp

from contracts_dagster.model.trees import (
    Expr,
    all_of,
    binary,
    call,
    case,
    count_where,
    equal,
    is_null,
    negated,
    not_null,
    select,
    when,
)
from contracts_dagster.model.types import DeclaredType
from contracts_dagster.sources.conversions.raw_columns import (
    Parser,
    RawColumn,
    is_irregular,
    raw_rows,
    raw_text,
    trimmed,
)
from contracts_dagster.sources.duckdb_sql import full_match, let, try_cast

NOT_A_NUMBER = ("nan", "-nan", "NAN")
FIRST_ROWS = 10_000
DOUBLE_DIGITS = 15
"""A double gives back any number of so many digits."""
MOST_SHORT_SCALE = 6
_PLAIN = r"-?[0-9]+(\.[0-9]+)?"
_PLAIN_DECIMAL = r"-?[0-9]{1,30}(\.[0-9]{1,30})?"
_PLAIN_DOUBLE = _PLAIN_DECIMAL + "([eE][-+]?[0-9]{1,2})?"
"""Never so large or so small that it would become infinity or zero."""
_INFINITE = r"(?i)[-+]?inf(inity)?"
_OTHER_MARK = {".": ",", ",": "."}
_GAPS = " \u00a0\u202f\u2009'’"


def number_parser(raw: RawColumn) -> Parser:
    type_ = raw.declared.type
    is_plain = full_match(raw_text(), _PLAIN)
    point = call("strpos", call("concat", raw_text(), "."), ".")
    written_scale = binary(exp.Sub, call("length", raw_text()), point)
    irregular, whole, scale = raw.measure(
        count_where(is_irregular(is_plain)),
        call("max", when(is_plain, binary(exp.Sub, point, 1))),
        call("max", when(is_plain, written_scale)),
        rows=raw.spelled,
    )
    whole, scale = whole or 1, max(scale or 0, 0)
    mark = _decimal_mark(raw, bool(irregular), scale)
    if not irregular and (mark == "." or not scale) and (stored := _plain_type(type_, whole, scale)):
        return Parser(lambda value: try_cast(value, stored), all_fit=True)
    return _exact_parser(raw, mark)


def _plain_type(type_: DeclaredType, whole: int, scale: int) -> str | None:
    """For the usual column, in which every text is short and plain."""
    if _is_integer(type_):
        return "BIGINT" if scale == 0 and whole <= 18 else None
    if type_.precision and type_.precision <= 38:
        fits = scale <= (type_.scale or 0) and whole <= type_.precision - (type_.scale or 0)
        return f"DECIMAL({type_.precision},{type_.scale or 0})" if fits else None
    return None if type_.float_bits else _short_decimal(whole, scale)


def _short_decimal(whole: int, scale: int) -> str | None:
    # In DuckDB a product of 18-digit decimals has 18 digits too, which long fractions would soon use up.
    return f"DECIMAL({18 if scale <= 2 else 38},{scale})" if scale <= MOST_SHORT_SCALE and whole + scale <= 18 else None


def _is_integer(type_: DeclaredType) -> bool:
    return type_.logical == "integer" or bool(type_.integer_bits)


def _spelling(mark: str) -> str:
    """Digits are grouped by threes, or the Indian way: 12,34,567."""
    gaps = [re.escape(_OTHER_MARK[mark]), f"[{_GAPS}]"]
    grouped = "|".join(f"[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+" for gap in gaps)
    indian = r"|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    fraction = f"[{mark}][0-9]*"
    ungrouped = f"([0-9]+({fraction})?|[{mark}][0-9]+)"
    unsigned = f"({grouped}{indian})({fraction})?|{ungrouped}"
    # Accountants put a negative number in brackets, and SAP puts the minus last.
    return rf"[-+−]?({unsigned}|{ungrouped}[eE][-+]?[0-9]{{1,4}})|\(({unsigned})\)|({unsigned})-"


def _votes(raw: RawColumn) -> dict[str, int]:
    """How many values only a decimal point explains, only a comma does, and both do in different ways."""
    if raw.votes is None:
        point, comma = full_match(raw_text(), _spelling(".")), full_match(raw_text(), _spelling(","))
        only = {".": all_of([point, negated(comma)]), ",": all_of([comma, negated(point)])}
        # A fraction among integers is a fault, and says nothing of how the others are spelled.
        for mark in ".," if _is_integer(raw.declared.type) else "":
            only[mark] = all_of([only[mark], negated(full_match(raw_text(), f".*[{mark}]0*[1-9][^eE]*"))])
        tests = only | {f"1{mark}234": all_of([point, comma, call("contains", raw_text(), mark)]) for mark in ".,"}
        tests["1.234,5"] = all_of([only[","], call("contains", raw_text(), ".")])
        marked = raw_rows(trimmed(), raw.rows, call("regexp_matches", raw_text(), "[.,]"))
        raw.votes = dict(zip(tests, raw.measure(*map(count_where, tests.values()), rows=marked), strict=True))
    return raw.votes


def _likeliest_mark(columns: list[RawColumn]) -> str | None:
    points, commas = (sum(_votes(raw)[mark] for raw in columns) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def _decimal_mark(raw: RawColumn, irregular: bool, scale: int) -> str:
    if raw.from_json:
        return "."
    if declared := raw.context.table.decimal_separator:
        return declared
    # Without a fraction of three digits no plain text can be a grouped one.
    if not irregular and scale < 3:
        return "."
    if not _is_integer(raw.declared.type) and _has_only_points(raw):
        return "."
    own, mark = _votes(raw), _likeliest_mark([raw])
    # A few stray commas must not turn a column of fractions such as 1.234 into thousands.
    is_stray = own[","] * (2 if raw.separator == "," else 10) < own["1.234"] and not own["1.234,5"]
    if mark == "," and is_stray and raw.separator != ";":
        mark = None
    if not mark and (own["1.234"] or own["1,234"]):
        others = [n for n in raw.siblings if n.declared.type.logical in ("integer", "number") and not n.from_json]
        mark = _likeliest_mark([other for other in others if other is not raw]) or _customary_mark(raw, own)
    mark = mark or "."
    if mark == "," and (own[","] or own["1,234"]):
        raw.note("numbers have a decimal comma.")
    if own[f"1{_OTHER_MARK[mark]}234"]:
        raw.note(f"`{_OTHER_MARK[mark]}` separates thousands.")
    return mark


def _has_only_points(raw: RawColumn) -> bool:
    """Whether some text has a point that cannot separate thousands, and none can have a decimal comma."""
    is_sure = all_of([full_match(raw_text(), r"-?[0-9]+\.[0-9]+"), negated(full_match(raw_text(), _spelling(",")))])
    return not raw.has(call("regexp_matches", raw_text(), r"(?s),|\..*\."), raw.spelled) and raw.has(is_sure)


def _customary_mark(raw: RawColumn, own: dict[str, int]) -> str:
    """When 1.234 or 1,234 is all there is. A spreadsheet separates cells with semicolons if its comma is decimal."""
    integer = _is_integer(raw.declared.type)
    written = "." if own["1.234"] >= own["1,234"] else ","
    if raw.separator == ";":
        if integer and written == ".":
            return ","
    elif written == "." or integer:
        return "."
    raise raw.ambiguity(
        full_match(trimmed(), f"[-+−(]?[1-9][0-9]{{0,2}}[{written}][0-9]{{3}}[-)]?"),
        f"in its numbers{{}} the `{written}` may be a decimal mark or separate thousands.",
        f'Give `{raw.context.table.name}` the custom property `decimalSeparator`, with the value "." or ",".',
    )


def _normalized(value: Expr, mark: str) -> Expr:
    """The number in a text, as DuckDB spells it; NULL if it is none."""
    plain = call("translate", trimmed(value), f"{mark}−E({_OTHER_MARK[mark]}{_GAPS})", ".-e-")
    plain = call("regexp_replace", plain, "^(.*)-$", r"-\1")
    with_point = value if mark == "." else call("replace", value, ",", ".")
    return case(
        (full_match(value, f"-?[0-9]+([{mark}][0-9]+)?"), with_point),
        (full_match(trimmed(value), _spelling(mark)), plain),
        (full_match(trimmed(value), _INFINITE), call("lower", trimmed(value))),
    )


def _digits(number: Expr) -> tuple[Expr, Expr]:
    """The digits that a normalized number needs before and after the point. Infinity needs more than any type has."""
    mantissa = call("ltrim", call("split_part", number, "e", 1), "+-")
    exponent = call("coalesce", try_cast(call("split_part", number, "e", 2), "INTEGER"), 0)
    point = binary(exp.Add, call("length", call("split_part", mantissa, ".", 1)), exponent)
    figures = call("replace", mantissa, ".", "")
    leading = binary(exp.Sub, call("length", figures), call("length", call("ltrim", figures, "0")))
    is_zero = equal(call("ltrim", figures, "0"), "")
    whole = case((call("contains", number, "inf"), 100_000), (is_zero, 0), otherwise=binary(exp.Sub, point, leading))
    scale = when(is_zero, 0, binary(exp.Sub, call("length", call("rtrim", figures, "0")), point))
    return whole, scale


def _numbers(texts: exp.Query, mark: str, where: Expr | None = None) -> exp.Select:
    """The normalized numbers among these texts."""
    chosen = select([raw_text()], texts, where)
    return select([raw_text()], raw_rows(_normalized(raw_text(), mark), chosen), not_null(raw_text()))


def _most_digits(raw: RawColumn, numbers: exp.Query) -> tuple[int, int]:
    """Before and after the point."""
    whole, scale = (max(n or 0, 0) for n in raw.measure(*(call("max", n) for n in _digits(raw_text())), rows=numbers))
    return whole, scale


def _most_digits_of_all(raw: RawColumn, mark: str, whole: int, scale: int) -> tuple[int, int]:
    """Those of the first rows nearly settle it, and one pattern finds the rows that may need more."""
    within = f"-?0*[0-9]{{0,{min(whole, 40)}}}([{mark}][0-9]{{0,{min(scale, 40)}}}0*)?"
    others = _most_digits(raw, _numbers(raw.rows, mark, negated(full_match(raw_text(), within))))
    return max(whole, others[0]), max(scale, others[1])


def _exact_parser(raw: RawColumn, mark: str) -> Parser:
    type_ = raw.declared.type
    if _is_integer(type_):
        wide = raw.count(is_null(try_cast(raw_text(), "BIGINT")), _numbers(raw.rows, mark))
        stored = "BIGINT" if not wide else "UHUGEINT" if type_.unsigned and type_.integer_bits == 128 else "HUGEINT"
        return _bounded(mark, stored, 39, 0)
    if type_.precision and type_.precision <= 38:
        scale = type_.scale or 0
        return _bounded(mark, f"DECIMAL({type_.precision},{scale})", type_.precision - scale, scale)
    stored = "DOUBLE" if type_.float_bits else _widest_type(raw, mark)
    if mark == "." and _casts_all(raw, stored):
        return Parser(partial(try_cast, type_=stored))

    def value(written: Expr) -> Expr:
        return try_cast(_normalized(written, mark), stored)

    def double(written: Expr) -> Expr:
        # 1e999 is not infinity, and 1e-999 is not zero.
        is_extreme = call("list_contains", try_cast("[0, inf, -inf]", "DOUBLE[]"), value(written))
        lost = all_of([is_extreme, call("regexp_matches", written, "^[^eE]*[1-9]")])
        is_plain = full_match(written, _PLAIN_DECIMAL if mark == "." else "-?[0-9]{1,30}")
        return case((is_plain, try_cast(written, stored)), (negated(lost), value(written)))

    return Parser(double if stored == "DOUBLE" else value)


def _casts_all(raw: RawColumn, stored: str) -> bool:
    """Whether a cast alone reads each text, if that can be told from a survey. It would take `NaN` for a value."""
    if not raw.surveys:
        return False
    is_plain = full_match(raw_text(), _PLAIN_DOUBLE if stored == "DOUBLE" else _PLAIN_DECIMAL)
    return not raw.has(binary(exp.Or, is_irregular(is_plain), call("contains", raw_text(), "NaN")), raw.spelled)


def _bounded(mark: str, stored: str, most_whole: int, most_scale: int) -> Parser:
    """For a type that the contract fixes. A cast alone would round 2.6 to 3."""
    fraction = f"(\\.[0-9]{{1,{most_scale}}})?" if most_scale and mark == "." else ""
    quick = f"-?[0-9]{{1,{most_whole}}}{fraction}" if most_whole > 0 else "0"

    def cast_if_it_fits(number: Expr) -> Expr:
        whole, scale = _digits(number)
        fits = all_of([binary(exp.LTE, whole, most_whole), binary(exp.LTE, scale, most_scale)])
        return when(fits, try_cast(number, stored))

    def value(written: Expr) -> Expr:
        checked = let(_normalized(written, mark), "number", cast_if_it_fits)
        return when(full_match(written, quick), try_cast(written, stored), checked)

    return Parser(value)


def _widest_type(raw: RawColumn, mark: str) -> str:
    """DECIMAL keeps sums exact. Long fractions that a DOUBLE gives back digit for digit were doubles to begin with."""
    first = _most_digits(raw, _numbers(raw.rows.limit(FIRST_ROWS), mark))
    most = cache(lambda: _most_digits_of_all(raw, mark, *first))
    if _short_decimal(*first) and (short := _short_decimal(*most())):
        return short
    is_long = binary(exp.GT, call("length", raw_text()), DOUBLE_DIGITS)
    returned = try_cast(try_cast(raw_text(), "DOUBLE"), "VARCHAR")
    differs = negated(equal(_figures(returned), _figures(raw_text())))
    # A text that comes back letter for letter, as most do, is spared the rest.
    suspect = binary(exp.NullSafeNEQ, returned, raw_text()) if mark == "." else None
    long = raw_rows(raw_text(), _numbers(raw.doubtful if mark == "." else raw.rows, mark, suspect), is_long)
    if not raw.has(differs, long):
        return "DOUBLE"
    whole, scale = most()
    if whole + scale <= 38:
        return f"DECIMAL(38,{scale})"
    changed = raw.count(differs, long)
    raw.note(f"no exact type holds all its numbers, so {changed:,} of them are rounded to a double's 17 digits.")
    return "DOUBLE"


def _figures(number: Expr) -> Expr:
    return call("trim", call("replace", call("split_part", number, "e", 1), ".", ""), "+-0")
