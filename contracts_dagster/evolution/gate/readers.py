"""The models, exposures and assets that a change reaches, and that no consumer file speaks for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from contracts_dagster.evolution.gate.consumers import hurts_readers, live_versions, pin_for
from contracts_dagster.evolution.gate.decision import GateResult
from contracts_dagster.evolution.gate.proposal import Proposal
from contracts_dagster.evolution.gate.snippets import yaml_scalar
from contracts_dagster.evolution.readers.dbt import places_of
from contracts_dagster.evolution.readers.flow import Origin
from contracts_dagster.evolution.readers.graph import Node, Pipeline, joined, readings, with_unlisted_parents
from contracts_dagster.evolution.shared_tables import MajorTable, same_tables
from contracts_dagster.model import Consumer, Contract, Table, Use, folded
from contracts_dagster.model.dbt_tables import DbtTable
from contracts_dagster.model.odcs.references import find_element

_READERS = ("model", "snapshot", "exposure", "asset")
_Changed = Mapping[Table, set[str | None]]
"""The paths of the changed columns. None is the table as a whole."""


@dataclass(frozen=True, kw_only=True)
class TableRead:
    contract: Contract
    table: Table
    columns: tuple[str, ...]
    """The changed ones that reach the reader. Empty where the table as a whole changed."""
    untraced: str
    """Why it is only known by table. Empty where it was traced by column."""

    def words(self) -> str:
        names = ", ".join(f"{self.table.name}.{path}" for path in self.columns)
        if self.untraced:
            maybe = f", and may read {names}" if names else ""
            return f"reads {self.table.name} of {self.contract.key}{maybe} (by table: {self.untraced})"
        return f"reads {names or self.table.name} of {self.contract.key} (by column)"

    def to_json(self) -> dict[str, Any]:
        head = {"contract": self.contract.id, "version": str(self.contract.version), "object": self.table.name}
        traced = {"traced": "table" if self.untraced else "column", "why": self.untraced or None}
        return head | {"columns": list(self.columns)} | traced


@dataclass(frozen=True, kw_only=True)
class ConsumerFile:
    file: str
    text: str
    exists: bool
    """Whether the consumer has a file already. `text` is then only its entries under `uses`."""


@dataclass(frozen=True, kw_only=True)
class UnregisteredReader:
    node: Node
    reads: tuple[TableRead, ...]
    through: tuple[str, ...]
    """Those of its parents by which the change comes. Empty where it reads the table itself."""
    consumer_file: ConsumerFile | None = None
    """None where no version is left to pin."""

    def words(self) -> str:
        node, through = self.node, f", through {', '.join(self.through)}" if self.through else ""
        about = ", ".join(filter(None, (node.project, node.owner)))
        reads = ", and ".join(read.words() for read in self.reads)
        return f"The {node.kind} {node.name}{f' ({about})' if about else ''} {reads}{through}."

    def to_json(self) -> dict[str, Any]:
        head = {key: getattr(self.node, key) for key in ("name", "kind", "project", "owner", "file")}
        consumer_file = self.consumer_file and {
            "file": self.consumer_file.file,
            "exists": self.consumer_file.exists,
            "text": self.consumer_file.text,
        }
        return head | {
            "reads": [it.to_json() for it in self.reads],
            "through": list(self.through),
            "consumer": consumer_file,
        }


@dataclass(frozen=True)
class Readers:
    unregistered: tuple[UnregisteredReader, ...]
    unlocated: tuple[str, ...]
    """The changed tables that no pipeline has, as `id@1: object`. Nothing is known of their readers."""

    def to_json(self) -> dict[str, Any]:
        return {"readers": [reader.to_json() for reader in self.unregistered], "unlocated": list(self.unlocated)}


def find_readers(result: GateResult, pipelines: Sequence[Pipeline], folder: str) -> Readers:
    proposal, changed = result.proposal, _changed(result)
    owners = {table: c for c in proposal.base if changed.keys() & c.tables for table in c.tables}
    held = defaultdict[str, list[Table]](list)
    table_nodes = {table: list(_table_nodes(contract, table)) for table, contract in owners.items()}
    for table, contract in owners.items():
        for id_ in dict.fromkeys([*_holders(pipelines, contract, table), *(node.id for node in table_nodes[table])]):
            held[id_].append(table)
    stand_ins = {node.id: node for found in table_nodes.values() for node in found}
    nodes = with_unlisted_parents(joined(pipelines), stand_ins.values())
    found = readings(nodes, held)
    majors = {*owners.values(), *(c for it in owners.values() for c in proposal.head.versions(it.id))}
    own = {(id_, c.id) for c in majors for pipeline in pipelines for id_ in _own_tables(pipeline, c, nodes)}

    readers, origins = [], defaultdict[str, set[Origin]](set)
    for id_, reading in found.items():
        node, taken = nodes[id_], {it for it in reading.reads if (id_, owners[it.table].id) not in own}
        hits = (_table_read(owners[table], table, paths, taken) for table, paths in changed.items())
        reads = tuple(it for it in hits if it and not _is_registered(node, it, proposal))
        if reads and node.kind in _READERS:
            tables = {read.table for read in reads}
            carriers = [
                it for it in node.parents if it in found and tables & {o.table for o in found[it].flow.everything}
            ]
            through = tuple(nodes[it].name for it in carriers if not tables.intersection(held.get(it, ())))
            readers.append(UnregisteredReader(node=node, reads=reads, through=through))
            origins[_slug(node.name)] |= {it for it in taken if owners[it.table] in {read.contract for read in reads}}
    # Namesakes, such as a model and its exposure, are one consumer.
    offers = {_slug(it.node.name): it.node for it in reversed(readers)}
    files = {name: _consumer_file(node, origins[name], owners, proposal, folder) for name, node in offers.items()}
    read = {parent for node in nodes.values() for parent in node.parents}
    located = {table for id_, tables in held.items() if id_ not in stand_ins or id_ in read for table in tables}
    return Readers(
        tuple(replace(reader, consumer_file=files[_slug(reader.node.name)]) for reader in readers),
        tuple(f"{owners[table].key}: {table.name}" for table in changed if table not in located),
    )


def _holders(pipelines: Sequence[Pipeline], contract: Contract, table: Table) -> list[str]:
    return [id_ for pipeline in pipelines for id_ in pipeline.holders(contract, table)]


def _own_tables(pipeline: Pipeline, contract: Contract, nodes: Mapping[str, Node]) -> list[str]:
    """The nodes that are the contract's own tables, and so are no readers of it. A namesake is not among them."""
    holders = [list(pipeline.holders(contract, table)) for table in contract.tables]
    only_reads = any(nodes[id_].kind == "source" for ids in holders for id_ in ids)
    return [] if only_reads else [ids[0] for ids in holders if len(ids) == 1]


