"""Imports and exports of contracts. A line in FORMATS registers a module and enrols it in the shared tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType

from contracts_dagster.engines.registry import engines
from contracts_dagster.formats.importing.draft import Draft, ImportRequest
from contracts_dagster.model import Contract, Dialect, refusal, suggestion
from contracts_dagster.model.registrations import load_failures
from contracts_dagster.schemas.context import ExportContext, ExportedFile
from contracts_dagster.schemas.measures import as_stored, computed_measures
from contracts_dagster.schemas.names import file_stem
from contracts_dagster.sources.storage.urls import in_object_storage, without_secrets

DEFAULT_DIALECT = "duckdb"


@dataclass(frozen=True)
class SchemaFormat:
    title: str
    module: str
    """It has `read(request) -> Draft`, and `write(context) -> str | bytes` if it exports too. With
    `read_each(request) -> list[Draft]` it can give each table a contract of its own."""
    suffix: str | None = None
    """Of an exported file. None for a format that is only imported."""
    one_table: bool = False
    binary: bool = False
    dialects: bool = False
    evolves: bool = False
    """Whether an export depends on the contract's earlier versions."""
    remote: bool = False
    """Whether it imports from object storage."""

    @property
    def exports(self) -> bool:
        return self.suffix is not None


FORMATS = {
    "avro": SchemaFormat("Avro", "avro", ".avsc", evolves=True),
    "jsonschema": SchemaFormat("JSON Schema", "json_schema", ".schema.json", evolves=True),
    "protobuf": SchemaFormat("Protobuf", "protobuf", ".proto", evolves=True),
    "arrow": SchemaFormat("Arrow", "arrow", ".arrow", one_table=True, binary=True),
    "parquet": SchemaFormat("Parquet", "parquet", ".parquet", one_table=True, binary=True, remote=True),
    "iceberg": SchemaFormat("Iceberg", "iceberg", ".iceberg.json", one_table=True, evolves=True),
    "delta": SchemaFormat("Delta", "delta", remote=True),
    "sql": SchemaFormat("SQL", "sql", ".sql", dialects=True),
    "dbt": SchemaFormat("dbt", "dbt", ".dbt.yml", dialects=True),
    "dcs": SchemaFormat("Data Contract Specification", "dcs"),
    "great-expectations": SchemaFormat("Great Expectations", "expectations", ".suite.json", one_table=True),
    "csv": SchemaFormat("CSV", "importing.rows", remote=True),
    **{
        name: SchemaFormat(engine.dialect.title, "importing.databases")
        for name, engine in engines().items()
        if engine.catalog
    },
}


def dialects() -> dict[str, Dialect]:
    """By the name of their engine. An engine that only borrows another's dialect is left out."""
    found: dict[str, Dialect] = {}
    for name, engine in sorted(engines().items(), key=lambda named: named[0] != DEFAULT_DIALECT):
        if name == engine.dialect.name or not any(engine.dialect.ops is other.ops for other in found.values()):
            found[name] = engine.dialect
    return found


def export(
    contract: Contract,
    format: str,
    *,
    object: str | None = None,
    dialect: str | None = None,
    earlier: Sequence[Contract] = (),
    published: str | None = None,
) -> ExportedFile:
    """Renders a contract, or one of its objects: `export(contract, "sql", dialect="postgres").content`.

    `earlier` are the contract's earlier versions, oldest first. `published` is the export that this one replaces.
    """
    chosen = find_format(format, exporting=True)
    if dialect and not chosen.dialects:
        raise refusal("--dialect", f"{chosen.title} has no dialects.", "Leave it out.")
    dialect, known = dialect or DEFAULT_DIALECT, dialects()
    if dialect not in known:
        raise refusal("--dialect", f"There is no dialect `{dialect}`.", suggestion(dialect, known) + load_failures())
    place = contract.document.place(("schema",))
    measures = {table.name: computed_measures(contract, table) for table in contract.tables}
    contract, earlier = as_stored(contract), [as_stored(old) for old in earlier]
    tables = (contract.table(object),) if object or not contract.tables else contract.tables
    if not (filled := tuple(table for table in tables if table.columns)):
        cause = f"{contract.id} declares no properties for {', '.join(table.name for table in tables)}."
        raise refusal(place, cause, "List the columns under `properties`: they are what is exported.")
    if chosen.one_table and len(filled) > 1:
        cause = f"{contract.id} has {len(filled)} objects, and {chosen.title} describes one."
        raise refusal(place, cause, f"Name one with --object: {', '.join(table.name for table in filled)}.")
    context = ExportContext(contract, filled, known[dialect], earlier, published)
    for table in tables:
        for measure in measures[table.name]:
            context.note(
                table, f"{measure.name} is left out with its clauses: it is a measure, computed and not stored"
            )
        if not table.columns:
            context.note(table, "it declares no properties, so it is left out")
    content = import_module(f"{__name__}.{chosen.module}").write(context)
    stem = file_stem(filled[0].physical_name if len(filled) == 1 else contract.id)
    filename = f"{stem}{f'.{dialect}' if chosen.dialects else ''}{chosen.suffix}"
    return ExportedFile(content if isinstance(content, bytes) else content.encode(), filename, context.lost())


def import_draft(format: str, request: ImportRequest, id_: str | None = None, owner: str | None = None) -> Draft:
    """Drafts a contract from a source's schema, and from its rows if it has any."""
    draft = read_schema(format, request)
    draft.id, draft.owner = id_ or draft.id, owner or draft.owner
    if draft.data:
        from contracts_dagster.formats.importing.rows import complete_from_rows

        complete_from_rows(draft, request.now)
    return draft


def import_each(format: str, request: ImportRequest, owner: str | None = None) -> list[Draft]:
    """Drafts a contract for each table of a source. `owner` is for those that name none."""
    module = _importer(format, request)
    if not hasattr(module, "read_each"):
        cause = f"{FORMATS[format].title} is imported as one contract."
        raise refusal("--output-dir", cause, "Name its file with --output.")
    return [replace(draft, owner=draft.owner or owner) for draft in module.read_each(request)]


def read_schema(format: str, request: ImportRequest) -> Draft:
    draft: Draft = _importer(format, request).read(replace(request, format=format))
    return draft


def _importer(format: str, request: ImportRequest) -> ModuleType:
    chosen = find_format(format, exporting=False)
    if request.dialect is not None and format != "sql":
        raise refusal("--dialect", f"An import from {chosen.title} takes no dialect.", "Leave it out.")
    if in_object_storage(request.source) and not chosen.remote:
        cause = f"{chosen.title} is not imported from object storage."
        raise refusal(without_secrets(request.source), cause, "Download it, and give its path.")
    return import_module(f"{__name__}.{chosen.module}")


def find_format(name: str, *, exporting: bool) -> SchemaFormat:
    known = [key for key, format in FORMATS.items() if format.exports or not exporting]
    if name in known:
        return FORMATS[name]
    if name in FORMATS:
        cause = f"{FORMATS[name].title} can be imported, but not the reverse."
        raise refusal(name, cause, f"Use one of: {', '.join(known)}.")
    raise refusal(name, "There is no such format.", suggestion(name, known))
