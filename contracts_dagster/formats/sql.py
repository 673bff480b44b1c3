"""CREATE TABLE for DuckDB, PostgreSQL and Spark, with each constraint that means there what it does here."""

from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from zoneinfo import ZoneInfo

from sqlglot import ErrorLevel, exp

from contracts_dagster.formats.exporting.constraints import hard_clauses, plain_clauses, tolerates_none
from contracts_dagster.formats.exporting.ledger import Ledger
from contracts_dagster.formats.kinds import NESTED, kind_of
from contracts_dagster.formats.patterns import translated
from contracts_dagster.model import clauses as c
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Column, Step, Table

_COMMON = {"boolean": "BOOLEAN", "int16": "SMALLINT", "int32": "INTEGER", "int64": "BIGINT", "date": "DATE"}
_COMMON |= {"decimal": "DECIMAL({0.precision}, {0.scale})", "timestamp": "TIMESTAMP", "list": "ARRAY"}
_STANDARD = _COMMON | {"uuid": "UUID", "float32": "REAL", "time": "TIME"}
_STANDARD |= {"timestamptz": "TIMESTAMPTZ", "timestamp_ntz": "TIMESTAMP"}
_TYPES = {
    "duckdb": _STANDARD
    | {"string": "VARCHAR", "binary": "BLOB", "json": "JSON", "float64": "DOUBLE", "struct": "STRUCT", "map": "MAP"}
    | {"int8": "TINYINT", "int128": "HUGEINT", "uint8": "UTINYINT", "uint16": "USMALLINT", "uint32": "UINTEGER"}
    | {"uint64": "UBIGINT", "uint128": "UHUGEINT"},
    "postgres": _STANDARD | {"string": "TEXT", "binary": "BYTEA", "json": "JSONB", "float64": "DOUBLE PRECISION"},
    "spark": _COMMON
    | {"string": "STRING", "binary": "BINARY", "int8": "TINYINT", "float32": "FLOAT", "float64": "DOUBLE"}
    | {"timestamptz": "TIMESTAMP", "timestamp_ntz": "TIMESTAMP_NTZ", "struct": "STRUCT", "map": "MAP"},
}
_LONGEST_VARCHAR = 10_485_760


def write(ledger: Ledger) -> str:
    statements: list[exp.Expr] = []
    created: list[Table] = []
    for table in _parents_first(ledger):
        _refuse_clashes(ledger, table)
        created.append(table)
        statements += _statements(ledger, table, created)
    return "".join(f"{text(statement, ledger, pretty=True)};\n" for statement in statements)


def text(tree: exp.Expr, ledger: Ledger, *, pretty: bool = False) -> str:
    sql = tree.sql(ledger.dialect, pretty=pretty, max_text_width=400, unsupported_level=ErrorLevel.RAISE)
    if ledger.dialect != "spark":
        return sql
    # Spark fills in ${env:NAME} before it parses. A string can escape that, and a name cannot.
    if name := next((found.name for found in tree.find_all(exp.Identifier) if "${" in found.name), None):
        cause = f"Spark would read the name `{name}` as a variable."
        raise refusal(ledger.contract.document.file, cause, "Give it another `physicalName`.")
    return sql.replace("${", "$\\{")


def _name(name: str) -> exp.Identifier:
    return exp.to_identifier(name, quoted=True)


def _parents_first(ledger: Ledger) -> list[Table]:
    parents = {
        table: [key.parent.table for key in ledger.clauses(table, c.ForeignKey) if key.parent.table is not table]
        for table in ledger.tables
    }
    try:
        return [table for table in TopologicalSorter(parents).static_order() if table in parents]
    except CycleError:
        return list(ledger.tables)


def _refuse_clashes(ledger: Ledger, table: Table) -> None:
    """PostgreSQL cuts a name at 63 bytes, and the others ignore its case."""
    seen: dict[str | bytes, Column] = {}
    for column in table.columns:
        name = column.physical_name
        if (
            other := seen.setdefault(name.encode()[:63] if ledger.dialect == "postgres" else name.lower(), column)
        ) is not column:
            cause = f"{ledger.dialect} cannot tell `{name}` from `{other.physical_name}`."
            raise refusal(ledger.contract.document.place(column.at), cause, "Give one another `physicalName`.")
        if ledger.dialect == "postgres" and len(name.encode()) > 63:
            ledger.note(column, "PostgreSQL cuts its name to 63 bytes")


