import copy
import json
from dataclasses import replace

import pytest

from contracts_dagster.evolution.diff.contracts import diff
from contracts_dagster.evolution.diff.rules import RULES
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.document import parse_document
from contracts_dagster.model.odcs.contracts import read_contract
from contracts_dagster.model.problems import ContractError
from tests.contract_files import contract, contract_text, custom, write_contract

A, B = {"name": "a", "logicalType": "string"}, {"name": "b", "logicalType": "integer"}
AT = {"name": "at", "logicalType": "timestamp"}
KEY = {"primaryKey": True}
ROWS = {"id": "r", "metric": "rowCount", "mustBeGreaterThan": 0}
SERVER = {"server": "prod", "type": "postgres", "host": "one", "port": 5432, "database": "d", "schema": "s"}


def cols(*columns, **table):
    return {"properties": list(columns), **table}


def col(logical="string", physical=None, options=None, **keys):
    typed = {"logicalType": logical, "physicalType": physical, "logicalTypeOptions": options}
    return cols({"name": "a", **{key: value for key, value in typed.items() if value}, **keys})


def opt(logical, **options):
    return col(logical, options=options)


def enum(*values):
    return col(enum=[{"value": value} for value in values])


def rule(**keys):
    return col(quality=[keys])


def sql(query, **keys):
    return rule(id="q", type="sql", query=query, **(keys or {"mustBe": 0}))


def valid(*values, **keys):
    return rule(metric="invalidValues", arguments={"validValues": list(values)}, **(keys or {"mustBe": 0}))


def gx(name, **kwargs):
    return rule(type="custom", engine="greatExpectations", implementation={"type": name, "kwargs": kwargs})


def drift(**settings):
    return cols(
        A, quality=[{"type": "custom", "engine": "drift", "implementation": {"measure": "rowCount", **settings}}]
    )


def top(**keys):
    return cols(A, AT, top=keys)


def sla(name, value, **keys):
    return top(slaProperties=[{"property": name, "value": value, **keys}])


def ending(date, status="deprecated"):
    return top(status=status, slaProperties=[{"property": "endOfLife", "value": date}])


def nested(*fields, **keys):
    return col("array", items={"logicalType": "object", "properties": list(fields)}, **keys)


def excused(table, *paths, version="1.0.1", entry="1.0.1"):
    return {
        **table,
        "top": {
            **table.get("top", {}),
            "version": version,
            **custom(changelog=[{"version": entry, "editorial": list(paths)}]),
        },
    }


def limit(*values):
    return cols(A, customProperties=[{"property": "divertUpTo", "value": value} for value in values])


def window(last, column="at"):
    return cols(A, AT, AT | {"name": "seen"}, **(custom(window={"column": column, "last": last}) if last else {}))


def immutable(*key, values=(True,)):
    flags = {"customProperties": [{"property": "immutable", "value": value} for value in values]}
    return cols(*(B | {"name": name, "required": True, "primaryKey": name in key} for name in "xy"), A | flags)


def last_day(table, at=AT):
    return cols(*table["properties"], at, **custom(window={"column": "at", "last": "1d"}))


