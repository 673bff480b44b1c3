"""A dbt model or source as an object of a draft, with its constraints, tests and freshness."""

import inspect
import re
from typing import Any

from contracts_dagster.formats.dbt.generic_tests import Failures, GenericTests, Parent
from contracts_dagster.formats.dbt.manifest import Manifest, Node, setting
from contracts_dagster.formats.importing.conditions import Untranslatable, add_condition, in_duckdb
from contracts_dagster.formats.importing.constraints import NO_ROWS, WARNING, DraftObject, orphans_query, quoted
from contracts_dagster.formats.importing.draft import Draft
from contracts_dagster.formats.importing.properties import Property, declared_sql, mark_primary_key, with_custom
from contracts_dagster.model.names import QualifiedName, split_qualified, unquoted
from contracts_dagster.model.trees import identifier

_PACKAGES = ("dbt", "dbt_utils", "dbt_expectations")
_JINJA = re.compile(r"\{[{%]|\b(?:env_)?var\(\\?['\"]")
_NAME = re.compile(r'[^\W\d]\w*|"(?:[^"]|"")+"')
_PASSING_OPERATORS = {
    "!=": "mustBe",
    "<>": "mustBe",
    "=": "mustNotBe",
    ">": "mustBeLessOrEqualTo",
    ">=": "mustBeLessThan",
    "<": "mustBeGreaterOrEqualTo",
    "<=": "mustBeGreaterThan",
}
"""The opposite of each comparison of an `error_if`."""
_OWN_COUNTS = ("equal_rowcount", "fewer_rows_than")
"""Their macros set `fail_calc`, to what their queries here give."""
_TYPE_KEYS = ("logicalType", "physicalType", "logicalTypeOptions", "enum")
_NESTING = ("bigquery", "databricks", "duckdb", "spark")
"""The adapters for which a column `address.zip` is a field of `address`."""


