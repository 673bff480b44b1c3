"""Contracts and rows that the tests of every format share."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

from contracts_dagster.formats import export, read_schema
from contracts_dagster.formats.importing.draft import ImportRequest
from tests.contract_files import contract


def column(name, logical, physical=None, options=None, **keys):
    types = {"logicalType": logical, "physicalType": physical, "logicalTypeOptions": options}
    return {"name": name, **{key: value for key, value in types.items() if value}, **keys}


def enum(*values):
    return [{"value": value} for value in values]


def version(number, *properties, mode=None, **table):
    custom = {"customProperties": [{"property": "compatibility", "value": mode}]} if mode else {}
    return contract(properties=list(properties), top={"version": number, **custom}, **table)


def imported(format, path, *objects, **options):
    """The contract that a source gives without profiling, and the notes."""
    draft = read_schema(format, ImportRequest(str(path), objects, **options))
    return draft.contract("imported"), draft.notes


def round_trip(source, format, folder):
    exported = export(source, format)
    (folder / exported.filename).write_bytes(exported.content)
    return exported, imported(format, folder / exported.filename)[0]


def promises(source):
    return {clause.promise for clause in source.clauses}


FLAT = [
    column(
        "id", "string", "VARCHAR(8)", {"pattern": r"^o\d+$"}, required=True, primaryKey=True, description="It's ours."
    ),
    column("status", "string", required=True, enum=enum("new", "paid")),
    column("amount", "number", "DECIMAL(7,2)", {"exclusiveMinimum": 0, "maximum": 500}, required=True),
    column("quantity", "integer", "INT", {"minimum": 1}),
    column("weight", "number"),
    column("email", "string", options={"format": "email"}, unique=True),
    column("note", "string", options={"minLength": 2, "maxLength": 5}),
    column(
        "size", "string", quality=[{"metric": "invalidValues", "mustBe": 0, "arguments": {"validValues": ["S", "L'"]}}]
    ),
    column("gift", "boolean"),
    column("day", "date"),
    column("at", "timestamp", "TIMESTAMPTZ", required=True),
]
NESTED = [
    column("opens", "time"),
    column("address", "object", properties=[column("zip", "string", required=True), column("floor", "integer")]),
    column(
        "lines", "array", items={"logicalType": "object", "required": True, "properties": [column("sku", "string")]}
    ),
    column("counts", "map", map={"key": {"logicalType": "string"}, "value": {"logicalType": "integer"}}),
]
ROW = {
    "id": "o1",
    "status": "paid",
    "amount": Decimal("19.99"),
    "quantity": 2,
    "weight": 0.5,
    "email": "a@example.com",
    "note": "héllo",
    "size": "L'",
    "gift": True,
    "day": date(2030, 3, 1),
    "at": datetime(2030, 3, 1, 9, 30, 0, 123456, UTC),
}
NESTED_ROW = {
    "opens": time(9, 30),
    "address": {"zip": "01", "floor": None},
    "lines": [{"sku": "a"}],
    "counts": {"x": 1},
}
# A change to ROW, and whether the contract on FLAT still holds.
VERDICTS = [
    ({}, True),
    (dict.fromkeys(("quantity", "weight", "email", "note", "size", "gift", "day")), True),
    ({"amount": Decimal("500.00")}, True),
    ({"id": None}, False),
    ({"id": "x1"}, False),
    ({"id": "o1\n"}, False),
    ({"id": "o١"}, False),
    ({"id": "o12345678"}, False),
    ({"status": "lost"}, False),
    ({"status": None}, False),
    ({"amount": Decimal("0.00")}, False),
    ({"amount": Decimal("500.01")}, False),
    ({"quantity": 0}, False),
    ({"email": "nobody"}, False),
    ({"note": "x"}, False),
    ({"note": "toolong"}, False),
    ({"size": "M"}, False),
]


def flat():
    return contract(properties=FLAT, description="Orders.\nThe second line.")


def everything():
    return contract(properties=FLAT + NESTED, description="Orders.")