LOADS = [
    (limit(), limit(10), "divert-added", "divert-removed"),
    (limit("ten"), limit(10), "divert-added", "divert-removed"),
    (limit(10, 20), limit(10), "divert-added", "divert-removed"),
    (limit(10), limit(11), "divert-raised", "divert-lowered"),
    (limit("0.1%"), limit("1%"), "divert-raised", "divert-lowered"),
    (limit(0), limit("1%"), "divert-raised", "divert-lowered"),
    (limit(10), limit("100%"), "divert-raised", "divert-lowered"),
    (limit(10), limit("10%"), "divert-changed", "divert-changed"),
    (limit(10), limit("10"), "", ""),
    (limit(0), limit("0%"), "", ""),
    (limit("ten"), limit("many"), "unclassified", "unclassified"),
    (limit(), limit(1, 2), "unclassified", "unclassified"),
    (window(None), window("7d"), "row-window-added", "row-window-removed"),
    (window("7d", "a"), window("7d"), "row-window-added", "row-window-removed"),
    (window("7d"), window("6d"), "row-window-narrowed", "row-window-widened"),
    (window("7d"), window("30d", "seen"), "row-window-moved", "row-window-moved"),
    (window("7d"), window("1w"), "", ""),
    (cols(A), cols(A, **custom(window="tumbling")), "unclassified", "unclassified"),
    (
        last_day(col(), {"name": "at"}),
        last_day(col()),
        "row-window-added type-narrowed",
        "row-window-removed type-widened",
    ),
    (last_day(valid("s", mustBeLessThan=5)), last_day(valid("s")), "rule-changed", "rule-changed"),
    (immutable("x", values=()), immutable("x"), "immutable-added", "immutable-removed"),
    (immutable("x", values=["yes"]), immutable("x"), "immutable-added", "immutable-removed"),
    (immutable("x", values=[True, False]), immutable("x"), "immutable-added", "immutable-removed"),
    (immutable(values=()), immutable(), "immutable-added", "immutable-removed"),
    (immutable(), immutable("x"), "immutable-added key-added", "immutable-removed key-removed"),
    (immutable("x"), immutable("x", "y"), "immutable-loosened key-loosened", "immutable-tightened key-tightened"),
    (immutable("x"), immutable("y"), "immutable-changed key-changed", "immutable-changed key-changed"),
    (immutable("x", values=()), immutable("x", values=[False]), "", ""),
    (immutable("x", values=["soon"]), immutable("x", values=["never"]), "unclassified", "unclassified"),
    (cols(B | KEY), cols(B | KEY, A | custom(immutable=True)), "column-added", "column-removed"),
    (col(), col(**custom(volatile=True)), "volatile-added", "volatile-removed"),
    (col(**custom(volatile="true")), col(**custom(volatile=True)), "volatile-added", "volatile-removed"),
    (nested(A), nested(A | custom(volatile=True)), "volatile-added", "volatile-removed"),
    (col(), col(**custom(volatile=False)), "", ""),
    (col(), col(**custom(volatile="high")), "unclassified", "unclassified"),
]
# The old table, the new one, the rules from old to new, and the rules from new back to old.
BOTH_WAYS = [
    *LOADS,
    (cols(A), cols(A, B), "column-added", "column-removed"),
    (cols(A), cols(A, B | {"required": True}), "required-column-added", "column-removed"),
    (cols(A), cols(A, B | {"unique": True, "logicalTypeOptions": {"minimum": 0}}), "column-added", "column-removed"),
    (
        cols(A),
        cols(A, B | {"quality": [{"metric": "nullValues", "mustBe": 0}]}),
        "column-added rule-added",
        "column-removed",
    ),
    (cols(A), {"tables": {"t": cols(A), "u": cols(B | KEY)}}, "table-added", "table-removed"),
    (nested(A), nested(A, B), "column-added", "column-removed"),
    (
        nested(A, physicalType="array<struct<a:text>>"),
        nested(A, B, physicalType="array<struct<a:text,b:int>>"),
        "column-added",
        "column-removed type-changed",
    ),
    (nested(A), nested(A | {"required": True}), "required-added", "required-removed"),
    (col("array"), col("array", items={"logicalType": "string"}), "type-narrowed", "type-widened"),
    (
        col("object", properties=[B]),
        col("object", None, {"required": ["b"]}, properties=[B]),
        "required-added",
        "required-removed",
    ),
    (col(None), col("date"), "type-narrowed", "type-widened"),
    (col(), col(physical="varchar(8)"), "type-narrowed", "type-widened"),
    (col(), col(physical="uuid"), "type-narrowed", "type-widened"),
    (col("integer", "int"), col("integer", "bigint"), "type-widened", "type-narrowed"),
    (col("integer", "uint32"), col("integer", "bigint"), "type-widened", "type-narrowed"),
    (col("integer"), col("number"), "type-widened", "type-narrowed"),
    (col("integer", "bigint"), col("number", "double"), "type-widened", "type-narrowed"),
    (col("integer", "int"), col("number", "decimal(12,2)"), "type-widened", "type-narrowed"),
    (col("number", "real"), col("number", "double"), "type-widened", "type-narrowed"),
    (col("number", "decimal(5,2)"), col("number", "decimal(9,3)"), "type-widened", "type-narrowed"),
    (col(), enum("s"), "enum-added", "enum-removed"),
    (enum("s"), enum("s", "m"), "enum-loosened", "enum-tightened"),
    (col(), opt("string", pattern="^a"), "constraint-added", "constraint-removed"),
    (col(), opt("string", format="email"), "constraint-added", "constraint-removed"),
    (opt("string", maxLength=3), opt("string", maxLength=2), "constraint-tightened", "constraint-loosened"),
    (opt("number", minimum=0), opt("number", exclusiveMinimum=0), "constraint-tightened", "constraint-loosened"),
    (opt("integer", multipleOf=2), opt("integer", multipleOf=6), "constraint-tightened", "constraint-loosened"),
    (
        opt("date", minimum="2020-01-01"),
        opt("date", minimum="2021-01-01"),
        "constraint-tightened",
        "constraint-loosened",
    ),
    (cols(A), cols(A, **custom(extraColumns="allow")), "constraint-removed", "constraint-added"),
    (cols(A), cols(A, **custom(extraColumns="fail")), "severity-raised", "severity-lowered"),
    (col(), col(unique=True), "key-added", "key-removed"),
    (col(), col(**KEY), "key-added required-added", "key-removed required-removed"),
    (cols(A | KEY, B | {"required": True}), cols(A | KEY, B | KEY), "key-loosened", "key-tightened"),
    (col(), col(relationships=[{"to": "u.a"}]), "key-added", "key-removed"),
    (col(), rule(**ROWS), "rule-added", "rule-removed"),
    (col(), rule(type="text", description="Never backdated"), "rule-added", "rule-removed"),
    (
        rule(metric="rowCount", mustBeBetween=[1, 9]),
        rule(metric="rowCount", mustBeGreaterThan=1),
        "rule-loosened",
        "rule-tightened",
    ),
    (
        rule(metric="nullValues", mustBe=0),
        rule(metric="nullValues", mustBeLessThan=1, unit="percent"),
        "rule-loosened",
        "rule-tightened",
    ),
    (valid("s"), valid("s", "m"), "rule-loosened", "rule-tightened"),
    (sql("SELECT 1", mustBe=1), sql("SELECT 1", mustNotBe=0), "rule-loosened", "rule-tightened"),
    (
        gx("expect_column_mean_to_be_between", min_value=1),
        gx("expect_column_mean_to_be_between", min_value=0),
        "rule-loosened",
        "rule-tightened",
    ),
    (
        gx("expect_column_values_to_be_unique"),
        gx("expect_column_values_to_be_unique", mostly=0.5),
        "rule-loosened",
        "rule-tightened",
    ),
    (
        gx("expect_column_values_to_not_be_in_set", value_set=[1, 2]),
        gx("expect_column_values_to_not_be_in_set", value_set=[1]),
        "rule-loosened",
        "rule-tightened",
    ),
    (drift(tolerance=10), drift(tolerance=50), "rule-loosened", "rule-tightened"),
    (
        rule(metric="nullValues", mustBe=0),
        rule(metric="nullValues", mustBe=0, severity="warning"),
        "severity-lowered",
        "severity-raised",
    ),
    (rule(**ROWS), rule(**ROWS, **custom(blocking=False)), "severity-lowered", "severity-raised"),
    (rule(**ROWS), rule(**ROWS, schedule="0 0 1 1 *", **custom(blocking=True)), "schedule-added", "schedule-removed"),
    (top(), sla("latency", "1h", element="t.at"), "sla-added", "sla-removed"),
    (sla("latency", "1h", element="t.at"), sla("ly", "2h", element="t.at"), "sla-loosened", "sla-tightened"),
    (
        sla("latency", "1h", element="t.at"),
        sla("latency", "1h", element="t.at", **custom(blocking=True)),
        "severity-raised",
        "severity-lowered",
    ),
    (sla("latency", "1h"), sla("latency", "1h", element="t.at"), "sla-tightened", "sla-loosened"),
    (sla("retention", "1y"), sla("retention", "1y", element="t.at"), "sla-tightened", "sla-loosened"),
    (sla("timeOfAvailability", "09:00+02:00"), sla("timeOfAvailability", "08:00Z"), "sla-loosened", "sla-tightened"),
    (sla("retention", "3y"), sla("retention", "1y"), "sla-loosened", "sla-tightened"),
    (sla("availability", "99.9%"), sla("availability", 99, unit="percent"), "sla-loosened", "sla-tightened"),
    (sla("timeOfAvailability", "08:00"), sla("timeOfAvailability", "09:00"), "sla-loosened", "sla-tightened"),
    (col(), col(description="Net"), "meaning-added", "meaning-removed"),
    (col(), col(**custom(unit="EUR")), "meaning-added", "meaning-removed"),
    (col(), col(classification="restricted"), "classification-added", "classification-changed"),
    (col(), col(deprecated=True), "deprecated", "status-advanced"),
    (cols(A), cols(A, **custom(assetKey="shop/t")), "wording-changed", "asset-changed"),
    (top(), top(servers=[SERVER]), "server-added", "server-removed"),
    (top(), top(roles=[{"role": "reader"}]), "role-added", "role-removed"),
    (top(), top(**custom(compatibility="full")), "mode-tightened", "mode-loosened"),
    (top(), top(**custom(compatibility="forward_transitive")), "mode-tightened", "mode-loosened"),
    (top(status="draft"), top(), "status-advanced", "status-changed"),
    (top(), ending("2031-01-01"), "deprecated window-set", "status-advanced window-extended"),
    (top(), top(status="deprecated"), "window-missing", "status-advanced"),
    (top(), top(status="retired"), "retired", "status-advanced"),
    (ending("2031-01-01"), ending("2030-01-01"), "window-shortened", "window-extended"),
    (col(**custom(protobufReserved=[1])), col(**custom(protobufReserved=[1, 2])), "wording-changed", "unclassified"),
]
EITHER_WAY = [
    (col(), col(physicalName="z"), "column-renamed"),
    (col(), col(name="z", physicalName="a"), "column-renamed"),
    (col(id="x"), col(id="x", name="z"), "column-renamed"),
    (cols(A), cols(A, physicalName="z"), "table-renamed"),
    (col(), col("boolean"), "type-changed"),
    (col("date"), col("timestamp"), "type-changed"),
    (col("number", "decimal(9,3)"), col("number", "decimal(9,1)"), "type-changed"),
    (col("integer", "int"), col("integer", "uint32"), "type-changed"),
    (col(physical="text"), col(physical="uuid"), "type-changed"),
    (col("timestamp", "timestamp"), col("timestamp", "timestamptz"), "type-changed"),
    (col("timestamp"), opt("timestamp", defaultTimezone="Asia/Tokyo"), "type-changed"),
    (opt("date", format="dd/MM/yyyy"), opt("date", format="MM/dd/yyyy"), "type-changed"),
    (enum("s", "m"), enum("s", "l"), "enum-changed"),
    (opt("string", pattern="^a"), opt("string", pattern="^b"), "constraint-changed"),
    (opt("number", minimum=0, maximum=5), opt("number", minimum=1, maximum=6), "constraint-changed"),
    (col(relationships=[{"to": "u.a"}]), col(relationships=[{"to": "v.a"}]), "key-changed"),
    (cols(A | KEY, B | {"required": True}), cols(A | {"required": True}, B | KEY), "key-changed"),
    (
        rule(metric="nullValues", mustBeLessThan=5),
        rule(metric="nullValues", mustBeLessThan=5, unit="percent"),
        "rule-changed",
    ),
    (valid("s", mustBeGreaterThan=1), valid("s", "m", mustBeLessThan=1), "rule-changed"),
    (valid("s", mustBe=1), valid("s", "m", mustBe=1), "rule-changed"),
    (sql("SELECT count(*) FROM t WHERE a = 'x'"), sql("SELECT count(*) FROM t WHERE a = 'X'"), "rule-changed"),
    (
        rule(id="s", type="custom", engine="soda", implementation="x"),
        rule(id="s", type="custom", engine="soda", implementation="y"),
        "rule-changed",
    ),
    (drift(), drift(acceptedFrom="2030-01-01"), "baseline-changed"),
    (rule(**ROWS, schedule="0 1 * * *"), rule(**ROWS, schedule="0 1 1 * *"), "schedule-changed"),
    (sla("retention", "3y", element="t.at"), sla("retention", "1y", element="t.at"), "sla-changed"),
    (sla("cost", 1), sla("cost", 2), "sla-changed"),
    (valid("s"), enum("s"), "promise-restated promise-restated"),
    (rule(metric="duplicateValues", mustBe=0), col(unique=True), "promise-restated promise-restated"),
    (
        rule(metric="invalidValues", arguments={"pattern": "^a"}, mustBe=0),
        opt("string", pattern="^a"),
        "promise-restated promise-restated",
    ),
    (sla("timeOfAvailability", "08:00 Europe/Paris"), sla("timeOfAvailability", "09:00Z"), "sla-changed"),
    (sla("timeOfAvailability", "09:00+01:00"), sla("timeOfAvailability", "08:00Z"), ""),
    (top(), top(apiVersion="v3.0.2"), ""),
    (rule(**ROWS), rule(**ROWS | {"id": "other"}), "promise-restated"),
    (col(unique=True, required=True), col(**KEY), "promise-restated"),
    (col(unique=True, **KEY), col(**KEY), "promise-restated"),
    (col(transformLogic="x + 1"), col(transformLogic="x - 1"), "meaning-changed"),
    (rule(type="text", description="Always net"), rule(type="text", description="Mostly net"), "meaning-changed"),
    (col(**custom(unit="EUR")), col(**custom(unit="cents")), "unit-changed"),
    (col(description="Net value"), col(description="net  Value."), "wording-changed"),
    (rule(**ROWS), rule(**ROWS, description="Never empty"), "wording-changed"),
    (col(), col(tags=["x"]), "wording-changed"),
    (top(), top(**custom(sources=[{"name": "shop"}])), "wording-changed"),
    (top(team={"name": "x"}), top(team={"name": "y"}), "owner-changed"),
    (top(), top(id="other"), "id-changed"),
    (top(), top(**custom(compatibility="backward")), "mode-loosened"),
    (top(servers=[SERVER]), top(servers=[SERVER | {"schema": "z"}]), "server-changed"),
    (col(), col(**custom(includesTax=False)), "unclassified"),
    (col(), col(partitioned=True), "unclassified"),
    (col(), opt("string", format="password"), "unclassified"),
    (cols(A), cols(A, **custom(nullMarkers=["-"])), "unclassified"),
    (top(), top(price={"priceAmount": 1}), "unclassified"),
    (enum("s", "m"), enum("m", "s"), ""),
    (col(), col(required=False, partitioned=False, tags=[]), ""),
    (col(tags=["x", "y"]), col(tags=["y", "x"]), ""),
    (col(description="Net\nvalue\n"), col(description="Net value"), ""),
    (col(), col(physical="text"), ""),
    (cols(A), cols(A, physicalName="t"), ""),
    (opt("integer", minimum=1), opt("integer", exclusiveMinimum=0), ""),
    (rule(metric="rowCount", mustBeGreaterThan=0), rule(metric="rowCount", mustBeGreaterOrEqualTo=1), ""),
    (sql("SELECT count(*) FROM {object}"), sql("select COUNT(*)\n  from {table} -- all"), ""),
    (sla("latency", 1, unit="h", element="t.at"), sla("freshness", "PT60M", element="at"), ""),
]
ONE_WAY = [
    (top(), top(version="1.1.0", **custom(changelog=[{"version": "1.1.0", "restated": ["t.a"]}])), "values-restated"),
    (cols(A), excused(cols(A, physicalType="table"), "t.physicalType"), "change-acknowledged"),
    (cols(A, physicalType="view"), excused(cols(A, physicalType="table"), "t.physicalType"), "unclassified"),
    (col(description="Net"), excused(col(description="Without tax"), "t.a"), "change-acknowledged"),
    (col(description="Net"), excused(col(description="Gross"), "t.b"), "meaning-changed"),
    (col(description="Net"), excused(col(), "t.a"), "meaning-removed"),
    (col(**custom(unit="EUR")), excused(col(**custom(unit="euros")), "t.a"), "change-acknowledged"),
    (valid("s", "m"), enum("s"), "enum-added promise-restated"),
    (valid("s"), enum("s", "m"), "promise-restated rule-removed"),
    (valid("s", mustBeLessThan=2), enum("s"), "enum-added rule-removed"),
    (valid("s", mustBe=0, severity="warning"), enum("s"), "enum-added promise-restated"),
    (col(unique=True, quality=[{"metric": "duplicateValues", "mustBe": 0}]), col(unique=True), "rule-removed"),
    (col(), excused(col("integer"), "t.a"), "type-changed"),
    (col(), excused(col(**custom(steward="x")), "t.a"), "unclassified"),
    (col(), excused(col(**custom(steward="x")), "t.a.customProperties.steward"), "change-acknowledged"),
    (col(), excused(col(**custom(avroType="x")), "t.a.customProperties.avroType"), "unclassified"),
    (
        excused(col(description="Net"), "t.a"),
        excused(col(description="Gross"), "t.a", version="1.0.2"),
        "meaning-changed",
    ),
    (excused(col(description="Net"), "t.a"), excused(col(description="Gross"), "t.a"), "meaning-changed"),
    (col(description="Net"), excused(col(description="Gross"), "t.a", entry="1.5.0"), "meaning-changed"),
    (
        top(servers=[SERVER]),
        excused(top(servers=[SERVER | {"host": "two"}]), "servers.prod.host"),
        "change-acknowledged",
    ),
    (top(servers=[SERVER]), excused(top(servers=[SERVER | {"schema": "z"}]), "servers.prod.schema"), "server-changed"),
    (limit(), excused(limit(1), "t.divertUpTo", "t.customProperties.divertUpTo"), "divert-added"),
    (cols(A, B), {"tables": {"t_v2": cols(A)}}, "column-removed table-renamed"),
    (
        cols(A, quality=[{"metric": "duplicateValues", "mustBe": 0}]),
        cols(A, B, quality=[{"metric": "duplicateValues", "mustBe": 0}]),
        "column-added",
    ),
    (
        col(quality=[ROWS, ROWS | {"id": "soft", "severity": "warning"}]),
        rule(**ROWS | {"id": "soft", "severity": "warning"}),
        "rule-removed",
    ),
]
CASES = [
    *(case for old, new, there, back in BOTH_WAYS for case in ((old, new, there), (new, old, back))),
    *(case for one, other, rules in EITHER_WAY for case in ((one, other, rules), (other, one, rules))),
    *ONE_WAY,
]


