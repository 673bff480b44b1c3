"""Exports CREATE TABLE in the dialect of any engine."""

from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from sqlglot import ErrorLevel, exp

from contracts_dagster.formats.sql.constraints import column_constraints, key_constraints
from contracts_dagster.model import Column, Table, refusal, trees
from contracts_dagster.model import clauses as c
from contracts_dagster.model.names import upper_if_bare
from contracts_dagster.model.trees import Expr, identifier, number, table_named, text
from contracts_dagster.model.types import NESTED
from contracts_dagster.schemas.context import ExportContext


def write(context: ExportContext) -> str:
    tables, statements = _parents_first(context), list[Expr]()
    for count, table in enumerate(tables, 1):
        _refuse_clashes(context, table)
        statements += _statements(context, table, created=tables[:count])
    return "".join(f"{render(statement, context, pretty=True)};\n" for statement in statements)


def render(tree: Expr, context: ExportContext, *, pretty: bool = False) -> str:
    dialect = context.dialect
    tree = tree.transform(_in_upper_case) if dialect.ddl.upper_case else tree
    sql = tree.sql(dialect.name, pretty=pretty, max_text_width=400, unsupported_level=ErrorLevel.RAISE)
    if not (variable := dialect.ddl.variable):
        return sql
    # A string can escape the start of a variable, and a name cannot.
    if name := next((found.name for found in tree.find_all(exp.Identifier) if variable[0] in found.name), None):
        cause = f"{dialect.title} would read the name `{name}` as a variable."
        raise refusal(context.contract.document.file, cause, "Give it another `physicalName`.")
    return sql.replace(*variable)


def _in_upper_case(node: Expr) -> Expr:
    return identifier(upper_if_bare(node.name)) if isinstance(node, exp.Identifier) else node


def _parents_first(context: ExportContext) -> list[Table]:
    parents = {
        table: [key.parent.table for key in context.clauses(table, c.ForeignKey) if key.parent.table is not table]
        for table in context.tables
    }
    try:
        return [table for table in TopologicalSorter(parents).static_order() if table in parents]
    except CycleError:
        return list(context.tables)


def _refuse_clashes(context: ExportContext, table: Table) -> None:
    title, ddl = context.dialect.title, context.dialect.ddl
    seen: dict[bytes, Column] = {}
    for column in table.columns:
        name = column.physical_name
        spelling = (name if ddl.case_sensitive else name.lower()).encode()
        if (other := seen.setdefault(spelling[: ddl.longest_name], column)) is not column:
            cause = f"{title} cannot tell `{name}` from `{other.physical_name}`."
            raise refusal(context.contract.document.place(column.at), cause, "Give one another `physicalName`.")
        if odd := next((each for each in column.walk() if set(each.physical_name) & set(ddl.not_in_names)), None):
            cause = f"{title} takes no name such as `{odd.physical_name}`."
            raise refusal(context.contract.document.place(odd.at), cause, "Give it another `physicalName`.")
        if ddl.longest_name and len(spelling) > ddl.longest_name:
            context.note(column, f"{title} cuts its name to {ddl.longest_name} bytes")


def _statements(context: ExportContext, table: Table, created: list[Table]) -> Iterator[Expr]:
    name, ddl = table_named(*table.stored_name), context.dialect.ddl
    parts: list[Expr] = [_definition(context, column) for column in table.columns]
    schema = exp.Schema(this=name, expressions=parts + (key_constraints(context, table, created) if ddl.keys else []))
    about = context.description(table) if ddl.comments else ""
    after: list[Expr] = [exp.EngineProperty(this=exp.Var(this=ddl.table_engine))] if ddl.table_engine else []
    if about and ddl.comments != "statement":
        after += (
            _options(about).expressions if ddl.comments == "options" else [exp.SchemaCommentProperty(this=text(about))]
        )
    yield exp.Create(this=schema, kind="TABLE", properties=exp.Properties(expressions=after) if after else None)
    if ddl.comments != "statement":
        return
    if about:
        yield exp.Comment(this=name, kind="TABLE", expression=text(about))
    for column in table.columns:
        if about := context.description(column):
            subject = exp.Column(this=identifier(column.physical_name), table=name.this, **_qualifiers(name))
            yield exp.Comment(this=subject, kind="COLUMN", expression=text(about))


def _qualifiers(name: exp.Table) -> dict[str, Expr]:
    return {key: name.args[key] for key in ("db", "catalog") if name.args.get(key)}


def _options(description: str) -> exp.Properties:
    return exp.Properties(expressions=[exp.Property(this=exp.var("description"), value=text(description[:16_384]))])


def _definition(context: ExportContext, column: Column) -> exp.ColumnDef:
    type_ = column_type(context, column)
    required, conditions = column_constraints(context, column)
    if required and context.dialect.ddl.table_engine:
        type_.set("nullable", False)
    rules: list[Expr] = [exp.NotNullColumnConstraint()] if required else []
    rules += [exp.CheckColumnConstraint(this=condition) for condition in conditions]
    if context.dialect.ddl.comments == "inline" and (about := context.description(column)):
        rules.append(exp.CommentColumnConstraint(this=text(about)))
    elif context.dialect.ddl.comments == "options" and (about := context.description(column)):
        rules.append(exp.Var(this=f"OPTIONS (description={render(text(about[:1024]), context)})"))
    constraints = [exp.ColumnConstraint(kind=rule) for rule in rules]
    return exp.ColumnDef(this=identifier(column.physical_name), kind=type_, constraints=constraints)


def column_type(context: ExportContext, column: Column) -> exp.DataType:
    types, ddl, length = context.dialect.types, context.dialect.ddl, column.type.length
    unheld = NESTED if not ddl.nested_arrays else ["array"] * ddl.repeated_fields
    if column.storage.word == "array" and context.items(column).storage.family in unheld:
        types = replace(types, spellings={word: name for word, name in types.spellings.items() if word != "array"})
    # A CHECK reaches the fields of structs, but not what arrays and maps hold.
    enforced = ddl.enforces_length or (ddl.checks and all(step.into == "field" for step in column.steps))
    bounded = enforced and length is not None and 0 < length <= ddl.longest_varchar
    stored = context.choose_type(column, types, also=["length"] * bounded + ["dimensions"] * ddl.sized_arrays)
    inner: list[Expr]
    if stored.word == "object":
        fields = column.properties
        inner = [exp.ColumnDef(this=identifier(each.physical_name), kind=column_type(context, each)) for each in fields]
    elif stored.word == "array":
        inner = [column_type(context, context.items(column))]
    elif stored.word == "map":
        inner = [column_type(context, part) for part in (column.map_key, column.map_value) if part]
    else:
        # Verbatim: sqlglot would write some types under the name of another.
        return trees.spelled_type(
            f"{ddl.varchar}({length})" if bounded and stored.word == "string" else types.spell(stored)
        )
    size = [number(column.type.dimensions)] if column.type.dimensions and ddl.sized_arrays else None
    outer = exp.DataType.Type("STRUCT" if stored.word == "object" else stored.word.upper())
    return exp.DataType(this=outer, expressions=inner, nested=True, values=size)
