"""Schema registries, one file each, and the steps of publishing to any of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from contracts_dagster.formats import export
from contracts_dagster.formats.registries.interface import CannotJudge, Incompatible, SchemaRegistry
from contracts_dagster.formats.registries.modes import Mode, demands
from contracts_dagster.formats.registries.rules import incompatibility
from contracts_dagster.model import Contract, refusal
from contracts_dagster.schemas.context import ExportedFile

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
    loosen: bool = False,
) -> list[PublishResult]:
    """Registers each table, or one object, under `subject` or else under the registry's usual name for it.

    Every schema is judged before any is registered. `loosen` lets the contract's mode replace one that demands more.
    """
    tables = [contract.table(object)] if object or subject or not contract.tables else contract.tables
    if format not in PUBLISHED_FORMATS:
        raise refusal("--format", f"Registries do not take `{format}`.", f"Use one of: {', '.join(PUBLISHED_FORMATS)}.")
    if (module := REGISTRIES.get(address.partition("://")[0])) is None or "://" not in address:
        fix = "Give the https:// URL of a Confluent-compatible registry, glue://NAME, or oci://HOST/PATH."
        raise refusal("--registry", "This is not the address of a schema registry.", fix)
    with import_module(f"{__name__}.{module}").connect(address, PUBLISHED_FORMATS[format]) as registry:
        plans = []
        for table in tables:
            name = subject or registry.subject_for(table)
            latest = next(registry.schemas(name), None)
            exported = export(contract, format, object=table.name, earlier=earlier, published=latest)
            plans.append(
                _Plan(registry, name, exported, registry.mode_name(contract.compatibility), loosen, not latest)
            )
        refused = {plan.subject: why for plan in plans if (why := plan.objection(ask_only))}
        results = []
        for plan in plans:
            if plan.subject not in refused and (ask_only or not refused):
                try:
                    results.append(PublishResult(plan.subject, True, plan.apply(ask_only), plan.exported.lost))
                    continue
                except Incompatible as error:
                    refused[plan.subject] = str(error)
            message = f"left as it is, since {next(iter(refused))} is refused"
            if plan.subject in refused:
                message = f"{'would be refused' if ask_only else 'refused'}: {refused[plan.subject]}"
            results.append(PublishResult(plan.subject, False, message, plan.exported.lost))
    return results


class _Plan:
    """What publishing does to one subject."""

    def __init__(
        self, registry: SchemaRegistry, subject: str, exported: ExportedFile, wanted: str, loosen: bool, first: bool
    ) -> None:
        self.registry, self.subject, self.exported, self.wanted, self.first = registry, subject, exported, wanted, first
        self.schema, self.mode = exported.content.decode(), registry.mode(subject)
        self.version = None if first else registry.version_of(subject, self.schema)
        # Every Confluent registry starts with BACKWARD, so that is nobody's demand on a subject that is yet to exist.
        unclaimed = first and self.mode == Mode("BACKWARD", inherited=True) and bool(demands(wanted))
        self.takes_mode = loosen or unclaimed or demands(wanted) >= demands(self.mode.name)

    def objection(self, ask_only: bool) -> str | None:
        """Why the schema is refused, if it is. The mode in force judges it, so a change cannot relax its rules."""
        if self.first or self.version:
            return None
        try:
            self.registry.test_compatibility(self.subject, self.schema, self.mode.name)
        except Incompatible as error:
            advice = f". To give it the mode {self.wanted}, publish the version that it holds with --loosen-mode"
            return str(error) + ("" if demands(self.wanted) >= demands(self.mode.name) else advice)
        except CannotJudge as error:
            if ask_only:
                fix = "Rely on `contracts gate` before the merge, and publish without --check."
                raise refusal(self.subject, str(error), fix) from None
        if self.mode.inherited and not demands(self.wanted) <= demands(self.mode.name):
            # The registry could be asked about the contract's mode only by setting it.
            held = list(self.registry.schemas(self.subject))
            return incompatibility(self.registry.type, self.schema, held, self.wanted)
        return None

    def apply(self, ask_only: bool) -> str:
        """Returns what was done, or what would be."""
        mode, wanted = self.mode, self.wanted
        if self.version and mode == Mode(wanted):
            return f"unchanged: it is version {self.version}, with the mode {wanted}"
        if self.version or ask_only:
            done = f"it is version {self.version} already" if self.version else "would be registered"
        else:
            done = f"registered as version {self.registry.add(self.subject, self.schema, wanted)}"
        if mode == Mode(wanted):
            return done
        was = f"the inherited {mode.name or 'one'}" if mode.inherited else mode.name
        if not self.takes_mode:
            why = "would loosen" if mode.name else "may loosen, as the registry does not tell it"
            return f"{done}; its mode stays {was}, which {wanted} {why}. To set it all the same, add --loosen-mode"
        if not ask_only:
            self.registry.set_mode(self.subject, wanted)
        instead = "" if mode.name == wanted or (self.first and mode.name == "NONE") else f" instead of {was}"
        return f"{done}; its mode {'would be' if ask_only else 'is now'} {wanted}{instead}"
