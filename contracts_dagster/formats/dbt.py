"""dbt: exports model YAML with an enforced contract, and imports from a manifest."""

import re
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp

from contracts_dagster.formats import sql
from contracts_dagster.formats.importing.draft import Draft, ImportRequest, contract_id
from contracts_dagster.formats.importing.properties import Property, declared_sql, enum_of, unique_together, with_custom
from contracts_dagster.formats.serialization import json_value, to_yaml
from contracts_dagster.model import Column, Table, refusal
from contracts_dagster.model import clauses as c
from contracts_dagster.model.trees import identifier
from contracts_dagster.schemas.context import ExportContext, equivalent_clauses

Node = dict[str, Any]


def write(context: ExportContext) -> str:
    return to_yaml({"version": 2, "models": [_model(context, table) for table in context.tables]}, quick=True)


def _escape_jinja(text: str) -> str:
    """dbt renders most of a YAML file as Jinja, which must not run what a contract says."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


def _model(context: ExportContext, table: Table) -> Node:
    columns = {column: _column(context, column) for column in table.columns}
    constraints = []
    for clause in sql.unique_keys(context, table):
        if isinstance(clause, c.PrimaryKey) or len(clause.columns) > 1:
            context.carry(clause)
            type_ = "primary_key" if isinstance(clause, c.PrimaryKey) else "unique"
            constraints.append({"type": type_, "columns": [_quoted(context, column) for column in clause.columns]})
    # An enforced contract lets no other column through, which is more than a warning asks.
    context.carry(*context.clauses(table, c.Columns))
    config = {"materialized": "table", "contract": {"enforced": True}}
    config |= {"meta": {"owner": _escape_jinja(context.contract.owner)}} if context.contract.owner else {}
    model = {"name": table.physical_name, "description": _escape_jinja(context.description(table)), "config": config}
    return _without_empty(model | {"constraints": constraints, "columns": list(columns.values())})


def _without_empty(node: Node) -> Node:
    return {key: value for key, value in node.items() if value}


def _quoted(context: ExportContext, column: Column) -> str:
    return _escape_jinja(sql.render(identifier(column.physical_name), context))


def _column(context: ExportContext, column: Column) -> Node:
    type_ = sql.render(sql.column_type(context, column), context)
    required, conditions = sql.column_constraints(context, column)
    constraints = [{"type": "not_null"}] if required else []
    constraints += [{"type": "check", "expression": _escape_jinja(sql.render(each, context))} for each in conditions]
    tests = []
    for clause in context.clauses(column, c.Clause):  # type: ignore[type-abstract]
        stated = [_test(context, part) for part in equivalent_clauses(clause)]
        # dbt refuses a test that stands twice, and `required` is a constraint already.
        if None not in stated and not isinstance(clause, c.Required) and not clause.schedule:
            context.carry(clause)
            config = {} if clause.blocking else {"config": {"severity": "warn"}}
            named = [(name, body | config) for name, body in filter(None, stated)]
            tests += [test for name, body in named if (test := {name: body} if body else name) not in tests]
    about = _escape_jinja(context.description(column))
    entry = {"name": _escape_jinja(column.physical_name), "quote": True, "description": about}
    return _without_empty(entry | {"data_type": _escape_jinja(type_), "constraints": constraints, "data_tests": tests})


def _test(context: ExportContext, clause: c.Clause) -> tuple[str, Node] | None:
    match clause:
        case c.Required():
            return "not_null", {}
        case c.Unique():
            return "unique", {}
        case c.Enum() if clause.values:
            values = [json_value(value) for value in clause.values]
            if not any(isinstance(value, str) for value in values):
                return "accepted_values", {"arguments": {"values": values, "quote": False}}
            # dbt pastes each value between quotes as it stands, and calls one that looks like its own functions.
            literals = [sql.render(exp.Literal.string(value), context)[1:-1] for value in map(str, values)]
            if not any(re.search(r"\{[{%#]|^\s*(env_var|ref|var|source|doc)\s*\(", value) for value in literals):
                return "accepted_values", {"arguments": {"values": literals}}
        case c.ForeignKey() if len(clause.key) == 1 and clause.parent.table in context.tables:
            parent = clause.parent
            if len(parent.key[0].steps) == 1:
                to = f"ref({parent.table.physical_name!r})"
                return "relationships", {"arguments": {"to": to, "field": _quoted(context, parent.key[0])}}
    return None


def read(request: ImportRequest) -> Draft:
    """From a manifest, or a project that has one. Types that it lacks come from the `catalog.json` beside it."""
    path = Path(request.source)
    if path.is_dir():
        path = path / "manifest.json" if (path / "manifest.json").exists() else path / "target" / "manifest.json"
    manifest = None if path.suffix in (".yml", ".yaml", ".sql") else ImportRequest(str(path)).json()
    if not isinstance(manifest, dict) or not all(isinstance(manifest.get(key), dict) for key in ("nodes", "metadata")):
        raise refusal(str(path), "This is not a dbt manifest.", "Run `dbt parse`, and give target/manifest.json.")
    catalog = ImportRequest(str(beside)).json() if (beside := path.with_name("catalog.json")).is_file() else {}
    stored = catalog.get("nodes", {}) | catalog.get("sources", {})
    nodes, project = _importable(manifest), manifest["metadata"].get("project_name")
    models = [name for name, node in nodes.items() if node["resource_type"] == "model" and name == node["name"]]
    own = [name for name in models if nodes[name].get("package_name") == project or not project]
    chosen = {name: nodes[name] for name in request.choose(list(nodes), "model", own)}
    first = next(iter(chosen.values()))
    draft = Draft(contract_id(first["name"] if len(chosen) == 1 else project or request.stem))
    if len(chosen) == 1 and re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,2}", version := str(first.get("version"))):
        draft.version = ".".join([*version.split("."), "0", "0"][:3])
    if len(chosen) == 1 and (last_day := first.get("deprecation_date")):
        draft.top["slaProperties"] = [{"property": "endOfLife", "value": last_day}]
    owners = sorted({owner for node in chosen.values() if (owner := _owner(node, manifest)) is not None})
    draft.owner = owners[0] if len(owners) == 1 else None
    if len(owners) > 1:
        draft.notes.append(f"the models have several owners ({', '.join(owners)}): import each with --object")
    for name, node in chosen.items():
        _ModelReader(node, name.replace(".", "_"), manifest, draft).add_object(stored.get(node["unique_id"], {}))
    if not draft.objects:
        fix = "List them in the model's YAML, or run `dbt docs generate` first."
        raise refusal(str(path), f"The manifest has no columns for {', '.join(chosen)}.", fix)
    return draft


def _importable(manifest: Node) -> dict[str, Node]:
    """By the name that --object takes: `orders` for the latest version, `orders.v1`, `source_name.table`."""
    found = {}
    for node in manifest["nodes"].values():
        if node.get("resource_type") in ("model", "seed", "snapshot"):
            if node.get("version") is not None:
                found[f"{node['name']}.v{node['version']}"] = node
            if str(node.get("version")) == str(node.get("latest_version")):
                found[node["name"]] = node
    return found | {f"{node['source_name']}.{node['name']}": node for node in manifest.get("sources", {}).values()}


def _config(node: Node, key: str) -> Any:
    return (node.get("config") or {}).get(key)


def _owner(node: Node, manifest: Node) -> str | None:
    group = node.get("group") or _config(node, "group")
    groups = (entry.get("owner") for entry in manifest.get("groups", {}).values() if entry["name"] == group)
    owner = ((node.get("meta") or {}) | (_config(node, "meta") or {})).get("owner") or next(groups, None)
    owner = owner.get("name") or owner.get("email") if isinstance(owner, dict) else owner
    return str(owner[0] if isinstance(owner, list) else owner) if owner else None


def _unquoted(name: Any) -> str:
    return str(name).strip().strip('"`')


class _ModelReader:
    def __init__(self, node: Node, name: str, manifest: Node, draft: Draft) -> None:
        self.node, self.manifest, self.draft = node, manifest, draft
        self.adapter = manifest["metadata"].get("adapter_type") or "duckdb"
        self.entry: Property = {"name": name, "description": node.get("description"), "tags": node.get("tags")}
        self.columns: dict[str, Property] = {}

    def add_object(self, stored: Node) -> None:
        node = self.node
        for column in sorted(stored.get("columns", {}).values(), key=lambda column: column["index"]):
            self.column(column["name"]).update(declared_sql(column["type"], self.adapter))
        for column in node.get("columns", {}).values():
            entry = self.column(column["name"])
            entry |= {"description": column.get("description"), "tags": column.get("tags")}
            entry |= declared_sql(column["data_type"], self.adapter) if column.get("data_type") else {}
            for constraint in column.get("constraints") or ():
                self.constraint(constraint, [column["name"]])
        for constraint in node.get("constraints") or ():
            self.constraint(constraint, constraint.get("columns") or [])
        for test in self.manifest["nodes"].values():
            if test.get("resource_type") == "test" and self.is_tested_by(test):
                self.test(test)
        if not self.columns:
            self.note("it lists no columns, so it is left out")
            return
        relation = node.get("alias") or node.get("identifier") or node["name"]
        self.entry |= {"physicalName": relation} if relation != self.entry["name"] else {}
        self.entry["properties"] = list(self.columns.values())
        enforced = (_config(node, "contract") or {}).get("enforced")
        self.draft.objects.append(with_custom(self.entry, extraColumns="fail" if enforced else None))

    def is_tested_by(self, test: Node) -> bool:
        # A relationship depends on its parent first, and a test on a source is attached to no node.
        last = test.get("depends_on", {}).get("nodes", [])[-1:]
        return self.node["unique_id"] in ([test["attached_node"]] if test.get("attached_node") else last)

    def column(self, name: str) -> Property:
        return self.columns.setdefault(_unquoted(name).lower(), {"name": _unquoted(name)})

    def note(self, text: str) -> None:
        self.draft.notes.append(f"{self.entry['name']}: {text}")

    def rule(self, holder: Property, rule: Node) -> None:
        if rule not in holder.setdefault("quality", []):
            holder["quality"].append(rule)

    def constraint(self, constraint: Node, names: list[str]) -> None:
        type_, columns = constraint.get("type"), [self.column(name) for name in names]
        to_columns = constraint.get("to_columns") or []
        if type_ == "primary_key":
            for position, column in enumerate(columns, 1):
                column |= {"required": True, "primaryKey": True, "primaryKeyPosition": position}
        elif type_ in ("not_null", "unique") and len(columns) == 1:
            columns[0]["required" if type_ == "not_null" else "unique"] = True
        elif type_ == "unique":
            self.unique_together(names, {})
        elif type_ == "foreign_key" and constraint.get("to") and len(names) == len(to_columns) == 1:
            self.link(columns[0], constraint["to"], to_columns[0])
        elif type_ == "check" and constraint.get("expression"):
            self.sql_rule(constraint["expression"], {})
        else:
            self.note(f"its {type_} constraint on {', '.join(names) or 'the table'} is left out")

    def unique_together(self, names: list[str], severity: Node) -> None:
        self.rule(self.entry, unique_together([self.column(name)["name"] for name in names]) | severity)

    def link(self, column: Property, to: str, field: str) -> None:
        parent = re.findall(r"""(?<!=)["']([^"']+)["']""", to)[-1:] or [to.rpartition(".")[2]]
        if (link := {"to": f"{_unquoted(parent[0])}.{_unquoted(field)}"}) not in column.setdefault("relationships", []):
            column["relationships"].append(link)

    def sql_rule(self, expression: str, severity: Node) -> None:
        try:
            dialect = self.adapter if sqlglot.Dialect.get(self.adapter) else None
            condition = sqlglot.condition(expression, dialect=dialect)
            query = f"SELECT count(*) FROM {{object}} WHERE {exp.not_(exp.paren(condition)).sql('duckdb')}"
        except sqlglot.errors.SqlglotError:
            self.note(f"its condition `{expression}` is not SQL that is known here, and is left out")
            return
        self.rule(self.entry, {"type": "sql", "query": query, "mustBe": 0} | severity)

    def test(self, test: Node) -> None:
        metadata, config = test.get("test_metadata") or {}, test.get("config") or {}
        name, given = metadata.get("name"), metadata.get("kwargs") or {}
        written = _unquoted(test.get("column_name") or given.get("column_name") or "")
        # A test may stand on an expression, which is no column.
        column = self.column(written) if written.lower() in self.columns or re.fullmatch(r"\w+", written) else None
        severity = {"severity": "warning"} if str(config.get("severity")).lower() == "warn" else {}
        filtered = config.get("where") or str(config.get("error_if", "!=0")).replace(" ", "") not in ("!=0", ">0")
        if filtered:
            self.note(f"its test {test['name']} is left out: it has a `where` or an `error_if`")
        elif column and name in ("not_null", "unique") and not severity:
            column["required" if name == "not_null" else "unique"] = True
        elif column and name in ("not_null", "unique"):
            metric = "nullValues" if name == "not_null" else "duplicateValues"
            self.rule(column, {"metric": metric, "mustBe": 0} | severity)
        elif column and name == "accepted_values":
            values = [value.replace("''", "'") if isinstance(value, str) else value for value in given["values"]]
            if severity or "enum" in column:
                rule = {"metric": "invalidValues", "arguments": {"validValues": values}, "mustBe": 0}
                self.rule(column, rule | severity)
            else:
                column["enum"] = enum_of(values)
        elif column and name == "relationships" and not severity:
            self.link(column, given["to"], given["field"])
        elif name == "unique_combination_of_columns":
            self.unique_together(given["combination_of_columns"], severity)
        elif name == "expression_is_true":
            self.sql_rule(f"{written} {given['expression']}", severity)
        elif column and name in ("accepted_range", "expect_column_values_to_be_between") and not severity:
            self.bound(column, given, test["name"])
        else:
            self.note(f"its test {test['name']} is left out: ODCS has nothing like it")

    def bound(self, column: Property, given: Node, name: str) -> None:
        strict = given.get("inclusive") is False or given.get("strictly")
        limits = {"Minimum": given.get("min_value"), "Maximum": given.get("max_value")}
        numeric = column.get("logicalType", "number") in ("integer", "number")
        if not numeric or given.get("row_condition") or any(isinstance(limit, str) for limit in limits.values()):
            self.note(f"its test {name} is left out: its bounds are not plain numbers")
            return
        column.setdefault("logicalType", "number")
        options = {f"exclusive{side}" if strict else side.lower(): n for side, n in limits.items() if n is not None}
        column["logicalTypeOptions"] = column.get("logicalTypeOptions", {}) | options