@pytest.mark.parametrize(("old", "new", "rules"), CASES, ids=[rules or "no-change" for *_, rules in CASES])
def test_changes(old, new, rules):
    assert sorted(change.rule for change in diff(contract(**old), contract(**new)).changes) == rules.split()


def test_every_rule_has_a_case():
    assert {rule for *_, rules in CASES for rule in rules.split()} == set(RULES)


@pytest.mark.parametrize("transitive", ["", "_transitive"])
@pytest.mark.parametrize(
    ("mode", "bumps"),
    [
        ("forward", "major minor minor major patch"),
        ("backward", "minor major minor major patch"),
        ("full", "major major minor major patch"),
        ("none", "minor minor minor minor patch"),
    ],
)
def test_modes(mode, bumps, transitive):
    def version(*columns):
        return contract(properties=list(columns), top=custom(compatibility=mode + transitive * (mode != "none")))

    firm = A | {"required": True}
    edits = [[A, B], [firm, B | {"unique": True}], [firm, B, AT], [firm], [firm, B | {"tags": ["x"]}]]
    assert [diff(version(firm, B), version(*columns)).bump for columns in edits] == bumps.split()


def test_a_clause_of_a_type_that_no_rule_knows_is_still_compared():
    class Novel(Clause):
        kind, scope, promise = "custom", "table", "something holds"
        limit: int

    def having(limit):
        plain = contract(**col())
        return replace(plain, clauses=(*plain.clauses, Novel(name="novel", object="t", limit=limit)))

    assert diff(having(1), having(1)).bump == "none"
    [change] = diff(having(1), having(2)).changes
    assert (change.level, change.old, change.new) == ("breaking", "1", "2")


