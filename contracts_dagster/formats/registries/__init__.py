"""Schema registries, one file each, and the steps of publishing to any of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from contracts_dagster.formats import export
from contracts_dagster.formats.registries.interface import Incompatible, SchemaRegistry
from contracts_dagster.model import Contract, refusal

REGISTRIES = {"http": "confluent", "https": "confluent", "mock": "confluent", "glue": "glue"}
"""By the scheme of an address, the module with `connect(address, type) -> AbstractContextManager[SchemaRegistry]`."""
PUBLISHED_FORMATS = {"avro": "AVRO", "jsonschema": "JSON", "protobuf": "PROTOBUF"}


@dataclass(frozen=True)
class PublishResult:
    subject: str
    accepted: bool
    message: str
    lost: tuple[str, ...]


def publish(
    contract: Contract,
    address: str,
    format: str,
    *,
    object: str | None = None,
    subject: str | None = None,
    earlier: Sequence[Contract] = (),
    ask_only: bool = False,
) -> list[PublishResult]:
    """Registers each table, or one object, under `subject` or else under the registry's usual name for it."""
    tables = [contract.table(object)] if object or subject or not contract.tables else contract.tables
    if format not in PUBLISHED_FORMATS:
        raise refusal("--format", f"Registries do not take `{format}`.", f"Use one of: {', '.join(PUBLISHED_FORMATS)}.")
    if (module := REGISTRIES.get(address.partition("://")[0])) is None or "://" not in address:
        fix = "Give the https:// URL of a Confluent-compatible registry, or glue://NAME."
        raise refusal("--registry", "This is not the address of a schema registry.", fix)
    results = []
    with import_module(f"{__name__}.{module}").connect(address, PUBLISHED_FORMATS[format]) as registry:
        for table in tables:
            name = subject or registry.subject_for(table)
            latest = registry.latest(name)
            exported = export(contract, format, object=table.name, earlier=earlier, published=latest)
            try:
                message = _register(registry, name, exported.content.decode(), contract, latest is None, ask_only)
                results.append(PublishResult(name, True, message, exported.lost))
            except Incompatible as error:
                verb = "would be refused" if ask_only else "refused"
                results.append(PublishResult(name, False, f"{verb}: {error}", exported.lost))
    return results


def _register(
    registry: SchemaRegistry, subject: str, schema: str, contract: Contract, first: bool, ask_only: bool
) -> str:
    """Returns what was done, or what would be."""
    wanted, mode = registry.mode_name(contract.compatibility), registry.mode(subject)
    version = None if first else registry.version_of(subject, schema)
    if version is not None and mode == wanted:
        return f"unchanged: it is version {version}, with the mode {mode}"
    change = "" if mode == wanted else f"; its mode {'would be' if ask_only else 'is now'} {wanted}"
    change += f" instead of {mode}" if change and mode else ""
    known = f"it is version {version} already" if version else ""
    if ask_only:
        if version is None and not first:
            registry.test_compatibility(subject, schema, mode)
        return (known or "would be registered") + change
    # A subject that has a mode judges the schema by it first, so that a change cannot relax its own rules.
    if mode is None:
        registry.set_mode(subject, wanted)
    done = known or f"registered as version {registry.add(subject, schema, wanted)}"
    if mode not in (None, wanted):
        registry.set_mode(subject, wanted)
    return done + change