class TableReader:
    def __init__(
        self, manifest: Manifest, node: Node, draft: Draft, beside: set[str], imported: set[str], *, with_schema: bool
    ) -> None:
        """`beside` are the unique ids of the draft's own tables, and `imported` those of all that get a contract."""
        self.manifest, self.node, self.beside, self.imported = manifest, node, beside, imported
        name = manifest.object_names[node["unique_id"]]
        stored = manifest.in_any_target(node) if with_schema else manifest.stored_name(node).name
        entry: Property = {"name": name, "description": node.get("description"), "tags": node.get("tags")}
        entry["properties"] = []
        entry |= {"physicalName": stored} if stored != name else {}
        enforced = (setting(node, "contract") or {}).get("enforced")
        self.table = DraftObject(with_custom(entry, extraColumns="fail" if enforced else None), draft)

    def add(self) -> None:
        node, adapter = self.node, self.manifest.dialect or self.manifest.adapter
        self.table.draft.objects.append(self.table.entry)
        for stored in self.manifest.stored_columns(node):
            self.column(stored["name"]).update(declared_sql(stored["type"], adapter))
        constraints = [(each, each.get("columns") or []) for each in node.get("constraints") or ()]
        for column in sorted((node.get("columns") or {}).values(), key=lambda column: column["name"].count(".")):
            entry = self.column(column["name"], whole=bool(column.get("quote")))
            entry |= {"description": column.get("description"), "tags": setting(column, "tags")}
            if column.get("data_type"):
                declared = declared_sql(column["data_type"], adapter)
                same = declared.get("logicalType") == entry.get("logicalType")
                for key in (*_TYPE_KEYS, *(() if same else ("properties", "items", "map"))):
                    entry.pop(key, None)
                entry |= declared
            constraints += [(each, [column["name"]]) for each in column.get("constraints") or ()]
        # Whether a key may have NULLs decides how it is written, so those that forbid them go first.
        for constraint, names in sorted(
            constraints, key=lambda it: it[0].get("type") not in ("not_null", "primary_key")
        ):
            self.constraint(constraint, names)
        tests = self.manifest.tests_of(node)
        for test in sorted(tests, key=lambda test: (test.get("test_metadata") or {}).get("name") != "not_null"):
            self.test(test)
        self.freshness()
        if "external_location" in (node.get("source_meta") or {}) | (setting(node, "meta") or {}):
            self.table.note("dbt reads it from files. Give the contract a server for them, or check it with --data")

    def column(self, written: str, *, whole: bool = False) -> Property:
        """It is added if it is new."""
        name = unquoted(written.strip())
        if found := self.table.column(name):
            return found
        nested = name == written and not whole and self.manifest.adapter in _NESTING
        entry = self.table.entry
        for part in name.split(".") if nested and re.fullmatch(r"\w+(\.\w+)+", name) else [name]:
            if entry is not self.table.entry:
                entry = entry.setdefault("items", {}) if entry.get("logicalType") == "array" else entry
                entry["logicalType"] = "object"
            if not (found := DraftObject(entry, self.table.draft).column(part)):
                entry.setdefault("properties", []).append(found := {"name": part})
            entry = found
        return entry

    def sql(self, written: Any) -> str:
        return in_duckdb(str(written), self.manifest.dialect)

    def parent(self, reference: str) -> Parent:
        if (node := self.manifest.find(reference)) is None:
            if "(" in reference:
                raise Untranslatable(f"`{reference}` is not in the manifest")
            name = split_qualified(reference.strip()) or QualifiedName(reference.strip())
            return Parent(name.name, quoted(*reversed(name)))
        if setting(node, "materialized") == "ephemeral":
            raise Untranslatable(f"it reads {node['name']}, which is ephemeral and has no table")
        own, stored = self.manifest.stored_name(self.node), self.manifest.stored_name(node)
        called = self.manifest.object_names[node["unique_id"]]
        if node["unique_id"] in self.beside:
            return Parent(called, quoted(called))
        schema = node.get("schema")
        in_full = self.manifest.in_any_target(node, lambda it: quoted(it.catalog, it.schema or schema, it.name))
        sql = quoted(stored.name) if stored[1:] == own[1:] else in_full
        # A reference finds an object of another contract, or else a table of that name beside the child.
        described = node["unique_id"] in self.imported
        return Parent(called if described or (called, *own[1:]) == stored else "", sql)

    def constraint(self, constraint: Node, names: list[str]) -> None:
        type_, key = constraint.get("type"), [self.column(name) for name in names]
        label = constraint.get("name") or "_".join([*names, str(type_)])
        try:
            if type_ == "not_null" and key:
                for column in key:
                    column["required"] = True
            elif type_ == "primary_key" and key:
                for column in key:
                    column["required"] = True
                if any(column.get("primaryKey") for column in self.table.entry["properties"]):
                    self.table.add_unique(label, key, {})
                else:
                    mark_primary_key(key)
            elif type_ == "unique" and key:
                self.table.add_unique(label, key, {})
            elif type_ == "foreign_key" and key:
                self.foreign_key(label, constraint, key)
            elif type_ == "check" and constraint.get("expression"):
                add_condition(self.table, label, self.sql(constraint["expression"]), {})
            else:
                raise Untranslatable("ODCS has nothing like it")
        except Untranslatable as error:
            written = {name: value for name, value in constraint.items() if value and not name.startswith("warn_")}
            what = f"its {type_} constraint on {', '.join(names) or 'the table'}"
            self.table.leave_unenforced(what, str(error), "dbt", written | {"columns": names})

    def foreign_key(self, label: str, constraint: Node, key: list[Property]) -> None:
        to, listed = constraint.get("to"), constraint.get("to_columns") or []
        if not to and (older := re.fullmatch(r"(?s)(.+)\(([^()]+)\)\s*", constraint.get("expression") or "")):
            to, listed = older[1], older[2].split(",")
        if not to or len(listed) != len(key):
            raise Untranslatable("it does not name its parent's columns")
        parent, theirs = self.parent(to), [unquoted(name.strip()) for name in listed]
        if not self.link(key, parent, theirs):
            own = [quoted(column["name"]) for column in key]
            self.table.add_sql(label, orphans_query(own, parent.sql, list(map(quoted, theirs))), NO_ROWS)

    def link(self, key: list[Property], parent: Parent, names: list[str]) -> bool:
        """False where a reference would not find the parent's columns."""
        described = (id_ for id_ in self.imported if self.manifest.object_names[id_] == parent.name)
        if id_ := next(described, None):
            node = next(node for node in self.manifest.tables.values() if node["unique_id"] == id_)
            listed = [*(node.get("columns") or {}).values(), *self.manifest.stored_columns(node)]
            known = {(name := unquoted(each["name"])).lower(): name for each in listed}
            if all(name.lower() in known for name in names):
                names = [known[name.lower()] for name in names]
            elif self.manifest.stored_name(node) != (parent.name, *self.manifest.stored_name(self.node)[1:]):
                return False
        return self.table.add_link(key, parent.name, names)

    def test(self, test: Node) -> None:
        config, generic = test.get("config") or {}, test.get("test_metadata")
        what = f"its test {test['name']}"
        if config.get("enabled") is False:
            self.table.note(f"{what} is left out: it is disabled")
            return
        given = dict((generic or {}).get("kwargs") or {})
        given = {key: value for key, value in (given | (given.pop("arguments", None) or {})).items() if key != "model"}
        try:
            if not generic:
                raise Untranslatable("it is a singular test. Write its query as a SQL rule")
            self.generic_test(test, given)
        except Untranslatable as error:
            name = ".".join(filter(None, (generic.get("namespace"), generic["name"]))) if generic else test["name"]
            self.table.leave_unenforced(
                what, str(error), "dbt", {"test": name} | ({"arguments": given} if given else {})
            )

    def generic_test(self, test: Node, given: Node) -> None:
        config, name = test.get("config") or {}, test["test_metadata"]["name"]
        failures = self.failures(test, {key.lower(): value for key, value in given.items() if value is not None})
        if failures is None:
            return
        if "".join(str(config.get("fail_calc", "count(*)")).lower().split()) != "count(*)" and name not in _OWN_COUNTS:
            raise Untranslatable("it has a `fail_calc` of its own")
        error_if, warn_if = (self.threshold(config.get(key) or "!= 0") for key in ("error_if", "warn_if"))
        only_warns = str(config.get("severity")).lower() == "warn"
        levels: list[tuple[Property | str, Property]] = [] if only_warns else [(error_if, {})]
        levels += [] if levels and warn_if == error_if else [(warn_if, WARNING)]
        limit, filtered = config.get("limit"), any(_filters(test, given))
        for threshold, severity in levels:
            label = test["name"] + "_warning" * (len(levels) > 1 and bool(severity))
            exact = limit is None or (threshold == NO_ROWS and int(limit) > 0)
            if threshold == NO_ROWS and exact and not filtered and self.add_as_keys(label, failures, severity):
                continue
            query = failures.query if exact else f"SELECT least(({failures.query}), {int(limit or 0)})"
            if isinstance(threshold, str):
                query, threshold = (
                    f"SELECT count(*) FROM (SELECT ({query}) AS failures) AS test WHERE {threshold}",
                    NO_ROWS,
                )
            self.table.add_sql(label, query, threshold | severity)
        macros = (test.get("depends_on") or {}).get("macros") or ()
        if self.manifest.project not in _PACKAGES and f"macro.{self.manifest.project}.test_{name}" in macros:
            self.table.note(f"the project has its own test `{name}`, which was taken to mean what the usual one does")

    def failures(self, test: Node, given: Node) -> Failures | None:
        """None for a test that the contract keeps by having the column."""
        name, package = test["test_metadata"]["name"], test["test_metadata"].get("namespace")
        written = str(given.pop("column_name", None) or test.get("column_name") or "")
        filters = [part for part in _filters(test, given) if part]
        if _JINJA.search(repr([written, filters, [v for k, v in given.items() if k not in ("to", "compare_model")]])):
            raise Untranslatable("its arguments hold Jinja, which the manifest does not render")
        # The parser would take some names, such as `order`, for keywords.
        listed = self.table.column(written)
        column = quoted(listed["name"]) if listed else self.sql(written) if written else ""
        self.columns_named([column])
        if name == "expression_is_true" and package != "dbt_expectations":
            subject = identifier(listed["name"]).sql(self.manifest.dialect) if listed else written
            given["expression"] = f"{subject} {given.get('expression', '')}"
        if name == "expect_column_to_exist" and _NAME.fullmatch(column) and not given.keys() - {"transform"}:
            return None
        where = " AND ".join(f"({self.sql(part)})" if len(filters) > 1 else self.sql(part) for part in filters)
        is_plain = not column or re.fullmatch(rf"(?:(?:{_NAME.pattern})\.?)+", column)
        tests = GenericTests(self.manifest.dialect, column if is_plain else f"({column})", where, self.parent)
        known = package in (None, self.manifest.project, *_PACKAGES)
        if not known or (method := tests.find(name.lower(), package)) is None:
            raise Untranslatable("what it counts is not known here")
        arguments = {key: value for key, value in given.items() if key not in ("row_condition", "condition")}
        try:
            inspect.signature(method).bind(**arguments)
        except TypeError as error:
            raise Untranslatable(f"its arguments are not those that are known here: {error}") from None
        return method(**arguments)

    def threshold(self, written: str) -> Property | str:
        """The keys for what passes an `error_if`, or else a condition on `failures` for what does not."""
        if not (found := re.fullmatch(r"\s*(!=|<>|[<>]=?|=)\s*([0-9]{1,18})\s*", str(written))):
            return self.sql(f"failures {written}")
        return (
            NO_ROWS
            if (found[1], int(found[2])) in ((">", 0), (">=", 1))
            else {_PASSING_OPERATORS[found[1]]: int(found[2])}
        )

    def columns_named(self, names: Any) -> list[Property]:
        """Empty if any is an expression."""
        plain = names and all(map(_NAME.fullmatch, names))
        return [self.column(name, whole=True) for name in names] if plain else []

    def add_as_keys(self, label: str, failures: Failures, severity: Property) -> bool:
        if failures.holds:
            add_condition(self.table, label, failures.holds, severity)
            return True
        if key := self.columns_named(failures.unique):
            self.table.add_unique(label, key, severity, equal_nulls=failures.equal_nulls)
            return True
        if not failures.link or severity or not _NAME.fullmatch(failures.link[2]):
            return False
        key = self.columns_named(failures.link[:1])
        return bool(key) and self.link(key, failures.link[1], [unquoted(failures.link[2])])

    def freshness(self) -> None:
        promised = (self.node.get("freshness") or {}) if self.node["resource_type"] == "source" else {}
        for key, severity in (("error_after", {}), ("warn_after", WARNING)):
            count, period = ((promised.get(key) or {}).get(part) for part in ("count", "period"))
            if count is None or not period:
                continue
            try:
                if not (field := setting(self.node, "loaded_at_field")):
                    raise Untranslatable("it has no `loaded_at_field`")
                columns = self.columns_named([self.sql(field)])
                is_time = columns and columns[0].get("logicalType") in ("date", "timestamp", None)
                if is_time and count and not severity and not promised.get("filter"):
                    element = f"{self.table.entry['name']}.{columns[0]['name']}"
                    level = {"property": "latency", "value": count, "unit": period, "element": element}
                    self.table.draft.top.setdefault("slaProperties", []).append(level)
                    continue
                where = self.sql(promised["filter"]) if promised.get("filter") else ""
                query = GenericTests(self.manifest.dialect, "", where, self.parent).recency(field, period, count).query
                keys = NO_ROWS | severity if severity else with_custom(NO_ROWS, blocking=False)
                self.table.add_sql(f"freshness_{key}", query, keys)
            except Untranslatable as error:
                written = {"freshness": {key: promised[key]}}
                self.table.leave_unenforced(f"its freshness ({key})", str(error), "dbt", written)


def _filters(test: Node, given: Node) -> list[Any]:
    return [(test.get("config") or {}).get("where"), given.get("row_condition"), given.get("condition")]
