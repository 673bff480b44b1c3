"""Who depends on a contract: a `*.consumer.yaml` file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from contracts_dagster.model.clauses import Clause, Unenforced
from contracts_dagster.model.contract import Contract, Release
from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.odcs.check_names import with_distinct_names
from contracts_dagster.model.odcs.quality import rule_clause
from contracts_dagster.model.odcs.quality_rule import QualityRule
from contracts_dagster.model.odcs.reader import Reader, check_name, short_hash
from contracts_dagster.model.odcs.references import find_element
from contracts_dagster.model.odcs.relationships import unresolved
from contracts_dagster.model.odcs.standard import rule_schema
from contracts_dagster.model.odcs.unreadable import without_value
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.validation import STRING, TEXT, list_of, mapping_of, validate
from contracts_dagster.model.variables import resolved
from contracts_dagster.model.versions import Pin

_RULES = list_of({"type": "object"})
_USES = list_of(mapping_of("contract", "version", contract=TEXT, version=TEXT, columns=list_of(TEXT), quality=_RULES))
_FILE = mapping_of("consumer", "uses", consumer=TEXT, owner=TEXT, description=STRING, notify=list_of(TEXT), uses=_USES)


@dataclass(frozen=True, kw_only=True, eq=False)
class Use:
    contract: str
    pin: Pin
    columns: tuple[str, ...] | None = None
    """Each as `object.column`. None is all of them."""
    quality: tuple[Mapping[str, Any], ...] = ()
    """The consumer's own ODCS quality rules, each with an `element`: `object` or `object.column`."""
    at: Pointer = ()

    def pins(self, contract: Contract) -> bool:
        return self.contract == contract.id and self.pin.allows(contract.version)

    def reads(self, table: str, path: str | None = None) -> bool:
        """Whether it uses this table, or this column of it, a parent of that column or a field of it."""
        if self.columns is None:
            return True
        name = table if path is None else f"{table}.{path}"
        return any(_inside(name, used) or _inside(used, name) for used in self.columns)

    def reads_in(self, contract: Contract, table: str, path: str | None) -> bool:
        """As `reads`, by any of the names that they have in this version, and with the columns of its own rules."""
        found = (find_element(contract.document, contract.tables, name) for _, name in self.named())
        names = (f"{holder.name}.{column.path}" if column else holder.name for holder, column in filter(None, found))
        return self.reads(table, path) or replace(self, columns=tuple(names)).reads(table, path)

    def restated(self, contract: Contract, release: Release) -> list[str]:
        """The names under a release's `restated` that this use reads. One that is not in the schema counts as read."""

        def is_read(name: str) -> bool:
            table, column = find_element(contract.document, contract.tables, name) or (None, None)
            return not table or self.reads_in(contract, table.name, column.path if column else None)

        return list(filter(is_read, release.restated))

    def named(self) -> Iterator[tuple[Pointer, str]]:
        """The columns that it lists, and those that its own rules are about."""
        yield from (((*self.at, "columns", index), name) for index, name in enumerate(self.columns or ()))
        for index, rule in enumerate(self.quality):
            if "." in rule.get("element", ""):
                yield (*self.at, "quality", index, "element"), rule["element"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Consumer:
    name: str
    document: Document
    owner: str | None = None
    description: str = ""
    notify: tuple[str, ...] = ()
    uses: tuple[Use, ...] = ()
    resolving: bool = True
    """Whether its variables have their values."""


def read_consumer(document: Document, *, resolve: bool = True) -> Consumer:
    document = resolved(document) if resolve and "${" in document.text else document
    for at, spelling in document.spellings.items():
        if len(at) == 3 and at[::2] == ("uses", "version"):
            document.get(at[:2])["version"] = spelling
    if problems := validate(document, _FILE, "the consumer file"):
        raise ContractError(*problems)
    data, uses = document.data, []
    for i, use in enumerate(data["uses"]):
        for j, rule in enumerate(use.get("quality", ())):
            # `element` is ours. The rest is the standard's.
            element = {"element": rule.pop("element")} if isinstance(rule.get("element"), str) else {}
            problems += validate(document, rule_schema(), "the rule", ("uses", i, "quality", j))
            rule.update(element)
        try:
            pin = Pin.parse(use["version"])
        except ValueError as error:
            problems.append(document.problem(("uses", i, "version"), f"{error}.", 'Write a pin such as "^1.0".'))
            continue
        columns = tuple(use["columns"]) if "columns" in use else None
        quality = tuple(use.get("quality", ()))
        uses.append(Use(contract=use["contract"], pin=pin, columns=columns, quality=quality, at=("uses", i)))
    if problems:
        raise ContractError(*problems)
    return Consumer(
        name=data["consumer"],
        document=document,
        owner=data.get("owner"),
        description=data.get("description", ""),
        notify=tuple(data.get("notify", ())),
        uses=tuple(uses),
        resolving=resolve,
    )


def consumer_rules(consumer: Consumer, use: Use, contract: Contract) -> list[Clause]:
    """A consumer's rules as clauses on one version of the contract. Raises ContractError."""
    reader, clauses = Reader(consumer.document, resolving=consumer.resolving), list[Clause]()
    for at, node in reader.entries(use.at, "quality") if contract.tables else ():
        if "element" not in node and len(contract.tables) > 1:
            reader.error(at, f"{contract.id} has several objects.", "Say which one the rule is on: `element: name`.")
            continue
        element = node.get("element", contract.tables[0].name)
        lacking, found = without_value(reader, at), find_element(contract.document, contract.tables, element)
        if found and not lacking:
            clause = rule_clause(QualityRule(reader, at, node, *found, Reader(contract.document)))
        else:
            # Not an error: a producer's change to its contract must not stop the consumer's file from loading.
            fields = reader.identity(
                at, *(found or (contract.tables[0], None)), node.get("id") or f"rule_{short_hash(node)}"
            )
            reason = lacking or unresolved(element, contract.tables, f"not in {contract.id} {contract.version}")
            kind = "metric" if "metric" in node else node.get("type", "text")
            words = f"a rule on {element}"
            clause = Unenforced(**fields, reported_kind=kind, words=words, reason=reason, dangling=True)
        if clause:
            name = f"{check_name(None, consumer.name)}.{clause.name}"
            clauses.append(replace(clause, name=name, consumer=consumer.name, severity="warning", blocking=False))
    reader.raise_errors()
    return list(with_distinct_names(reader, clauses))


def _inside(name: str, holder: str) -> bool:
    return name == holder or name.startswith((f"{holder}.", f"{holder}[", f"{holder}{{"))
