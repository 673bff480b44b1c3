"""Finds the contracted parents of each asset, and the foreign keys that are checked after their parent table."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import dagster as dg

from contracts_dagster.model.clauses import ForeignKey
from contracts_dagster.model.graphs import reachable
from contracts_dagster.model.schema import Table
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.definitions.checks import ForeignKeyCheck
from contracts_dagster.orchestration.definitions.matching import CodeLocation
from contracts_dagster.orchestration.guard.step import GuardedParent
from contracts_dagster.orchestration.internals.assets import is_materializable


def foreign_key_checks(location: CodeLocation, bindings: Sequence[Binding]) -> dict[Binding, list[ForeignKeyCheck]]:
    """The foreign keys that can be checked after their parents without making a cycle of steps."""
    by_table = {binding.table: binding for binding in bindings}

    def step(key: dg.AssetKey) -> Hashable:
        return id(location.assets_by_key[key]) if key in location.assets_by_key else key

    edges: dict[Hashable, set[Hashable]] = defaultdict(set)
    for key, children in location.children.items():
        edges[step(key)].update(map(step, children))
    found = defaultdict(list)
    others = {binding.key: binding for binding in bindings}
    for binding in bindings:
        for clause in () if binding.elsewhere else binding.clauses:
            if not isinstance(clause, ForeignKey):
                continue
            parent = by_table.get(clause.parent.table) or _uncontracted(location, binding, clause.parent.table, others)
            if parent is None or parent.key == binding.key or parent.external:
                continue
            child, source = step(binding.key), step(parent.key)
            if not binding.audited and location.feeds(binding.key, parent.key):
                found[binding].append(ForeignKeyCheck(clause, parent, parent_is_downstream=True))
            elif child != source and source not in reachable(child, edges.__getitem__):
                edges[source].add(child)
                found[binding].append(ForeignKeyCheck(clause, parent, parent_is_downstream=False))
    return found


def _uncontracted(
    location: CodeLocation, child: Binding, table: Table, known: dict[dg.AssetKey, Binding]
) -> Binding | None:
    """The asset that builds a parent of which the reference gives only the name. It has no checks to block with."""
    keys = location.keys_by_ending.get(table.physical_name, [])
    if len(keys) != 1 or not is_materializable(location.assets_by_key.get(keys[0])):
        return None
    partitions = location.spec(keys[0]).partitions_def
    stand_in = Binding(contract=child.contract, table=table, key=keys[0], partitions=partitions, block=False)
    return known.setdefault(keys[0], stand_in)


def guarded_parents(
    location: CodeLocation, bindings: Sequence[Binding], key_checks: Mapping[Binding, Sequence[ForeignKeyCheck]]
) -> dict[dg.AssetKey, list[GuardedParent]]:
    parents = defaultdict(list)
    for binding in bindings:
        circular = [check for check in key_checks.get(binding, ()) if check.parent_is_downstream]
        for child in binding.children:
            # A table that is built from this one cannot be required to hold its keys beforehand.
            excused = {r.clause for r in circular if location.feeds(child, r.parent.key)}
            clauses = tuple(clause for clause in binding.clauses if clause.blocking and clause not in excused)
            if is_materializable(location.assets_by_key[child]):
                parents[child].append(GuardedParent(binding, clauses))
    return parents
