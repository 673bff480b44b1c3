"""Clauses that cannot be read. Each becomes a check that reports `error`, and the other clauses still run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from contracts_dagster.model.clauses import Clause, Unenforced
from contracts_dagster.model.contract import ServiceLevel
from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.odcs.quality_rule import QualityRule
from contracts_dagster.model.odcs.reader import Reader
from contracts_dagster.model.odcs.references import Element, find_element
from contracts_dagster.model.odcs.service_levels import ENFORCED
from contracts_dagster.model.schema import Table
from contracts_dagster.model.validation import Fault
from contracts_dagster.model.variables import Unresolved, references, value_of

_OPTIONS = {
    "range": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    "length": tuple(f"{side}{what}" for what in ("Length", "Items", "Properties") for side in ("min", "max")),
    "pattern": ("pattern",),
    "format": ("format",),
    "multiple_of": ("multipleOf",),
}
_OF_THE_TYPE = ("defaultTimezone", "timezone", "dimensions", "required")
"""The options that other clauses rest on."""
_LISTED = ("quality", "relationships", "slaProperties")
_PROSE = frozenset(("description", "name", "label", "tags", "businessImpact", "authoritativeDefinitions", "driver"))
_PROSE |= {"dimension", "method"}


class ClauseSite(NamedTuple):
    """Where one clause is written."""

    at: Pointer
    """Its entry in a list, or the property that it constrains."""
    label: str
    """The key of that list, or the constraint's label in its check's name."""


def clause_site(at: Pointer) -> ClauseSite | None:
    if at[:1] == ("slaProperties",) and at[1:]:
        return ClauseSite(at[:2], "slaProperties")
    if at[:1] != ("schema",):
        return None
    end = 2
    while at[end : end + 1] == ("items",) or (at[end : end + 1] in (("properties",), ("map",)) and at[end + 1 :]):
        end += 1 if at[end] == "items" else 2
    match at[end:]:
        case ("quality" | "relationships" as key, int(), *_):
            return ClauseSite(at[: end + 2], str(key))
        case ("enum" | "required" | "unique" as key, *_) if end > 2:
            return ClauseSite(at[:end], str(key))
        case ("logicalTypeOptions", key, *_) if end > 2 and key not in _OF_THE_TYPE:
            return ClauseSite(at[:end], next((label for label, keys in _OPTIONS.items() if key in keys), "options"))
    return None


def set_aside(reader: Reader, fault: Fault) -> bool:
    """Takes a clause that the standard's schema refuses out of the document. False for a fault outside any clause."""
    if (site := clause_site(fault.at)) is None or not (node := reader.document.mapping(site.at)):
        return False
    assert isinstance(node, dict)
    if site.label in _LISTED and _PROSE.intersection(key := fault.at[len(site.at) :][:1]):
        # What is only said about a clause does not keep it from running.
        reader.faults.append(reader.document.problem(fault.at, fault.cause, fault.fix))
        node.pop(key[0], None)
        return True
    if site.label not in _LISTED:
        at = fault.at[: len(site.at) + (2 if fault.at[len(site.at)] == "logicalTypeOptions" else 1)]
        if at[-1] in (holder := reader.document.get(at[:-1])):
            reader.unknown[at] = holder.pop(at[-1])
    elif site.at not in reader.unknown:
        reader.unknown[site.at] = written = dict(node)
        # In its place stands a valid entry, so that later ones keep their positions and the gate sees it change.
        node.clear()
        node.update(_placeholder(site, written))
    reader.error(fault.at, fault.cause, fault.fix)
    return True


def set_aside_untyped_options(reader: Reader, fault: Fault) -> bool:
    """Without a `logicalType` the standard's schema holds options to those of every type, and so refuses them all."""
    if "logicalTypeOptions" not in fault.at:
        return False
    at = fault.at[: fault.at.index("logicalTypeOptions") + 1]
    node = reader.document.get(at[:-1])
    if not isinstance(node, dict) or "logicalType" in node or not isinstance(node.get(at[-1], {}), dict):
        return False
    for key, value in node.pop(at[-1], {}).items():
        reader.unknown[(*at, key)] = value
        reader.error((*at, key), f"`{key}` is an option of a type, and none is given.", "Add a `logicalType`.")
    return True


def _placeholder(site: ClauseSite, written: dict[str, Any]) -> dict[str, Any]:
    def kept(*keys: str) -> dict[str, Any]:
        return {key: written[key] for key in keys if isinstance(written.get(key), str)}

    if site.label == "quality":
        return {"type": "custom", "engine": "unreadable", "implementation": written} | kept("severity", "description")
    if site.label == "relationships":
        return dict.fromkeys(["to", "from"] if len(site.at) == 4 else ["to"], "unreadable.unreadable")
    return {"property": "unreadable", "value": _shown(written)} | kept("property", "element")