def _table_nodes(contract: Contract, table: Table) -> Iterator[Node]:
    """Nodes for the table itself, which SQL may name with no `ref` or `source`."""
    for own in dict.fromkeys([table.stored_name, table.qualified or table.stored_name]):
        for place in places_of(contract, table, own) or [DbtTable(table.name, own.name, "", None, exact=False)]:
            yield Node(id=f"{contract.key}: {place}", name=table.name, kind="table", table=place)


def _changed(result: GateResult) -> _Changed:
    """What changes in each table of the base, since those are what readers read today."""
    proposal, found = result.proposal, defaultdict[Table, set[str | None]](set)
    for review in result.reviews:
        old, ends = review.old or review.contract, review.event == "removed" or review.contract.status == "retired"
        for table in old.tables if old.in_service and review.event != "added" else ():
            successors = [it for it in same_tables(proposal.head, MajorTable(old, table)) if it.contract.in_service]
            if ends and not successors:
                found[table].add(None)
            for change in () if ends else filter(hurts_readers, review.changes):
                is_shared = review.event == "new-major" and any(it.contract is review.contract for it in successors)
                if change.table == table.name or (change.table is None and not is_shared):
                    found[table].update(change.columns or [None])
    for compared in result.built.compared:
        paths: set[str | None] = {change.column.path for change in compared.changed}
        paths |= {None} if not isinstance(compared.outcome, str) and compared.outcome.lost_rows else set()
        if paths:
            base = next(it for it in proposal.base if it.key == compared.old.key)
            found[base.table(compared.table.name)] |= paths
    return dict(found)


