"""Contracts in other formats, both ways. A line in FORMATS registers a module and enrols it in the shared tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from contracts_dagster.engines.registry import engines
from contracts_dagster.formats.exporting.ledger import Binding, Ledger
from contracts_dagster.formats.exporting.names import file_stem
from contracts_dagster.formats.importing.draft import Draft, Origin
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.problems import refusal, suggestion

DIALECTS = ("duckdb", "postgres", "spark")


@dataclass(frozen=True)
class Format:
    title: str
    module: str
    """It has `write(ledger) -> str | bytes` if it exports, and `read(origin) -> Draft` if it imports."""
    suffix: str | None = None
    """Of an exported file. None for a format that is only imported."""
    imports: bool = True
    one_table: bool = False
    binary: bool = False
    dialects: bool = False
    evolves: bool = False
    """Whether an export depends on the contract's earlier versions."""

    @property
    def exports(self) -> bool:
        return self.suffix is not None


FORMATS = {
    "avro": Format("Avro", "avro", ".avsc", evolves=True),
    "jsonschema": Format("JSON Schema", "json_schema", ".schema.json"),
    "protobuf": Format("Protobuf", "protobuf", ".proto", evolves=True),
    "arrow": Format("Arrow", "arrow", ".arrow", one_table=True, binary=True),
    "parquet": Format("Parquet", "parquet", ".parquet", one_table=True, binary=True),
    "iceberg": Format("Iceberg", "iceberg", ".iceberg.json", one_table=True, evolves=True),
    "sql": Format("SQL", "sql", ".sql", imports=False, dialects=True),
    "dbt": Format("dbt", "dbt", ".dbt.yml", dialects=True),
    "great-expectations": Format("Great Expectations", "expectations", ".suite.json", one_table=True),
    "csv": Format("CSV", "text_files"),
    **{
        name: Format(engine.dialect.title, "importing.databases")
        for name, engine in engines().items()
        if engine.catalog
    },
}


def export(
    contract: Contract,
    format: str,
    *,
    object: str | None = None,
    dialect: str | None = None,
    earlier: Sequence[Contract] = (),
    published: str | None = None,
) -> Binding:
    """Renders a contract, or one of its objects: `export(contract, "sql", dialect="postgres").content`.

    `earlier` are the contract's earlier versions, oldest first, and `published` is the binding that this one replaces.
    """
    chosen = find_format(format, exporting=True)
    if dialect and not chosen.dialects:
        raise refusal("--dialect", f"{chosen.title} has no dialects.", "Leave it out.")
    if dialect and dialect not in DIALECTS:
        raise refusal("--dialect", f"There is no dialect `{dialect}`.", suggestion(dialect, DIALECTS))
    place = contract.document.place(("schema",))
    tables = (contract.table(object),) if object or not contract.tables else contract.tables
    if not (filled := tuple(table for table in tables if table.columns)):
        cause = f"{contract.id} declares no properties for {', '.join(table.name for table in tables)}."
        raise refusal(place, cause, "List the columns under `properties`: they are what is exported.")
    if chosen.one_table and len(filled) > 1:
        cause = f"{contract.id} has {len(filled)} objects, and {chosen.title} describes one."
        raise refusal(place, cause, f"Name one with --object: {', '.join(table.name for table in filled)}.")
    ledger = Ledger(contract, filled, dialect or DIALECTS[0], earlier, published)
    for table in tables:
        if not table.columns:
            ledger.note(table, "it declares no properties, so it is left out")
    content = import_module(f"{__name__}.{chosen.module}").write(ledger)
    stem = file_stem(filled[0].physical_name if len(filled) == 1 else contract.id)
    filename = f"{stem}{f'.{ledger.dialect}' if chosen.dialects else ''}{chosen.suffix}"
    return Binding(content if isinstance(content, bytes) else content.encode(), filename, ledger.lost())


def draft_from(format: str, origin: Origin) -> Draft:
    """What a source says of itself. A draft with `data` has yet to be profiled."""
    module = import_module(f"{__name__}.{find_format(format, exporting=False).module}")
    draft: Draft = module.read_database(format, origin) if hasattr(module, "read_database") else module.read(origin)
    return draft


def find_format(name: str, *, exporting: bool) -> Format:
    known = [key for key, format in FORMATS.items() if (format.exports if exporting else format.imports)]
    if name in known:
        return FORMATS[name]
    if name in FORMATS:
        cause = f"{FORMATS[name].title} can be {'imported' if exporting else 'exported'}, but not the reverse."
        raise refusal(name, cause, f"Use one of: {', '.join(known)}.")
    raise refusal(name, "There is no such format.", suggestion(name, known))
