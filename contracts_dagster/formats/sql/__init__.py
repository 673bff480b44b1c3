"""CREATE TABLE in the dialect of any engine."""

from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from sqlglot import ErrorLevel, exp

from contracts_dagster.formats.exporting.context import ExportContext
from contracts_dagster.formats.sql.constraints import column_constraints, note_nan_keys, unique_keys
from contracts_dagster.model import clauses as c
from contracts_dagster.model import trees
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.trees import Expr, identifier, spelled_type, table_named, text
from contracts_dagster.model.types.vocabulary import NESTED


def write(context: ExportContext) -> str:
    statements: list[Expr] = []
    created: list[Table] = []
    for table in _parents_first(context):
        _refuse_clashes(context, table)
        created.append(table)
        statements += _statements(context, table, created)
    return "".join(f"{render(statement, context, pretty=True)};\n" for statement in statements)


def render(tree: Expr, context: ExportContext, *, pretty: bool = False) -> str:
    dialect = context.dialect
    sql = tree.sql(dialect.name, pretty=pretty, max_text_width=400, unsupported_level=ErrorLevel.RAISE)
    if not (variable := dialect.ddl.variable):
        return sql
    # A string can escape the start of a variable, and a name cannot.
    if name := next((found.name for found in tree.find_all(exp.Identifier) if variable[0] in found.name), None):
        cause = f"{dialect.title} would read the name `{name}` as a variable."
        raise refusal(context.contract.document.file, cause, "Give it another `physicalName`.")
    return sql.replace(*variable)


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
        if ddl.longest_name and len(spelling) > ddl.longest_name:
            context.note(column, f"{title} cuts its name to {ddl.longest_name} bytes")


def _statements(context: ExportContext, table: Table, created: list[Table]) -> Iterator[Expr]:
    name, ddl = table_named(table.physical_name), context.dialect.ddl
    parts: list[Expr] = [_definition(context, column) for column in table.columns]
    schema = exp.Schema(this=name, expressions=parts + (_keys(context, table, created) if ddl.keys else []))
    about = context.description(table) if ddl.comments else ""
    inline = exp.Properties(expressions=[exp.SchemaCommentProperty(this=text(about))])
    yield exp.Create(this=schema, kind="TABLE", properties=inline if about and ddl.comments == "inline" else None)
    if ddl.comments != "statement":
        return
    if about:
        yield exp.Comment(this=name, kind="TABLE", expression=text(about))
    for column in table.columns:
        if about := context.description(column):
            subject = trees.column(column.physical_name, table.physical_name)
            yield exp.Comment(this=subject, kind="COLUMN", expression=text(about))


def _definition(context: ExportContext, column: Column) -> exp.ColumnDef:
    type_ = column_type(context, column)
    required, conditions = column_constraints(context, column)
    rules: list[Expr] = [exp.NotNullColumnConstraint()] if required else []
    rules += [exp.CheckColumnConstraint(this=condition) for condition in conditions]
    if context.dialect.ddl.comments == "inline" and (about := context.description(column)):
        rules.append(exp.CommentColumnConstraint(this=text(about)))
    constraints = [exp.ColumnConstraint(kind=rule) for rule in rules]
    return exp.ColumnDef(this=identifier(column.physical_name), kind=type_, constraints=constraints)


def column_type(context: ExportContext, column: Column) -> exp.DataType:
    types, ddl, length = context.dialect.types, context.dialect.ddl, column.type.length
    if not ddl.nested_arrays and column.storage.word == "array" and context.items(column).storage.family in NESTED:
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
        return spelled_type(f"VARCHAR({length})" if bounded and stored.word == "string" else types.spell(stored))
    size = [trees.number(column.type.dimensions)] if column.type.dimensions and ddl.sized_arrays else None
    outer = exp.DataType.Type("STRUCT" if stored.word == "object" else stored.word.upper())
    return exp.DataType(this=outer, expressions=inner, nested=True, values=size)


def _keys(context: ExportContext, table: Table, created: list[Table]) -> list[Expr]:
    def names(columns: tuple[Column, ...]) -> list[Expr]:
        return [identifier(column.physical_name) for column in columns]

    keys: dict[tuple[Column, ...], Expr] = {}
    for clause in unique_keys(context, table):
        context.carry(clause)
        key = clause.columns
        if isinstance(clause, c.PrimaryKey):
            keys[key] = exp.PrimaryKey(expressions=names(key))
        keys.setdefault(key, exp.UniqueColumnConstraint(this=exp.Schema(expressions=names(key))))
    constraints = list(keys.values())
    for link in context.clauses(table, c.ForeignKey):
        parent = link.parent
        if parent.table not in created:
            context.lose(link, "its parent is not created before it in this script")
        elif parent.key not in [clause.columns for clause in unique_keys(context, parent.table)]:
            context.lose(link, "SQL needs the parent's columns to be a key")
        elif [column.storage for column in link.key] != [column.storage for column in parent.key]:
            context.lose(link, "its type differs from the parent's")
        elif link.blocking and all(column in table.columns for column in link.key):
            context.carry(link)
            note_nan_keys(context, link.key)
            target = exp.Schema(this=table_named(parent.table.physical_name), expressions=names(parent.key))
            constraints.append(exp.ForeignKey(expressions=names(link.key), reference=exp.Reference(this=target)))
    return constraints
