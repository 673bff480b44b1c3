"""Field numbers that survive any edit of a contract.

A number is the one pinned in the contract, or else a hash of the field's name. It so depends on no position, neighbour
or stored state, and a removed field's number is not handed on even when no earlier version is at hand.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from contracts_dagster.model import Contract, ContractError, Pointer, Table
from contracts_dagster.schemas.context import ExportContext, custom_property
from contracts_dagster.schemas.names import fingerprint, type_name

# Above the numbers that people choose and those that Protobuf keeps for itself, and within both formats' limits.
_FIRST, _LAST = 20_000, 2**29 - 1
Span = tuple[int, int]
"""The first and the last of a run of numbers."""


@dataclass(frozen=True)
class FieldSet:
    """The fields that share a set of numbers, in one version of a contract."""

    contract: Contract
    fields: Mapping[str, Pointer]


@dataclass(frozen=True)
class Numbers:
    current: dict[str, int]
    retired: dict[int, str]
    """Numbers that earlier versions used and this one does not, with the field that had each."""
    warnings: list[tuple[str, str]]


def _hashed_number(name: str) -> int:
    return _FIRST + int(fingerprint(name), 16) % (_LAST - _FIRST + 1)


def assign_numbers(field_set: FieldSet, earlier: Sequence[FieldSet], key: str, valid: range, *barred: Span) -> Numbers:
    """Numbers the fields. `key` is the custom property that pins a number, which must be `valid` and not `barred`."""
    known: dict[str, int] = {}
    owners: dict[int, str] = {}
    for version in earlier:
        for name, at in version.fields.items():
            pin = custom_property(version.contract, at, key)
            known[name] = pin if type(pin) is int else known.get(name, _hashed_number(name))
            owners[known[name]] = name
    current: dict[str, int] = {}
    takers: dict[int, str] = {}
    problems, warnings = [], []
    for name, at in field_set.fields.items():
        pin = custom_property(field_set.contract, at, key)
        number = current[name] = pin if type(pin) is int else known.get(name, _hashed_number(name))
        owner, cause = owners.get(number, name), None
        allowed = type(pin) is int and pin in valid and not any(low <= pin <= high for low, high in barred)
        if pin is not None and not allowed:
            cause = f"`{name}` cannot have the {key} {pin}: it is reserved or out of range."
        elif takers.setdefault(number, name) != name:
            cause = f"`{name}` and `{takers[number]}` both have the {key} {number}."
        elif owner != name and (owner in field_set.fields or owner not in earlier[-1].fields or name in known):
            cause = f"`{name}` would take the number {number}, which was `{owner}`'s: old data would be misread."
        elif owner != name:
            warnings.append((name, f"it takes the number {number} from {owner}, which is safe only for a rename"))
        elif known.get(name, number) != number:
            warnings.append((name, f"its number was {known[name]}, so what was written under that no longer fills it"))
        if cause:
            fix = f"Give it an unused number in the custom property `{key}`."
            problems.append(field_set.contract.document.problem(at, cause, fix))
    if problems:
        raise ContractError(*problems)
    return Numbers(current, {number: name for number, name in owners.items() if number not in takers}, warnings)


def earlier_tables(context: ExportContext, table: Table, published: Sequence[Contract]) -> list[tuple[Contract, Table]]:
    """The table in each earlier version, and in the export that is replaced. A sole table may have been renamed."""
    found = []
    for contract in (*context.earlier, *published):
        alone = len(contract.tables) == len(context.tables if contract in published else context.contract.tables) == 1
        # A registry may drop the comment that gives a message's own name.
        named = {old.name: old for old in contract.tables}
        old = contract.tables[0] if alone else named.get(table.name) or named.get(type_name(table.name))
        if old:
            found.append((contract, old))
        elif contract in published:
            context.note(table, "the schema that this one replaces has nothing of its name, so no number is kept")
    return found