NOTES = {"id": "i", "description": "d", **custom(own="v")}
LINKED = {"tags": ["x"], "authoritativeDefinitions": [{"url": "https://example.com", "type": "videoTutorial"}]}
FULL = contract_text(
    **cols(
        A
        | KEY
        | NOTES
        | LINKED
        | {"physicalName": "p", "physicalType": "varchar(9)", "businessName": "b", "classification": "c"},
        {
            "name": "e",
            "logicalType": "string",
            "enum": [{"value": "v", "label": "l", **NOTES}],
            "encryptedName": "e",
            "examples": ["x"],
        },
        B
        | {
            "logicalTypeOptions": {"minimum": 1, "maximum": 9, "multipleOf": 2},
            "transformLogic": "l",
            "required": True,
        },
        AT
        | {
            "partitioned": True,
            "partitionKeyPosition": 1,
            "transformDescription": "d",
            "transformSourceObjects": ["s"],
        },
        {
            "name": "m",
            "logicalType": "map",
            "map": {"key": {"logicalType": "string"}, "value": {"logicalType": "string", "description": "d"}},
        },
        {
            "name": "v",
            "logicalType": "vector",
            "logicalTypeOptions": {"dimensions": 3},
            "relationships": [{"to": "u.a", **custom(own=1)}],
        },
        quality=[
            {**NOTES, **LINKED, "metric": "rowCount", "mustBeBetween": [1, 9], "name": "n", "businessImpact": "b"},
            {"type": "sql", "query": "SELECT 1 AS x", "mustBe": 1, "unit": "u"},
            {"type": "custom", "engine": "soda", "implementation": {"x": 1}, "description": "d"},
        ],
        physicalType="table",
        dataGranularityDescription="g",
        **NOTES,
    ),
    top={
        **dict.fromkeys(("name", "tenant", "domain", "dataProduct"), "x"),
        "description": {"purpose": "p", "usage": "u"},
        "team": {"name": "n", "members": [{"username": "u", "role": "r"}]},
        "support": [{"channel": "c", "tool": "slack"}],
        "roles": [{"role": "r", "access": "read", "firstLevelApprovers": "a"}],
        "price": {"priceAmount": 1, "priceUnit": "row"},
        "servers": [SERVER | NOTES | {"environment": "prod", "roles": [{"role": "r"}]}],
        "slaProperties": [
            {"property": "latency", "value": 1, "unit": "h", "element": "t.at", "valueExt": 2, "driver": "d", **NOTES},
            {"property": "endOfLife", "value": "2031-01-01", "element": "t.a", **NOTES, "id": "j"},
        ],
        **custom(changelog=[{"version": "1.0.0", "why": "w"}], own={"deep": [1]}),
    },
)


