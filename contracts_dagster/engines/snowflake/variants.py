"""VARIANT, OBJECT, ARRAY and MAP columns get the contract's types, at every depth. Nothing here raises on any value.

Objects and arrays stay VARIANTs, and each step into one types what it finds there. Arrays are read by lambdas, since a
subquery cannot FLATTEN an array of the outer row.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.engines.json_types import DATE, MIDNIGHT, TIME, InJson, Part, in_json, part_of
from contracts_dagster.engines.snowflake.scalars import matches, moment, spelled_as, to_instant
from contracts_dagster.model import Column, match_names
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    any_of,
    binary,
    call,
    case,
    cast,
    cast_to,
    column,
    equal,
    identifier,
    is_null,
    named,
    negated,
    not_null,
    subquery,
    text,
    when,
)
from contracts_dagster.model.types import TYPES, ColumnType
from contracts_dagster.sources.source import Conversion

_ARRAY, _ITEMS = "contracts: array", "contracts: items"


def conversion(name: str, declared: Column, structure: exp.DataType | None) -> Conversion:
    """`structure` is the column's own type, which may list its fields."""
    value, stored = variant(column(name)), _declared(declared, structure)
    return Conversion(typed(value, stored), _misfits(value, stored), stored)


def variant(value: Expr) -> Expr:
    return cast_to(value, "VARIANT")


def typed(value: Expr, stored: ColumnType) -> Expr:
    """NULL where it is absent, JSON's null, or of another type: "12" is no integer, and 12 no string."""
    written, zone = call("AS_VARCHAR", value), stored.zone if isinstance(stored, InJson) else "UTC"
    match stored.family:
        case "string":
            return written
        case "integer" | "decimal":
            return _exact(value, stored.scale or 0)
        case "float":
            return call("AS_DOUBLE", value)
        case "boolean":
            return call("AS_BOOLEAN", value)
        case "date":
            day = when(spelled_as(written, DATE + MIDNIGHT), call("TRY_TO_DATE", call("LEFT", written, 10)))
            return call("COALESCE", call("AS_DATE", value), day)
        case "time":
            clock = when(spelled_as(written, TIME), call("TRY_TO_TIME", written))
            return call("COALESCE", call("AS_TIME", value), clock)
        case "timestamp":
            own = call("AS_TIMESTAMP_TZ", value), cast(call("AS_TIMESTAMP_LTZ", value), "TIMESTAMPTZ")
            return call("COALESCE", *own, to_instant(call("AS_TIMESTAMP_NTZ", value), zone), moment(written, zone))
        case "json":
            return call("STRIP_NULL_VALUE", value)
    return variant(call("AS_ARRAY" if stored.family == "array" else "AS_OBJECT", value))


def field(value: Expr, name: str, stored: ColumnType) -> Expr:
    return typed(_under(value, name, stored), stored.item or stored.fields[name])


def entries(value: Expr, part: Part, stored: ColumnType) -> Expr:
    inner = stored.key if part == "key" else stored.item
    assert inner is not None
    return _each("TRANSFORM", _elements(value, part, inner), "entry", lambda entry: typed(entry, inner))


def size(value: Expr, stored: ColumnType) -> Expr:
    """An object's fields count only where they are not null, as a struct's do."""
    if stored.family == "object":
        return call("ARRAY_SIZE", call("ARRAY_COMPACT", _elements(value, "value", TYPES["json"])))
    return call("ARRAY_SIZE", _elements(value, "key" if stored.key else "item", TYPES["json"]))


def any_item(array: Expr, name: str, test: Callable[[Expr], Expr]) -> Expr:
    raw, type_of = _untyped(array)
    found = _each("FILTER", raw, name, lambda item: test(type_of(item)).transform(_as_scalar_subquery))
    return binary(exp.GT, call("ARRAY_SIZE", found), 0)


def repeats_item(array: Expr) -> Expr:
    present = call("ARRAY_COMPACT", array)
    return binary(exp.LT, call("ARRAY_SIZE", call("ARRAY_DISTINCT", present)), call("ARRAY_SIZE", present))


def with_fields(value: Expr, fields: Mapping[str, Expr], _: ColumnType) -> Expr:
    changed = call("AS_OBJECT", value)
    for name, new in fields.items():
        changed = call("OBJECT_INSERT", changed, text(name), call("COALESCE", variant(new), _null()), True)
    return variant(changed)


def with_items(array: Expr, name: str, new: Expr, stored: ColumnType) -> Expr:
    def changed(item: Expr) -> Expr:
        return new.transform(lambda node: typed(item, stored.item or TYPES["json"]) if node == column(name) else node)

    return variant(_each("TRANSFORM", call("AS_ARRAY", array), name, changed))


def flattened(query: Expr) -> Expr:
    """A SELECT of an UNNEST and some columns, as one with a FLATTEN. Any other node stays as it is."""
    first = query.expressions[0] if isinstance(query, exp.Select) and query.expressions else None
    if not isinstance(first, exp.Alias) or not isinstance(first.this, exp.Explode):
        return query
    raw, type_of = _untyped(first.this.this)
    beside = query.expressions[1:]
    # In a subquery, where the table's columns cannot be taken for those of FLATTEN, such as KEY and VALUE.
    arrays = exp.Select(**query.args | {"expressions": [named(raw, _ARRAY), *beside]}).transform(flattened)
    assert isinstance(arrays, exp.Query)
    spread = call("FLATTEN", exp.Kwarg(this=exp.var("INPUT"), expression=column(_ARRAY)))
    items = exp.Join(this=exp.Var(this=f"LATERAL {spread.sql('snowflake')} AS {identifier(_ITEMS).sql()}"))
    parts = [named(type_of(column("VALUE", _ITEMS)), first.alias), *(column(c.alias_or_name, "arrays") for c in beside)]
    return exp.Select(expressions=parts, from_=exp.From(this=subquery(arrays, "arrays")), joins=[items])