def _table_read(contract: Contract, table: Table, changed: set[str | None], origins: set[Origin]) -> TableRead | None:
    tops = {part.path: column.path for column in table.columns for part in column.walk()}
    wanted = {tops.get(path or "") for path in changed}
    # A path that the base lacks is that of a new column, which nobody reads yet.
    hits = [it for it in origins if it.table is table and (None in changed or (it.column and it.column in wanted))]
    if not hits:
        return None
    traced = [it for it in hits if not it.untraced]
    # One sure column must not hide the others that it may read.
    sure = {it.column for it in traced}
    doubts = sorted(it.untraced for it in hits if it.column not in sure)
    reached = {it.column for it in hits}
    columns = tuple(path for path in tops if path in changed and tops[path] in reached)
    why = "" if traced and None in changed else next(iter(doubts), "")
    return TableRead(contract=contract, table=table, columns=columns, untraced=why)


def _slug(name: str) -> str:
    """`bi-mart`, `bi_mart` and `bi/mart` are one name."""
    return re.sub(r"[\W_]+", "_", folded(name)).strip("_") or "reader"


def _is_registered(node: Node, read: TableRead, proposal: Proposal) -> bool:
    """Whether the gate names a consumer of its name, or of its project's, as hurt by all that it reads."""
    names = {_slug(name) for name in (node.name, *node.other_names, node.project) if name}
    own = MajorTable(read.contract, read.table)
    uses: list[tuple[Contract, Use]] = [
        (contract, use)
        for registry in (proposal.base, proposal.head)
        for contract in (read.contract, *registry.versions(read.contract.id))
        if contract.key == read.contract.key or any(it.contract is contract for it in same_tables(registry, own))
        for consumer, use in registry.uses_of(contract)
        if _slug(consumer.name) in names
    ]
    paths: Sequence[str | None] = read.columns or [None]
    return all(any(use.reads_in(contract, read.table.name, path) for contract, use in uses) for path in paths)


def _consumer_file(
    node: Node, origins: set[Origin], owners: Mapping[Table, Contract], proposal: Proposal, folder: str
) -> ConsumerFile | None:
    """A file that lists all that the reader takes from the contract, so that the next change finds it too."""
    name = _slug(node.name)
    known = next((it for it in proposal.head.consumers if _slug(it.name) == name), None)
    contracts = dict.fromkeys(
        contract for table, contract in owners.items() if any(it.table is table for it in origins)
    )
    read = {it.table for it in origins}

    def is_needed(contract: Contract) -> bool:
        """Not where it reads only tables that a newer one of these majors shares."""
        others = (same_tables(proposal.base, MajorTable(contract, it)) for it in contract.tables if it in read)
        return not all(
            any(it.table in read and it.contract.version > contract.version for it in same) for same in others
        )

    uses = [
        line for contract in filter(is_needed, contracts) for line in _use_lines(contract, origins, known, proposal)
    ]
    if not uses:
        return None
    if known:
        return ConsumerFile(file=known.document.file, text="\n".join(uses), exists=True)
    head = [f"consumer: {yaml_scalar(node.name)}", *([f"owner: {yaml_scalar(node.owner)}"] if node.owner else [])]
    return ConsumerFile(file=f"{folder}/{name}.consumer.yaml", text="\n".join([*head, "uses:", *uses]), exists=False)


def _use_lines(old: Contract, origins: set[Origin], known: Consumer | None, proposal: Proposal) -> list[str]:
    live = [it for it in live_versions(proposal.head, old.id) if it.published]
    if not (now := next((it for it in live if it.key == old.key), live[-1] if live else None)):
        return []
    names = []
    for table in old.tables:
        own = [it for it in origins if it.table is table]
        read = [column.path for column in table.columns if any(it.column == column.path for it in own)]
        whole = not read or (len(read) == len(table.columns) and any(it.untraced for it in own))
        names += ([table.name] if whole else [f"{table.name}.{path}" for path in read]) if own else []
    pin = pin_for(old) if now.key == old.key and old.version.major else pin_for(now)
    if now.key != old.key:
        names = [name for name in names if find_element(now.document, now.tables, name)]
    for use in (use for use in (known.uses if known else ()) if use.pins(now) and use.columns):
        names, pin = [*(use.columns or ()), *names], str(use.pin)
    columns = [f"    columns: [{', '.join(map(yaml_scalar, dict.fromkeys(names)))}]"] if names else []
    return [f"  - contract: {yaml_scalar(old.id)}", f'    version: "{pin}"', *columns]