@pytest.mark.slow
def test_no_value_of_a_contract_can_change_unseen():
    document = parse_document(FULL, "c.yaml")
    old, data, unseen, tried = read_contract(document), json.loads(FULL), [], 0
    for at in [at for at in document.lines if not isinstance(document.get(at), dict | list) and at != ("version",)]:
        edited = holder = copy.deepcopy(data)
        for step in at[:-1]:
            holder = holder[step]
        value = holder[at[-1]]
        holder[at[-1]] = not value if isinstance(value, bool) else value + ("z" if isinstance(value, str) else 1)
        try:
            new = read_contract(parse_document(json.dumps(edited), "c.yaml"))
        except ContractError:
            continue
        tried += 1
        unseen += [] if diff(old, new).changes else [at]
    assert tried > 90
    assert unseen == []


def test_a_change_has_its_place_and_both_values(cli, tmp_path):
    old = write_contract(tmp_path / "old.yaml", **cols(A, B | {"logicalTypeOptions": {"minimum": 0, "maximum": 5}}))
    new = write_contract(tmp_path / "new.yaml", **cols(A, B | {"logicalTypeOptions": {"minimum": 0, "maximum": 7}}))
    [change] = json.loads(cli("diff", old, new, "--format", "json").out)["changes"]
    assert new.read_text().splitlines()[change["line"] - 1].strip() == '"maximum": 7'
    assert (change["path"], change["old"][-1], change["new"][-1]) == ("t.b.range", "5", "7")


