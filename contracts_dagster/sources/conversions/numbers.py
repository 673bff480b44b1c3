"""Numbers in text: which mark is the decimal one, and a type that holds every value exactly."""

import re

from sqlglot import exp

from contracts_dagster.model.schema import DeclaredType
from contracts_dagster.sources.conversions.texts import Parser, Texts, is_odd, text, trimmed
from contracts_dagster.sources.trees import (
    Function,
    binary,
    both,
    call,
    case,
    cast,
    count,
    equal,
    is_null,
    let,
    matches,
    named,
    negated,
    select,
)

NOT_A_NUMBER = ("nan", "-nan", "NAN")
_PLAIN = r"-?[0-9]+(\.[0-9]+)?"
_INFINITE = r"(?i)[-+]?inf(inity)?"
_OTHER_MARK = {".": ",", ",": "."}
_GAPS = " \u00a0\u202f\u2009'’"


def number_parser(texts: Texts) -> Parser:
    type_ = texts.column.type
    is_plain = matches(text(), _PLAIN)
    point = call("strpos", call("concat", text(), "."), ".")
    written_scale = binary(exp.Sub, call("length", text()), point)
    odd, whole, scale = texts.measure(
        count(is_odd(is_plain)),
        call("max", case((is_plain, binary(exp.Sub, point, 1)))),
        call("max", case((is_plain, written_scale))),
    )
    whole, scale = whole or 1, max(scale or 0, 0)
    mark = _decimal_mark(texts, bool(odd), scale)
    if not odd and (mark == "." or not scale) and (stored := _plain_type(type_, whole, scale)):
        return Parser(lambda value: cast(value, stored), all_fit=True)
    return _exact_parser(texts, mark)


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
    return f"DECIMAL({18 if scale <= 2 else 38},{scale})" if scale <= 6 and whole + scale <= 18 else None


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


def _evidence(texts: Texts) -> dict[str, int]:
    """How many values only a decimal point explains, only a comma does, and both do in different ways."""
    if texts.evidence is None:
        point, comma = matches(text(), _spelling(".")), matches(text(), _spelling(","))
        only = {".": both(point, negated(comma)), ",": both(comma, negated(point))}
        if _is_integer(texts.column.type):
            # A fraction among integers is a fault, and says nothing of how the others are spelled.
            only = {m: both(test, negated(matches(text(), f".*[{m}]0*[1-9][^eE]*"))) for m, test in only.items()}
        tests = only | {f"1{mark}234": both(point, comma, call("contains", text(), mark)) for mark in ".,"}
        tests["1.234,5"] = both(only[","], call("contains", text(), "."))
        marked = select([named(trimmed(), "text")], texts.rows, call("regexp_matches", text(), "[.,]"))
        texts.evidence = dict(zip(tests, texts.measure(*map(count, tests.values()), rows=marked), strict=True))
    return texts.evidence