def _statements(ledger: Ledger, table: Table, created: list[Table]) -> Iterator[exp.Expr]:
    name, spark = exp.Table(this=_name(table.physical_name)), ledger.dialect == "spark"
    parts: list[exp.Expr] = [_definition(ledger, column) for column in table.columns]
    parts += [] if spark else _keys(ledger, table, created)
    about = ledger.description(table)
    comment = [exp.SchemaCommentProperty(this=exp.Literal.string(about))] if spark and about else []
    schema = exp.Schema(this=name, expressions=parts)
    yield exp.Create(this=schema, kind="TABLE", properties=exp.Properties(expressions=comment) if comment else None)
    if spark:
        return
    if about:
        yield exp.Comment(this=name.copy(), kind="TABLE", expression=exp.Literal.string(about))
    for column in table.columns:
        if about := ledger.description(column):
            subject = exp.column(_name(column.physical_name), _name(table.physical_name))
            yield exp.Comment(this=subject, kind="COLUMN", expression=exp.Literal.string(about))


def _definition(ledger: Ledger, column: Column) -> exp.ColumnDef:
    type_ = column_type(ledger, column)
    rules: list[exp.Expr] = [exp.NotNullColumnConstraint()] if never_null(ledger, column) else []
    if ledger.dialect != "spark":
        rules += [exp.CheckColumnConstraint(this=condition) for condition in conditions(ledger, column)]
    elif about := ledger.description(column):
        rules.append(exp.CommentColumnConstraint(this=exp.Literal.string(about)))
    constraints = [exp.ColumnConstraint(kind=rule) for rule in rules]
    return exp.ColumnDef(this=_name(column.physical_name), kind=type_, constraints=constraints)


def column_type(ledger: Ledger, column: Column) -> exp.DataType:
    dialect, types = ledger.dialect, _TYPES[ledger.dialect]
    if dialect == "postgres" and kind_of(column).name == "list" and kind_of(ledger.items(column)).name in NESTED:
        types = {"json": types["json"]}  # Its arrays of arrays must be rectangular.
    length = column.type.length
    # DuckDB ignores a VARCHAR's length, so `conditions` checks it where it can reach the value.
    bounded = length is not None and 0 < length <= _LONGEST_VARCHAR and (dialect != "duckdb" or _reachable(column))
    also = ["length"] * bounded + ["dimensions"] * (dialect == "duckdb")
    kind = ledger.store(column, types, also=also, digits=1000 if dialect == "postgres" else 38)
    inner: list[exp.Expr]
    if kind.name == "struct":
        inner = [exp.ColumnDef(this=_name(p.physical_name), kind=column_type(ledger, p)) for p in column.properties]
    elif kind.name == "list":
        inner = [column_type(ledger, ledger.items(column))]
    elif kind.name == "map":
        inner = [column_type(ledger, part) for part in (column.map_key, column.map_value) if part]
    else:
        # By its own word: sqlglot would write TIMESTAMP for Spark's TIMESTAMP_NTZ, and TEXT for DuckDB's VARCHAR.
        word = f"VARCHAR({length})" if bounded and kind.name == "string" else types[kind.name].format(kind)
        return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=word)
    size = [exp.Literal.number(column.type.dimensions)] if column.type.dimensions and dialect == "duckdb" else None
    return exp.DataType(this=exp.DataType.Type(types[kind.name]), expressions=inner, nested=True, values=size)


def _reachable(column: Column) -> bool:
    return all(step.into == "field" for step in column.steps)


def never_null(ledger: Ledger, column: Column) -> bool:
    rules = [clause for clause, parts in hard_clauses(ledger, column) if isinstance(parts[0], c.Required)]
    ledger.carry(*rules)
    return column.required or bool(rules)


def conditions(ledger: Ledger, column: Column) -> Iterator[exp.Expr]:
    """CHECK conditions for a top-level column, and in DuckDB for the fields of its structs."""
    for part in filter(_reachable, column.walk() if ledger.dialect == "duckdb" else [column]):
        value = _reference(part.steps)
        if ledger.dialect == "duckdb" and part.type.length:
            yield exp.Length(this=value.copy()) <= part.type.length
        for clause, plain in hard_clauses(ledger, part):
            if part is not column and isinstance(plain[0], c.Required):
                ledger.carry(clause)
                yield exp.or_(_reference(part.steps[:-1]).is_(exp.null()), value.is_(exp.null()).not_())
            elif None not in (stated := [_condition(each, value.copy(), ledger.dialect) for each in plain]):
                ledger.carry(clause)
                yield from (condition for condition in stated if condition)


