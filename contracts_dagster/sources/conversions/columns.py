"""Text and JSON columns get the contract's types, at every depth. What does not fit is counted, never coerced."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from contracts_dagster.model.names import distinct_names, match_names
from contracts_dagster.model.problems import ContractError, Problem
from contracts_dagster.model.schema import Column
from contracts_dagster.model.trees import Expr, binary, call, case, column, is_null, negated, when
from contracts_dagster.model.types.declared import DeclaredType, declared_type
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.conversions import json_values
from contracts_dagster.sources.conversions.dates import date_parser
from contracts_dagster.sources.conversions.duckdb_sql import Transform, in_list, let, list_transform, struct_pack
from contracts_dagster.sources.conversions.numbers import NOT_A_NUMBER, number_parser
from contracts_dagster.sources.conversions.raw_columns import Parser, RawColumn, is_present, raw_rows, raw_text, trimmed
from contracts_dagster.sources.source import Conversion

TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0", "on", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si")
FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0", "off", "falsch", "nein", "faux", "non", "falso")
_NESTED = ("object", "array", "map", "vector")
_MAX_UNDECLARED_FIELDS = 200


def _boolean_parser(raw: RawColumn) -> Parser:
    def value(written: Expr) -> Expr:
        word = call("lower", trimmed(written))
        return case((in_list(word, TRUE_WORDS), True), (in_list(word, FALSE_WORDS), False))

    return Parser(value)


_PARSERS: dict[str | None, Callable[[RawColumn], Parser]] = {
    "string": lambda raw: Parser(lambda value: value, all_fit=True),
    "integer": number_parser,
    "number": number_parser,
    "boolean": _boolean_parser,
    "date": date_parser,
    "time": date_parser,
    "timestamp": date_parser,
}


@dataclass(frozen=True)
class UntypedColumn:
    """A column of text or JSON that the contract declares."""

    rows: Expr
    """The table or query that has it."""
    name: str
    column: Column
    is_json: bool
    separator: str | None
    typed_dates: bool
    as_written: bool = False
    """Whether it is JSON as its producer wrote it, which DuckDB has yet to normalize."""


@dataclass(eq=False)
class _Node:
    """A declared column at any depth, and how to find its children in its JSON."""

    column: Column
    is_json: bool
    raw: RawColumn | None = None
    parser: Parser | None = None
    children: list[tuple[Transform, "_Node"]] = field(default_factory=list)
    """Each transform extracts one field of an object, or the list of items, keys or values of an array or map."""
    undeclared: dict[str, str] = field(default_factory=dict)
    """The keys of an object's other fields, by the name that each gets in the struct."""

    def walk(self) -> Iterator["_Node"]:
        yield self
        for _, child in self.children:
            yield from child.walk()


def find_conversions(context: ReadContext, columns: Sequence[UntypedColumn]) -> dict[str, Conversion]:
    """Raises ContractError with every column whose spelling is ambiguous."""
    siblings: list[RawColumn] = []
    roots: list[tuple[UntypedColumn, _Node]] = []
    for stored in columns:
        logical = stored.column.type.logical
        if logical and (stored.is_json or logical != "string"):
            rows = raw_rows(_stored_value(stored), stored.rows)
            is_json = stored.is_json or logical in _NESTED
            roots.append((stored, _build_node(context, stored, siblings, stored.column, rows, is_json)))
    problems: list[Problem] = []
    for node in (node for _, root in roots for node in root.walk()):
        if node.raw:
            context.progress(f"Finding how `{node.column.path}` is spelled")
            try:
                node.parser = _PARSERS[node.column.type.logical](node.raw)
            except ContractError as error:
                problems += error.problems
    if problems:
        raise ContractError(*problems)
    markers = context.table.null_markers
    return {
        stored.name: Conversion(
            _value(root, _stored_value(stored), markers), _misfits(root, _stored_value(stored), markers)
        )
        for stored, root in roots
    }


def _stored_value(stored: UntypedColumn) -> Expr:
    if stored.as_written:
        return json_values.normalized(column(stored.name))
    is_json_in_text = not stored.is_json and stored.column.type.logical in _NESTED
    return json_values.from_cell(column(stored.name)) if is_json_in_text else column(stored.name)