def with_unreadable(
    reader: Reader, tables: Sequence[Table], levels: Sequence[ServiceLevel], clauses: Sequence[Clause]
) -> list[Clause]:
    """The clauses, with each that is invalid or has an unset variable replaced by a check that reports `error`.

    The problems of those clauses then no longer refuse the file.
    """
    reasons = {site: reason for site in _with_variables(reader) if (reason := _missing_variable(reader, site))}
    # What nothing would run anyway needs no values. A Soda check has variables of its own, such as ${NOW}.
    idle = {ClauseSite(it.at, "quality") for it in clauses if isinstance(it, Unenforced) and not it.can_fail}
    reasons = {site: reason for site, reason in reasons.items() if site not in idle}
    lacking = set(reasons)
    for problem in list(reader.problems):
        if site := clause_site(reader.errors_at.get(problem, ())):
            reader.problems.remove(problem)
            reader.faults.extend([] if site in lacking else [problem])
            reasons.setdefault(site, f"it cannot be read (line {problem.place.line}). {problem.cause} {problem.fix}")
    found = list(clauses)
    for site, reason in reasons.items():
        if site in lacking and reader.resolving:
            reader.warn(site.at, f"This clause cannot be checked here: {reason}.", "Its check is an error until then.")
        old = [clause for clause in found if clause.at == site.at and _is_at(clause, site)]
        position = found.index(old[0]) if old else len(found)
        found = [clause for clause in found if clause not in old]
        found[position:position] = _replacements(reader, tables, levels, site, reason.rstrip("."))
    return found


def without_value(reader: Reader, at: Pointer) -> str | None:
    """Why a variable in a rule has no value, if one has none."""
    return _missing_variable(reader, ClauseSite(at, "quality"))


def variables_of_clauses(written: Document) -> dict[str, str]:
    """The value of each variable that a clause uses, keyed by the reference as it is written."""
    found = {}
    for at, reference in references(written.data):
        with suppress(Unresolved):
            if at[:1] in (("schema",), ("slaProperties",)) and "description" not in at:
                found[reference[0]] = value_of(reference)
    return found


def _with_variables(reader: Reader) -> Iterator[ClauseSite]:
    for at, value in {(): reader.document.data, **reader.unknown}.items() if "${" in reader.document.text else ():
        yield from filter(None, (clause_site(where) for where, _ in references(value, at)))


def _missing_variable(reader: Reader, site: ClauseSite) -> str | None:
    for where, reference in references(_written(reader, site)):
        # A query stays as it is written, and gets its values when it runs.
        if where == ("query",) or _PROSE.intersection(where[:1] if site.label != "enum" else where):
            continue
        # The one custom property that a clause reads is a flag, and is refused if it is none.
        if "customProperties" in (where[:1] if site.label != "enum" else where):
            continue
        if not reader.resolving:
            return f"it depends on the variable {reference[1]}"
        try:
            value_of(reference)
        except Unresolved as error:
            return f"it {error}. {error.fix.rstrip('.')}"
    return None


def _written(reader: Reader, site: ClauseSite) -> dict[str, Any]:
    """The keys of a clause, with those that were taken out of the document."""
    if site.label in _LISTED:
        return dict(reader.unknown.get(site.at) or reader.document.mapping(site.at))
    found: dict[str, Any] = {}
    for holder in (site.at, (*site.at, "logicalTypeOptions")):
        taken = {str(at[-1]): value for at, value in reader.unknown.items() if at[:-1] == holder}
        keys = {**reader.document.mapping(holder), **taken}
        found |= {key: value for key, value in keys.items() if clause_site((*holder, key)) == site}
    return found


def _is_at(clause: Clause, site: ClauseSite) -> bool:
    return site.label in _LISTED or clause.name.endswith(f".{site.label}")


def _replacements(
    reader: Reader, tables: Sequence[Table], levels: Sequence[ServiceLevel], site: ClauseSite, reason: str
) -> Iterator[Clause]:
    written, quiet = _written(reader, site), Reader(reader.document)
    name = written["id"] if isinstance(written.get("id"), str) else None
    common = {"words": _shown({k: v for k, v in written.items() if k not in _PROSE}), "reason": reason}

    def clause(fields: dict[str, Any], kind: str) -> Clause:
        return Unenforced(**fields, **common, reported_kind=kind, unreadable=True)  # type: ignore[arg-type]

    if site.label == "slaProperties":
        for level in (level for level in levels if level.at == site.at and level.property in (*ENFORCED, "unreadable")):
            kind = "freshness" if level.property == "latency" else level.property
            one = find_element(reader.document, tables, level.element or "")
            for table, column in [one] if one else [(it, None) for it in tables if it.name in level.objects]:
                fields = quiet.identity(site.at, table, column, name or kind)
                yield clause(fields | {"blocking": quiet.blocking(site.at, False)}, kind)
    elif (element := _element_at(tables, site.at[:-2] if site.label in _LISTED else site.at)) is None:
        return
    elif site.label == "quality":
        label = str(written.get("metric") or written.get("type") or "rule")
        node = {**reader.document.mapping(site.at), "id": name}
        fields = QualityRule(quiet, site.at, node, *element).fields(label, _hashed(written))
        yield clause(fields, "metric" if "metric" in written else label if label in ("sql", "text") else "custom")
    else:
        kind = "foreign_key" if site.label == "relationships" else site.label
        fields = quiet.identity(site.at, *element, name or kind)
        yield clause(fields | {"blocking": site.label not in _LISTED or quiet.blocking(site.at, True)}, kind)


def _hashed(rule: dict[str, Any]) -> Any:
    """What a rule's check name is hashed from. As for a valid rule, so that fixing one keeps its check's history."""
    if isinstance(query := rule.get("query"), str):
        return " ".join(query.split()).rstrip("; ")
    if isinstance(arguments := rule.get("arguments"), dict):
        return {name: sorted(map(str, it)) if isinstance(it, list) else it for name, it in arguments.items()}
    return rule.get("implementation")


def _element_at(tables: Sequence[Table], at: Pointer) -> Element | None:
    elements = ((table, column) for table in tables for column in (None, *table.walk()))
    return next(((table, column) for table, column in elements if (column or table).at == at), None)


def _shown(written: Any) -> str:
    return json.dumps(written, ensure_ascii=False, sort_keys=True)
