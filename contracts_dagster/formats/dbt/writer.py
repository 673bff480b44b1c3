"""Exports model YAML with an enforced contract."""

import re

from sqlglot import exp

from contracts_dagster.formats.dbt.manifest import Node
from contracts_dagster.formats.serialization import json_value, to_yaml
from contracts_dagster.formats.sql.constraints import column_constraints, unique_keys
from contracts_dagster.formats.sql.writer import column_type, render
from contracts_dagster.model import Column, Table
from contracts_dagster.model import clauses as c
from contracts_dagster.model.trees import identifier
from contracts_dagster.schemas.context import ExportContext, equivalent_clauses


def write(context: ExportContext) -> str:
    return to_yaml({"version": 2, "models": [_model(context, table) for table in context.tables]}, quick=True)


def _escape_jinja(text: str) -> str:
    """dbt renders most of a YAML file as Jinja, which must not run what a contract says."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


def _model(context: ExportContext, table: Table) -> Node:
    columns = {column: _column(context, column) for column in table.columns}
    constraints = []
    for clause in unique_keys(context, table):
        if isinstance(clause, c.PrimaryKey) or len(clause.columns) > 1:
            context.carry(clause)
            type_ = "primary_key" if isinstance(clause, c.PrimaryKey) else "unique"
            constraints.append({"type": type_, "columns": [_quoted(context, column) for column in clause.columns]})
    # An enforced contract lets no other column through, which is more than a warning asks.
    context.carry(*context.clauses(table, c.Columns))
    config = {"materialized": "table", "contract": {"enforced": True}}
    config |= {"meta": {"owner": _escape_jinja(context.contract.owner)}} if context.contract.owner else {}
    model = {"name": table.stored_name.name, "description": _escape_jinja(context.description(table)), "config": config}
    return _without_empty(model | {"constraints": constraints, "columns": list(columns.values())})


def _without_empty(node: Node) -> Node:
    return {key: value for key, value in node.items() if value}


def _quoted(context: ExportContext, column: Column) -> str:
    return _escape_jinja(render(identifier(column.physical_name), context))


def _column(context: ExportContext, column: Column) -> Node:
    type_ = render(column_type(context, column), context)
    required, conditions = column_constraints(context, column)
    constraints = [{"type": "not_null"}] if required else []
    constraints += [{"type": "check", "expression": _escape_jinja(render(each, context))} for each in conditions]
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
            literals = [render(exp.Literal.string(value), context)[1:-1] for value in map(str, values)]
            if not any(re.search(r"\{[{%#]|^\s*(env_var|ref|var|source|doc)\s*\(", value) for value in literals):
                return "accepted_values", {"arguments": {"values": literals}}
        case c.ForeignKey() if len(clause.key) == 1 and clause.parent.table in context.tables:
            parent = clause.parent
            if len(parent.key[0].steps) == 1:
                to = f"ref({parent.table.stored_name.name!r})"
                return "relationships", {"arguments": {"to": to, "field": _quoted(context, parent.key[0])}}
    return None