def _reference(steps: tuple[Step, ...]) -> exp.Expr:
    value: exp.Expr = exp.column(_name(steps[0].name))
    for step in steps[1:]:
        value = exp.Bracket(this=value, expressions=[exp.Literal.string(step.name)])
    return value


def _condition(clause: c.Clause, value: exp.Expr, dialect: str) -> exp.Expr | None:
    if not (column := clause.column):
        return None
    kind = kind_of(column)
    # A number that was written as text, or a float that is rounded on the way in, would be compared wrongly.
    comparable = kind.name not in ("any", "json", "binary", *NESTED) and (kind.precision <= 38 or dialect == "postgres")
    match clause:
        case c.Enum() if comparable and clause.values:
            return value.isin(*(_literal(each, column) for each in clause.values))
        case c.Range() if comparable:
            sides = [(clause.low, exp.GT, exp.GTE), (clause.high, exp.LT, exp.LTE)]
            tests = [(strict if b.exclusive else loose, _literal(b.value, column)) for b, strict, loose in sides if b]
            return exp.and_(*(test(this=value.copy(), expression=bound) for test, bound in tests))
        case c.MultipleOf() if comparable and not kind.name.startswith("float"):
            return exp.Mod(this=value, expression=_literal(clause.factor, column)).eq(0)
        case c.Pattern() | c.StringFormat() if kind.name == "string" and (
            pattern := translated(clause.pattern, dialect)
        ):
            return exp.RegexpLike(this=value, expression=exp.Literal.string(pattern))
        case c.Length() if kind.name == "string" or (kind.name == "list" and dialect == "duckdb"):
            size = exp.Length(this=value)
            least = [size >= clause.minimum] if clause.minimum is not None else []
            return exp.and_(*least, *([size <= clause.maximum] if clause.maximum is not None else []))
    return None


def _literal(value: c.Value, column: Column) -> exp.Expr:
    kind = kind_of(column).name
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, Decimal):
        number = exp.Literal.number(c.spelled(value))
        return exp.cast(number, "float") if kind == "float32" else number
    if isinstance(value, datetime) and kind != "timestamptz":
        value = value.astimezone(ZoneInfo(column.type.default_timezone)).replace(tzinfo=None)
    return exp.Literal.string(value.isoformat() if isinstance(value, date | time) else value)


def unique_keys(ledger: Ledger, table: Table) -> Iterator[tuple[c.Clause, tuple[Column, ...]]]:
    """The clauses that a key constraint can state, with the columns of each."""
    for clause in ledger.contract.clauses_of(table):
        # The contract takes NULL parts of a key for equal, and SQL does not.
        compound = isinstance(clause, c.Metric) and clause.metric == "duplicateValues" and tolerates_none(clause)
        exact = compound and all(column.required for column in clause.columns)
        plain = all(
            column in table.columns and kind_of(column).name not in (*NESTED, "json") for column in clause.columns
        )
        if (exact or isinstance(plain_clauses(clause)[0], c.PrimaryKey | c.Unique)) and plain and clause.blocking:
            yield clause, clause.columns


def _keys(ledger: Ledger, table: Table, created: list[Table]) -> list[exp.Expr]:
    def names(columns: tuple[Column, ...]) -> list[exp.Expr]:
        return [_name(column.physical_name) for column in columns]

    keys: dict[tuple[Column, ...], exp.Expr] = {}
    for clause, key in unique_keys(ledger, table):
        ledger.carry(clause)
        if isinstance(clause, c.PrimaryKey):
            keys[key] = exp.PrimaryKey(expressions=names(key))
        keys.setdefault(key, exp.UniqueColumnConstraint(this=exp.Schema(expressions=names(key))))
    constraints = list(keys.values())
    for link in ledger.clauses(table, c.ForeignKey):
        parent = link.parent
        if parent.table not in created:
            ledger.excuse(link, "its parent is not created before it in this script")
        elif parent.key not in [key for _, key in unique_keys(ledger, parent.table)]:
            ledger.excuse(link, "SQL needs the parent's columns to be a key")
        elif list(map(kind_of, link.key)) != list(map(kind_of, parent.key)):
            ledger.excuse(link, "its type differs from the parent's")
        elif link.blocking and all(column in table.columns for column in link.key):
            ledger.carry(link)
            target = exp.Schema(this=exp.Table(this=_name(parent.table.physical_name)), expressions=names(parent.key))
            constraints.append(exp.ForeignKey(expressions=names(link.key), reference=exp.Reference(this=target)))
    return constraints