def _leader(columns: list[Texts]) -> str | None:
    points, commas = (sum(_evidence(texts)[mark] for texts in columns) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def _decimal_mark(texts: Texts, odd: bool, scale: int) -> str:
    if texts.from_json:
        return "."
    if declared := texts.reading.table.decimal_separator:
        return declared
    # Without a fraction of three digits no plain text can be a grouped one.
    if not odd and scale < 3:
        return "."
    own, mark = _evidence(texts), _leader([texts])
    # One stray comma does not make thousands of a column's plain fractions.
    is_stray = own[","] * (2 if texts.separator == "," else 10) < own["1.234"] and not own["1.234,5"]
    if mark == "," and is_stray and texts.separator != ";":
        mark = None
    if not mark and (own["1.234"] or own["1,234"]):
        others = [n for n in texts.neighbours if n.column.type.logical in ("integer", "number") and not n.from_json]
        mark = _leader([other for other in others if other is not texts]) or _customary_mark(texts, own)
    mark = mark or "."
    if mark == "," and (own[","] or own["1,234"]):
        texts.note("numbers have a decimal comma.")
    if own[f"1{_OTHER_MARK[mark]}234"]:
        texts.note(f"`{_OTHER_MARK[mark]}` separates thousands.")
    return mark


def _customary_mark(texts: Texts, own: dict[str, int]) -> str:
    """With nothing but 1.234 or 1,234 to go by. Semicolons are what a spreadsheet writes where the comma is decimal."""
    integer = _is_integer(texts.column.type)
    written = "." if own["1.234"] >= own["1,234"] else ","
    if texts.separator == ";":
        if integer and written == ".":
            return ","
    elif written == "." or integer:
        return "."
    raise texts.ambiguity(
        matches(trimmed(), f"[-+−(]?[1-9][0-9]{{0,2}}[{written}][0-9]{{3}}[-)]?"),
        f"in its numbers{{}} the `{written}` may be a decimal mark or separate thousands.",
        f'Give `{texts.reading.table.name}` the custom property `decimalSeparator`, with the value "." or ",".',
    )


def _normalizer(mark: str) -> Function:
    """From a text to the same number as DuckDB spells it; NULL if it is none."""

    def normal(value: exp.Expr) -> exp.Expr:
        plain = call("translate", trimmed(value), f"{mark}−E({_OTHER_MARK[mark]}{_GAPS})", ".-e-")
        plain = call("regexp_replace", plain, "^(.*)-$", r"-\1")
        return case(
            (matches(value, f"-?[0-9]+([{mark}][0-9]+)?"), value if mark == "." else call("replace", value, ",", ".")),
            (matches(trimmed(value), _spelling(mark)), plain),
            (matches(trimmed(value), _INFINITE), call("lower", trimmed(value))),
        )

    return normal


def _digits(number: exp.Expr) -> tuple[exp.Expr, exp.Expr]:
    """The places that a normal text needs before and after the point. Infinity needs more than any type has."""
    mantissa = call("ltrim", call("split_part", number, "e", 1), "+-")
    exponent = call("coalesce", cast(call("split_part", number, "e", 2), "INTEGER"), 0)
    point = binary(exp.Add, call("length", call("split_part", mantissa, ".", 1)), exponent)
    figures = call("replace", mantissa, ".", "")
    leading = binary(exp.Sub, call("length", figures), call("length", call("ltrim", figures, "0")))
    is_zero = equal(call("ltrim", figures, "0"), "")
    whole = case((call("contains", number, "inf"), 100_000), (is_zero, 0), otherwise=binary(exp.Sub, point, leading))
    scale = case((is_zero, 0), otherwise=binary(exp.Sub, call("length", call("rtrim", figures, "0")), point))
    return whole, scale


def _exact_parser(texts: Texts, mark: str) -> Parser:
    type_, normal = texts.column.type, _normalizer(mark)
    numbers = select([named(normal(text()), "text")], texts.rows)
    if _is_integer(type_):
        (wide,) = texts.measure(count(is_null(cast(text(), "BIGINT"))), rows=_present(numbers))
        stored = "BIGINT" if not wide else "UHUGEINT" if type_.unsigned and type_.integer_bits == 128 else "HUGEINT"
        return _bounded(normal, mark, stored, 39, 0)
    if type_.precision and type_.precision <= 38:
        scale = type_.scale or 0
        return _bounded(normal, mark, f"DECIMAL({type_.precision},{scale})", type_.precision - scale, scale)
    stored = "DOUBLE" if type_.float_bits else _widest_type(texts, _present(numbers))

    def value(written: exp.Expr) -> exp.Expr:
        return cast(normal(written), stored)

    def double(written: exp.Expr) -> exp.Expr:
        # 1e999 is not infinity, and 1e-999 is not zero.
        lost = both(
            call("list_contains", cast("[0, inf, -inf]", "DOUBLE[]"), value(written)),
            call("regexp_matches", written, "^[^eE]*[1-9]"),
        )
        return case((negated(lost), value(written)))

    return Parser(double if stored == "DOUBLE" else value)


def _present(numbers: exp.Query) -> exp.Query:
    return select([text()], numbers, negated(is_null(text())))


def _bounded(normal: Function, mark: str, stored: str, most_whole: int, most_scale: int) -> Parser:
    """For a type that the contract fixes. A cast alone would round 2.6 to 3."""
    fraction = f"(\\.[0-9]{{1,{most_scale}}})?" if most_scale and mark == "." else ""
    quick = f"-?[0-9]{{1,{most_whole}}}{fraction}" if most_whole > 0 else "0"

    def fitting(number: exp.Expr) -> exp.Expr:
        whole, scale = _digits(number)
        fits = both(binary(exp.LTE, whole, most_whole), binary(exp.LTE, scale, most_scale))
        return case((fits, cast(number, stored)))

    return Parser(lambda v: case((matches(v, quick), cast(v, stored)), otherwise=let(normal(v), "number", fitting)))


def _widest_type(texts: Texts, numbers: exp.Query) -> str:
    """DECIMAL keeps sums exact. Long fractions that a DOUBLE gives back digit for digit were doubles to begin with."""
    whole, scale = (max(n or 0, 0) for n in texts.measure(*(call("max", n) for n in _digits(text())), rows=numbers))
    if short := _short_decimal(whole, scale):
        return short
    is_long = binary(exp.GT, call("length", text()), 15)
    returned = cast(cast(text(), "DOUBLE"), "VARCHAR")
    differs = negated(equal(_figures(returned), _figures(text())))
    (changed,) = texts.measure(count(differs), rows=select([text()], numbers, is_long))
    if changed and whole + scale <= 38:
        return f"DECIMAL(38,{scale})"
    if changed:
        texts.note(f"no exact type holds all its numbers, so {changed:,} of them are rounded to a double's 17 digits.")
    return "DOUBLE"


def _figures(number: exp.Expr) -> exp.Expr:
    return call("trim", call("replace", call("split_part", number, "e", 1), ".", ""), "+-0")