def _declared(declared: Column, structure: exp.DataType | None) -> InJson:
    stored, type_ = in_json(declared, "VARIANT", "Snowflake"), declared.type
    parts = structure.expressions if structure else []

    def inner(child: Column, part: Expr | None) -> InJson:
        return _declared(child, part if isinstance(part, exp.DataType) else None)

    if stored.family == "decimal":
        # No NUMBER holds every number that a VARIANT can, so one whose scale is not declared is a double.
        scale = 0 if stored.whole else type_.scale
        return replace(stored, family="float", bits=64) if scale is None else replace(stored, precision=38, scale=scale)
    if stored.family == "array":
        return replace(stored, item=inner(part_of(declared, "item"), next(iter(parts), None)))
    if stored.family == "map":
        key, value = (
            inner(part_of(declared, "key"), None),
            inner(part_of(declared, "value"), next(iter(parts[1:]), None)),
        )
        return replace(stored, key=key, item=value)
    if stored.family != "object":
        return stored
    own = {part.name: part.args.get("kind") for part in parts if isinstance(part, exp.ColumnDef)}
    wanted = [child.physical_name for child in declared.properties]
    names = match_names(wanted, own or wanted)
    children = ((names[each.physical_name], each) for each in declared.properties if each.physical_name in names)
    return replace(stored, key=TYPES["string"], fields={name: inner(each, own.get(name)) for name, each in children})


def _misfits(value: Expr, stored: ColumnType, depth: int = 0) -> dict[str, Expr]:
    if not isinstance(stored, InJson) or stored.family == "json":
        return {}
    # The contract takes NaN for NULL.
    absent = exp.In(this=call("TO_JSON", value), expressions=[text("null"), text("NaN")])
    present = negated(absent if stored.family == "decimal" else call("IS_NULL_VALUE", value))
    found = {stored.path: all_of([not_null(value), present, is_null(typed(value, stored))])}
    for name, inner in stored.fields.items():
        found |= _misfits(_under(value, name, stored), inner, depth)
    parts: dict[Part, ColumnType | None] = {"key": stored.key, "value" if stored.key else "item": stored.item}
    for part, type_ in parts.items():
        name = f"element_{depth}_"
        for path, test in _misfits(exp.Var(this=name), type_, depth + 1).items() if type_ else ():
            assert type_
            # GET may not reach the value under an empty key, which must not pass unread.
            test = any_of([test, is_null(exp.Var(this=name))]) if part == "value" else test
            bad = call("FILTER", _elements(value, part, type_), _lambda(name, test))
            some = binary(exp.GT, call("ARRAY_SIZE", bad), 0)
            found[path] = any_of([found[path], some]) if path in found else some
    return found


def _exact(value: Expr, scale: int) -> Expr:
    """NULL where a number has more digits after the point, which a cast would round."""
    digits, kind = call("TO_JSON", value), call("TYPEOF", value)
    amount = call("TRY_TO_DECIMAL", digits, 38, scale)
    fits = matches(digits, f"-?[0-9]*([.][0-9]{{0,{scale}}}0*)?")
    same = equal(cast(amount, "DOUBLE"), call("AS_DOUBLE", value))
    return when(case((equal(kind, "DOUBLE"), same), otherwise=fits), amount)


def _elements(value: Expr, part: Part, inner: ColumnType) -> Expr:
    if part == "item":
        return call("AS_ARRAY", value)
    keys = call("OBJECT_KEYS", call("AS_OBJECT", value))
    if part == "value":
        return _each("TRANSFORM", keys, "key_", lambda key: call("GET", value, call("AS_VARCHAR", key)))
    if inner.family not in ("decimal", "float", "boolean"):
        return keys
    # A key is always text, also where it stands for a number.
    return _each(
        "TRANSFORM", keys, "key_", lambda k: call("COALESCE", call("TRY_PARSE_JSON", call("AS_VARCHAR", k)), k)
    )


def _under(value: Expr, name: str, stored: ColumnType) -> Expr:
    return call("GET" if stored.family == "map" else "GET_IGNORE_CASE", call("AS_OBJECT", value), text(name))


def _untyped(array: Expr) -> tuple[Expr, Callable[[Expr], Expr]]:
    """Takes `entries` apart again, since an item that is put into an array becomes a VARIANT once more."""
    if not isinstance(array, exp.Anonymous) or array.name != "TRANSFORM":
        return array, lambda item: item
    raw, typing = array.expressions
    return raw, lambda item: typing.this.transform(lambda node: item.copy() if node == typing.expressions[0] else node)


def _as_scalar_subquery(node: Expr) -> Expr:
    """IN with a subquery as ARRAY_CONTAINS, since a lambda may hold only a scalar subquery."""
    if not isinstance(node, exp.In) or not (listed := node.args.get("query")):
        return node
    keys = call("ARRAY_AGG", exp.Distinct(expressions=listed.this.expressions))
    return call("ARRAY_CONTAINS", variant(node.this), exp.Subquery(this=listed.this.select(keys, append=False)))


def _each(function: str, array: Expr, name: str, body: Callable[[Expr], Expr]) -> Expr:
    return call(function, array, _lambda(name, body(exp.Var(this=name))))


def _lambda(name: str, body: Expr) -> Expr:
    return exp.Lambda(this=body, expressions=[exp.Var(this=name)])


def _null() -> Expr:
    return call("PARSE_JSON", "null")