def _build_node(
    context: ReadContext, stored: UntypedColumn, siblings: list[RawColumn], declared: Column, rows: Expr, is_json: bool
) -> _Node:
    node, logical = _Node(declared, is_json), declared.type.logical
    if logical in _PARSERS:
        if is_json:
            rows = raw_rows(json_values.scalar(raw_text(), logical), rows)
        node.raw = RawColumn(context, declared, rows, siblings, is_json, stored.separator, stored.typed_dates)
        siblings.append(node.raw)
        return node

    def add(child: Column, find: Transform, many: bool = True, is_json: bool = True) -> None:
        inner = raw_rows(call("unnest", find(raw_text())) if many else find(raw_text()), rows)
        node.children.append((find, _build_node(context, stored, siblings, child, inner, is_json)))

    if logical == "object" and declared.properties:
        wanted = [child.physical_name for child in declared.properties]
        keys = json_values.keys_in(context, rows, f"A value of `{declared.path}`")
        matched = match_names(wanted, keys)
        for child in declared.properties:
            add(child, json_values.field_getter(matched.get(child.physical_name, child.physical_name)), many=False)
        others = [key for key in keys if key not in matched.values()][:_MAX_UNDECLARED_FIELDS]
        node.undeclared = dict(zip(distinct_names([*wanted, *others], wanted)[len(wanted) :], others, strict=True))
    elif logical in ("array", "vector"):
        add(declared.items or _implicit_child(declared, "number" if logical == "vector" else None), json_values.items)
    elif logical in ("map", "object"):
        add(declared.map_key or _implicit_child(declared, "string"), json_values.keys, is_json=False)
        add(declared.map_value or _implicit_child(declared, None), json_values.values)
    return node


def _implicit_child(parent: Column, logical: str | None) -> Column:
    """A child that the contract does not declare. Its misfits count as its parent's."""
    type_ = {"number": declared_type("number", None, {"format": "f64"}), "string": DeclaredType(logical="string")}
    declared = type_.get(logical or "", DeclaredType())
    return Column(name="", physical_name="", path=parent.path, steps=parent.steps, type=declared, hidden=parent.hidden)


def _value(node: _Node, source: Expr, markers: Sequence[str]) -> Expr:
    logical = node.column.type.logical
    if node.parser and not node.is_json:
        return node.parser.value(source)
    if node.parser:
        return node.parser.value(json_values.scalar(source, logical, markers))
    if not node.children:
        return source
    name = f"level_{len(node.column.steps)}"

    def fields(value: Expr) -> Expr:
        wanted = [child.column.physical_name for _, child in node.children]
        found = [_value(child, find(value), markers) for find, child in node.children]
        others = {key: json_values.field_getter(stored)(value) for key, stored in node.undeclared.items()}
        typed = struct_pack(dict(zip(distinct_names(wanted, wanted), found, strict=True)) | others)
        return when(json_values.is_object(value), typed)

    if logical == "object" and node.column.properties:
        return let(source, name, fields)
    lists = [
        list_transform(find(source), name, lambda item, child=child: _value(child, item, markers))  # type: ignore[misc]
        for find, child in node.children
    ]
    return lists[0] if len(lists) == 1 else json_values.as_map(*lists)


def _misfits(node: _Node, source: Expr, markers: Sequence[str]) -> dict[str, Expr]:
    logical, path = node.column.type.logical, node.column.path
    if logical is None or (node.parser and node.parser.all_fit and not node.is_json):
        return {path: exp.false()}
    null_words = NOT_A_NUMBER if logical in ("integer", "number") else ()
    present = json_values.is_value(source, markers) if node.is_json else is_present(source, *null_words)
    is_record = logical == "object" and bool(node.column.properties)
    if node.parser or logical == "map":
        absent = is_null(_value(node, source, markers))
    else:
        absent = negated(json_values.is_object(source)) if is_record else is_null(node.children[0][0](source))
    found = {path: when(absent, call("coalesce", present, False), False)}
    parameter = f"level_{len(node.column.steps)}"
    for find, child in node.children:
        inner = _misfits(child, find(source) if is_record else exp.var(f"__{parameter}"), markers)
        for child_path, condition in inner.items():
            if not is_record:
                flags = list_transform(find(source), parameter, lambda _, body=condition: body)  # type: ignore[misc]
                condition = call("coalesce", call("list_contains", flags, True), False)
            found[child_path] = binary(exp.Or, found[child_path], condition) if child_path in found else condition
    return found
