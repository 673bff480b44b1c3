"""What `contracts lint` reports of valid contracts: likely mistakes, unenforced promises and unmet policy."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches

from contracts_dagster.model.clauses import Clause, SqlRule, Unenforced
from contracts_dagster.model.compliance import says_nothing, violations
from contracts_dagster.model.consumer import Consumer
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import text_sha256
from contracts_dagster.model.odcs.contracts import source_warnings
from contracts_dagster.model.odcs.loads import load_warnings
from contracts_dagster.model.odcs.references import element_names, find_element
from contracts_dagster.model.odcs.relationships import link_warnings, unlinked
from contracts_dagster.model.odcs.service_levels import ENFORCED, MOMENTS
from contracts_dagster.model.odcs.unchecked_keys import unchecked_keys
from contracts_dagster.model.problems import ContractError, Problem, nearest, suggestion
from contracts_dagster.model.registry import Registry, neighbours
from contracts_dagster.model.secrets import secret_warnings, without_secrets

_CUSTOM_NAMES = {
    "contract": ("compatibility", "changelog", "sources", "publishedAs"),
    "object": ("assetKey", "extraColumns", "nullMarkers", "decimalSeparator", "protobufName", "divertUpTo", "window"),
    "property": ("unit", "protobufNumber", "protobufType", "icebergId", "avroType", "immutable", "volatile"),
    "rule, SLA or relationship": ("blocking",),
}
_LOAD_NAMES = ("divertUpTo", "window", "immutable", "volatile")
"""Unlike `unit` or `sources`, these are close to no word that an author is likely to mean otherwise."""


def lint(registry: Registry, whole: bool = True, *, secrets: bool = True) -> list[Problem]:
    """Errors and warnings, by place. `whole` is False for a single file, whose pins cannot be judged alone.

    A caller that only wants the errors can save the search for `secrets`.
    """
    problems = [*registry.problems, *registry.unconverted]
    for contract in registry:
        others = registry.contracts if whole or not unlinked(contract) else neighbours(contract)
        problems += [*contract.faults, *_warnings(contract, others)]
        # A consumer's file that failed to load is among the problems already.
        with suppress(ContractError):
            problems += _sql_rules(contract, registry.consumer_clauses(contract))
        copy = registry.copies.get(contract.document.file)
        # A policy makes no demands of a contract that another repository owns.
        problems += [] if copy else violations(contract, registry.policy)
        if copy and copy.sha256 != text_sha256(contract.document.text):
            cause = f"This is a copy of {contract.key} from {copy.source}, and it was edited here."
            problems.append(contract.document.problem((), cause, "Delete it, and run `contracts pull` again."))
    # A contract that failed to load would make each pin of it look wrong too.
    if whole and not registry.problems:
        problems += [problem for consumer in registry.consumers for problem in _pins(consumer, registry)]
    files: list[Contract | Consumer] = [*registry, *registry.consumers] if secrets else []
    found = [warning for file in files for warning in secret_warnings(file.document)]
    exposed = {warning.place.file for warning in found}
    for i, problem in enumerate(problems):
        if problem.level == "error" or problem.place.file in exposed:
            problems[i] = without_secrets(problem)
    return sorted(dict.fromkeys([*problems, *found]), key=lambda problem: problem.place)


def _warnings(contract: Contract, others: Sequence[Contract]) -> Iterator[Problem]:
    warning = contract.document.warning
    yield from contract.warnings
    if not contract.owner:
        yield warning(("team",), "The contract has no owner.", "Add `team: {name: your-team}`.")
    if not contract.alert_channels:
        fix = "Add `support: [{channel: your-oncall, scope: notifications}]`."
        yield warning(
            ("support",), "The contract has no alert channel, so only a route for `*` hears of a breach.", fix
        )
    if not contract.tables:
        yield warning(("schema",), "The contract has no schema, so nothing is checked.", "Describe a table.")
    yield from link_warnings(contract, others)
    yield from source_warnings(contract)
    yield from load_warnings(contract)
    yield from _unenforced(contract)
    yield from _sql_rules(contract, contract.clauses)
    yield from unchecked_keys(contract)
    yield from _custom_properties(contract)
    for release in (release for release in contract.changelog if release.version == contract.version):
        for name in (name for name in release.restated if not find_element(contract.document, contract.tables, name)):
            fix = suggestion(name, element_names(contract.tables))
            yield warning((*release.at, "restated"), f"`{name}` is restated, and is not in the schema.", fix)
    for table in contract.tables:
        for column in table.walk():
            if column.description and says_nothing(column, table):
                cause = f'The meaning of `{column.path}` says nothing: "{" ".join(column.description.split())[:80]}".'
                fix = "Say what a consumer cannot guess from the name: its unit, what it includes, when it is set."
                yield warning((*column.at, "description"), cause, fix)


def _unenforced(contract: Contract) -> Iterator[Problem]:
    for clause in contract.clauses:
        if isinstance(clause, Unenforced) and clause.dangling:
            cause = f"Cannot resolve a reference, so `{clause.name}` is not enforced: {clause.reason}."
            yield Problem(clause.place, cause, "Correct it. Until then its check is an error.", "warning")
        elif isinstance(clause, Unenforced) and not clause.unreadable:
            yield Problem(clause.place, f"`{clause.name}` is not enforced: {clause.reason}.", clause.fix, "warning")
    checked = {clause.at for clause in contract.clauses}
    for level in contract.service_levels:
        if level.property == "retention" and level.at not in checked and not isinstance(level.value, str):
            cause, fix = "The retention is not enforced: it names no column.", "Add `element: object.timestamp`."
        elif level.property == "latency" and level.at not in checked:
            cause = "The latency is not enforced on the data, only on the time of the last load: it names no column."
            fix = "Add `element: object.timestamp`."
        elif level.property not in (*ENFORCED, *MOMENTS):
            match = get_close_matches(level.property, (*ENFORCED, "freshness"), 1, 0.8)
            cause = f"The SLA `{level.property}` is not enforced."
            fix = f"Did you mean `{match[0]}`?" if match else f"These are: {', '.join(ENFORCED)}."
        else:
            continue
        yield contract.document.warning(level.at, cause, fix)


def _sql_rules(contract: Contract, clauses: Iterable[Clause]) -> Iterator[Problem]:
    for rule in (clause for clause in clauses if isinstance(clause, SqlRule)):
        from contracts_dagster.model.queries.differences import rule_problems

        yield from rule_problems(rule, contract)


def _custom_properties(contract: Contract) -> Iterator[Problem]:
    """Warns of a misspelt or misplaced custom property of ours, which would otherwise be ignored in silence."""
    homes = {name: home for home, names in _CUSTOM_NAMES.items() for name in names}
    holders = {(): "contract"} | {clause.at: "rule, SLA or relationship" for clause in contract.clauses}
    holders |= {level.at: "rule, SLA or relationship" for level in contract.service_levels}
    for table in contract.tables:
        holders |= {table.at: "object"} | {column.at: "property" for column in table.walk()}
    for at, holder in holders.items():
        for i, entry in enumerate(contract.document.get((*at, "customProperties")) or ()):
            name, where = entry["property"], (*at, "customProperties", i)
            if name in homes and homes[name] != holder:
                cause = f"The custom property `{name}` does nothing here."
                yield contract.document.warning(where, cause, f"Move it to the {homes[name]}.")
            elif name not in homes and (match := nearest(name, _CUSTOM_NAMES[holder], cutoff=0.85)):
                cause = f"The custom property `{name}` does nothing."
                yield contract.document.warning(where, cause, f"Did you mean `{match}`?")
            elif name not in homes and (match := nearest(name, _LOAD_NAMES, cutoff=0.85)):
                cause = f"The custom property `{name}` does nothing."
                yield contract.document.warning(where, cause, f"Did you mean `{match}`, on the {homes[match]}?")


def _pins(consumer: Consumer, registry: Registry) -> Iterator[Problem]:
    warning = consumer.document.warning
    for use in consumer.uses:
        versions = registry.versions(use.contract)
        pinned = [contract for contract in versions if use.pins(contract)]
        if not versions:
            fix = suggestion(use.contract, (contract.id for contract in registry))
            yield warning((*use.at, "contract"), f"There is no contract `{use.contract}` here.", fix)
        elif not pinned:
            fix = f"Pin one of: {', '.join(str(contract.version) for contract in versions)}."
            yield warning((*use.at, "version"), f"No version of {use.contract} satisfies `{use.pin}`.", fix)
        for contract in pinned:
            for i, name in enumerate(use.columns or ()):
                if not find_element(contract.document, contract.tables, name):
                    cause = f"{contract.id} {contract.version} has no `{name}`."
                    yield warning((*use.at, "columns", i), cause, suggestion(name, element_names(contract.tables)))