@pytest.mark.parametrize(
    ("now", "days", "bump"), [("2030-01-30", 30, "minor"), ("2030-01-31", 30, "major"), ("2030-01-31", 7, "minor")]
)
def test_a_deprecation_needs_a_full_window(cli, tmp_path, now, days, bump):
    (tmp_path / "policy.yaml").write_text(f"migrationWindowDays: {days}")
    old = write_contract(tmp_path / "old.yaml", **top())
    new = write_contract(tmp_path / "new.yaml", **ending("2030-03-01"))
    assert json.loads(cli("diff", old, new, "--now", now, "--format", "json").out)["bump"] == bump


def test_both_files_faults_are_told_in_one_run(cli, tmp_path):
    (tmp_path / "old.yaml").write_text("a: [")
    result = cli("diff", tmp_path / "old.yaml", tmp_path / "absent.yaml")
    assert (result.code, "old.yaml" in result.err, "absent.yaml" in result.err) == (2, True, True)


@pytest.mark.parametrize(("limit", "more"), [("1h", []), ("2h", ["sla-loosened"])])
def test_a_service_level_moves_with_its_renamed_table(limit, more):
    def major(table, value):
        level = {"property": "latency", "value": value, "element": f"{table}.at"}
        return contract({table: cols(AT)}, {"slaProperties": [level]})

    changes = diff(major("orders_v1", "1h"), major("orders_v2", limit)).changes
    assert [change.rule for change in changes] == ["table-renamed", *more]
