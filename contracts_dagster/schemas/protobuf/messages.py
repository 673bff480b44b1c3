"""Tables as Protobuf messages, in proto3."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from contracts_dagster.model import Column, Contract, Step, Table
from contracts_dagster.model.clauses import Enum, Required
from contracts_dagster.model.types import ColumnType, TypeMap
from contracts_dagster.model.types.widening import nearest_type
from contracts_dagster.schemas.context import ExportContext, custom_property
from contracts_dagster.schemas.names import distinct, is_identifier, package, type_name
from contracts_dagster.schemas.numbering import FieldSet, Span, assign_numbers, earlier_tables
from contracts_dagster.schemas.protobuf.types import FILES, UNSET, WORDS, WRAPPER_COMMENT, WRITTEN

_TYPES = TypeMap(WRITTEN | {"object": "message", "array": "repeated", "map": "map"})
_KEYS = TypeMap({word: WRITTEN[word] for word in ("string", "boolean", "int32", "int64", "uint32", "uint64")})
_VARINTS = ("int32", "int64", "uint32", "uint64")
_FIELD_NUMBERS, _ENUM_NUMBERS = range(1, 2**29), range(1 - 2**31, 2**31)


def proto_file(context: ExportContext, published: Sequence[Contract] = ()) -> str:
    """`published` is what the file that it replaces says, whose field numbers are kept."""
    contract, imports = context.contract, set[str]()
    names = distinct((table.name for table in context.tables), type_name)
    packages, messages = [], []
    for table in context.tables:
        usual = f"{package(contract.id, contract.version.major)}.{names[table.name]}"
        full = context.dotted_name(table, "protobufName", usual, "a Protobuf name", "shop.v1.Order")
        own, _, name = full.rpartition(".")
        packages.append(own)
        if own != packages[0]:
            context.note(table, f"it is in the package {packages[0]}, since a file has only one")
        history = [
            (old, {column.steps: column for column in before.walk()} | {(): before})
            for old, before in earlier_tables(context, table, published)
        ]
        head, *body = _Writer(context, history, imports).message(table, name)
        mark = f" // object: {json.dumps(table.name)}" if table.name != name else ""
        messages.append([*_comment(context.description(table)), head + mark, *body])
    parts = [['syntax = "proto3";'], [f"package {packages[0]};"] * bool(packages[0])]
    parts += [[f'import "{file}";' for file in sorted(imports)], *messages]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _comment(text: str) -> list[str]:
    return [f"// {line}".rstrip() for line in text.replace("\0", "").splitlines()]


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}".rstrip() for line in lines), "}"]


def _json_name(name: str) -> str:
    return re.sub("_+(.?)", lambda found: found[1].upper(), name)


@dataclass
class _Body:
    """The types that a message defines for its fields."""

    taken: set[str]
    lines: list[str] = field(default_factory=list)

    def name(self, wanted: str) -> str:
        while wanted in self.taken:
            wanted += "Type"
        self.taken.add(wanted)
        return wanted


@dataclass
class _Writer:
    context: ExportContext
    history: list[tuple[Contract, dict[tuple[Step, ...], Any]]]
    imports: set[str]

    def earlier(self, subject: Column | Table) -> list[tuple[Contract, Any]]:
        steps = subject.steps if isinstance(subject, Column) else ()
        return [(contract, known[steps]) for contract, known in self.history if steps in known]

    def message(self, holder: Column | Table, name: str) -> list[str]:
        context, columns = self.context, _fields(holder)
        spans, barred = self.reserved(holder)
        context.custom(holder, "protobufNumber")
        *earlier, now = (
            FieldSet(contract, {column.physical_name: column.at for column in _fields(subject)})
            for contract, subject in (*self.earlier(holder), (context.contract, holder))
        )
        numbers = assign_numbers(now, earlier, "protobufNumber", _FIELD_NUMBERS, *spans, (19000, 19999))
        names = distinct(numbers.current, alike=lambda spelling: _json_name(spelling).lower())
        body = _Body({*names.values(), *(f"{type_name(own)}Entry" for own in names.values())})
        lines = []
        for column in columns:
            own, option = names[column.physical_name], ""
            if own != column.physical_name:
                context.note(column, f"it is named {own}, since Protobuf does not take its name")
                bracketed = column.physical_name.startswith("[")
                option = "" if bracketed else f" [json_name = {json.dumps(column.physical_name, ensure_ascii=False)}]"
            type_ = self.labelled(column, type_name(own), body)
            lines += _comment(context.description(column))
            lines.append(f"{type_} {own} = {numbers.current[column.physical_name]}{option};{self.type_comment(column)}")
            for warning in (text for subject, text in numbers.warnings if subject == column.physical_name):
                context.note(column, warning)
        spans += [(number, number) for number in numbers.retired]
        barred = (barred | set(distinct(numbers.retired.values()).values())) - set(names.values())
        reserved = _reserved(spans, set(numbers.current.values()), barred)
        return _block(f"message {name}", [*body.lines, *lines, *([""] if reserved else []), *reserved])

    def reserved(self, holder: Column | Table) -> tuple[list[Span], set[str]]:
        """What `protobufReserved` lists, in this version or an earlier one."""
        entries = _listed(self.context.custom(holder, "protobufReserved"))
        for contract, old in self.earlier(holder):
            entries += _listed(custom_property(contract, old.at, "protobufReserved"))
        found = [re.fullmatch(r"(-?[0-9]{1,10})(?: to (-?[0-9]{1,10}))?", entry) for entry in entries]
        return [(int(span[1]), int(span[2] or span[1])) for span in found if span], set(filter(is_identifier, entries))

    def labelled(self, column: Column, name: str, body: _Body) -> str:
        context = self.context
        type_ = self.type(column, name, body)
        if type_.startswith(("repeated ", "map<")):
            if not context.required(column):
                context.note(column, "NULL and empty are the same in Protobuf")
            return type_
        if type_ in FILES or column.storage.word == "object":
            for clause in context.clauses(column, Required):
                context.lose(clause, "a field that is a message can always be left unset")
            return type_
        return type_ if context.required(column) else f"optional {type_}"

    def type(self, column: Column, name: str, body: _Body) -> str:
        context, wanted = self.context, column.storage
        pinned = context.custom(column, "protobufType")
        if pinned is not None and WORDS.get(str(pinned)) != wanted.word:
            context.note(column, "its `protobufType` no longer agrees with its type, and was not used")
        # The last version's counts too: sint64 and int64 differ on the wire, though not in the contract.
        before = [custom_property(contract, old.at, "protobufType") for contract, old in self.earlier(column)[-1:]]
        for kept in map(str, (pinned, *before)):
            if WORDS.get(kept) == wanted.word:
                context.choose_type(column, TypeMap({wanted.word: kept}))
                return self.imported(kept)
        stored = context.choose_type(column, _TYPES, also=("nanoseconds",))
        if stored.word == "object":
            name = body.name(name)
            body.lines += [*self.message(column, name), ""]
            return name
        if stored.word == "array":
            return f"repeated {self.element(context.items(column), f'{name}Item', body)}"
        if stored.word == "map" and column.map_key and column.map_value:
            key = _KEYS.spell(context.choose_type(column.map_key, _KEYS))
            context.required(column.map_key)
            return f"map<{key}, {self.element(column.map_value, f'{name}Value', body)}>"
        enum = self.enum(column, name, body) if stored.word == "string" else None
        self.note_wire_change(column, "enum" if enum else _wire(stored))
        return enum or self.imported(WRITTEN[stored.word])

    def imported(self, type_: str) -> str:
        self.imports.update([FILES[type_]] if type_ in FILES else [])
        return type_

    def element(self, column: Column, name: str, body: _Body) -> str:
        """The type of a list's items or a map's values."""
        if not self.context.required(column):
            self.context.note(column, "it cannot be NULL in Protobuf")
        type_ = self.type(column, name, body)
        if not type_.startswith(("repeated ", "map<")):
            return type_
        name = body.name(name)
        body.lines += [f"// {WRAPPER_COMMENT}", *_block(f"message {name}", [f"{type_} values = 1;"]), ""]
        return name

    def enum(self, column: Column, name: str, body: _Body) -> str | None:
        """Defines an enum inside a message of its own, so that its symbols need no prefix."""
        context, symbols = self.context, _symbols(self.context.contract, column)
        same_major = [(c, old) for c, old in self.earlier(column) if c.version.major == context.contract.version.major]
        was_text = any(old.storage.word == "string" and not _symbols(c, old) for c, old in same_major)
        for clause in context.clauses(column, Enum):
            if symbols and not was_text:
                context.carry(clause)
            else:
                why = "Protobuf takes only distinct names of letters, digits and underscores"
                context.lose(clause, "kept as the earlier string, so that versions read each other" if symbols else why)
        if not symbols or was_text:
            return None
        spans, barred = self.reserved(column)
        earlier = [FieldSet(contract, _symbols(contract, old)) for contract, old in self.earlier(column)]
        numbers = assign_numbers(FieldSet(context.contract, symbols), earlier, "protobufNumber", _ENUM_NUMBERS, *spans)
        for symbol, warning in numbers.warnings:
            context.note(column, f"{symbol}: {warning}")
        values = numbers.current if 0 in numbers.current.values() else {UNSET: 0} | numbers.current
        lines = [f"{symbol} = {number};" for symbol, number in sorted(values.items(), key=lambda item: item[1] != 0)]
        spans += [(number, number) for number in numbers.retired]
        lines += _reserved(spans, set(values.values()), (barred | set(numbers.retired.values())) - values.keys())
        name = body.name(name)
        body.lines += [*_block(f"message {name}", _block("enum Value", lines)), ""]
        return f"{name}.Value"

    def note_wire_change(self, column: Column, wire: str) -> None:
        for contract, old in self.earlier(column)[-1:]:
            was = "enum" if _symbols(contract, old) else _wire(nearest_type(old.storage, _TYPES))
            was = custom_property(contract, old.at, "protobufType") or was
            stayed_text = was == "enum" and any(not _symbols(*version) for version in self.earlier(column))
            if wire != ("string" if stayed_text else was) and wire != was:
                words = f"it was {was} and is {wire} now, so the two versions cannot read it from each other's messages"
                self.context.note(column, words)

    def type_comment(self, column: Column) -> str:
        """A comment that names the type which a string stands for, so that an import can restore it."""
        while inner := column.items or column.map_value:
            column = inner
        stored = column.storage
        stands_for = stored.word in ("decimal", "date", "time", "uuid", "timestamp_ntz", "any")
        if not stands_for or self.context.custom(column, "protobufType"):
            return ""
        return f" // type: {stored.word}{f'({stored.precision},{stored.scale})' if stored.precision else ''}"


def _fields(holder: Column | Table) -> tuple[Column, ...]:
    return holder.columns if isinstance(holder, Table) else holder.properties


def _wire(stored: ColumnType) -> str:
    return "an integer" if stored.word in _VARINTS else _TYPES.spell(stored)


def _listed(value: Any) -> list[str]:
    return [str(entry) for entry in (value if isinstance(value, list) else [] if value is None else [value])]


def _symbols(contract: Contract, column: Column) -> dict[str, tuple[str | int, ...]]:
    """A column's enum values with the place of each, if protoc takes them all."""
    entries = enumerate(contract.document.get((*column.at, "enum")) or ())
    symbols = {entry["value"]: (*column.at, "enum", i) for i, entry in entries if entry["value"] is not None}
    if column.storage.word != "string" or not all(isinstance(s, str) and is_identifier(s) for s in symbols):
        return {}
    # protoc compares symbols without case, underscores or the enum's name, which is `Value`.
    folded = {symbol.lower().replace("_", "").removeprefix("value") for symbol in (*symbols, UNSET)}
    return symbols if len(folded) > len(symbols) and not symbols.keys() & {"Value", "option", "reserved"} else {}


def _reserved(spans: list[Span], used: set[int], names: set[str]) -> list[str]:
    words = [str(low) if low == high else f"{low} to {high}" for low, high in _merged(spans, used)]
    return [f"reserved {', '.join(part)};" for part in (words, [f'"{name}"' for name in sorted(names)]) if part]


def _merged(spans: list[Span], used: set[int]) -> Iterator[Span]:
    """Reserved ranges without overlaps, and without the numbers that are in use again."""
    free = -(2**31)
    for low, high in sorted(spans):
        low = max(low, free)
        for number in sorted(number for number in used if low <= number <= high):
            if low < number:
                yield low, number - 1
            low = number + 1
        if low <= high:
            yield low, high
        free = max(free, high + 1)
