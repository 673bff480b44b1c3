"""What the API says of datasets and tables. It is free, and each query of INFORMATION_SCHEMA would be billed."""

import re
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from google.api_core.exceptions import Forbidden, NotFound
from google.cloud import bigquery
from sqlglot import exp

from contracts_dagster.engines.bigquery.jobs import ONCE
from contracts_dagster.model import EngineError, Unavailable
from contracts_dagster.model.trees import table_named

Resource = Mapping[str, Any]
"""A table, as the REST API gives it."""
_Name = tuple[str, str, str]


@dataclass
class Tables:
    client: bigquery.Client
    send: Callable[..., Any]
    project: str
    dataset: str | None
    """Both are those of a table that is named without them."""
    known: dict[_Name, Resource] = field(default_factory=dict)
    filters: dict[_Name, str] = field(default_factory=dict)
    """For views, the columns on which BigQuery has demanded a filter."""
    named: set[_Name] = field(default_factory=set)
    """The tables that it was asked about."""

    def name(self, table: exp.Table) -> _Name:
        return table.catalog or self.project, table.db or self.dataset or "", table.name

    def get(self, table: exp.Table) -> Resource:
        """Empty for a name that only a query understands, such as one with a wildcard. Raises MissingTable."""
        project, dataset, own = name = self.name(table)
        if not dataset and "." not in own:
            raise no_dataset(own)
        if not (re.fullmatch(r"[\w.:-]+", project) and re.fullmatch(r"\w+", dataset) and re.fullmatch(r"[\w -]+", own)):
            return {}
        self.named.add(name)
        if name not in self.known:
            reference = bigquery.DatasetReference(project, dataset).table(own)
            self.known[name] = self.send(own, lambda _: self.client.get_table(reference, **ONCE)).to_api_repr()
        return self.known[name]

    def find(self, table: exp.Table) -> Resource:
        """Empty too where it cannot be described, which the query that reads it will say."""
        try:
            return self.get(table)
        except Unavailable:
            raise
        except EngineError:
            return {}

    def location(self) -> str | None:
        """That of a table that it was asked about, or else of its dataset. None where this user cannot find out."""
        for project, dataset, own in [name for name in self.named if name[1]]:
            if found := self.find(table_named(own, dataset, project)).get("location"):
                return str(found)
        if not (self.dataset and re.fullmatch(r"[\w.:-]+ \w+", f"{self.project} {self.dataset}")):
            return None
        reference = bigquery.DatasetReference(self.project, self.dataset)
        try:
            return self.send(self.dataset, lambda _: self.client.get_dataset(reference, **ONCE)).location or None
        except Unavailable:
            raise
        except EngineError:
            return None

    def forget(self, table: exp.Table) -> None:
        self.named.add(name := self.name(table))
        self.known.pop(name, None)

    def required_filter(self, table: exp.Table) -> str | None:
        """The column without a filter on which it refuses to be read."""
        stored = self.find(table)
        hive = stored.get("externalDataConfiguration", {}).get("hivePartitioningOptions", {})
        by = stored.get("timePartitioning") or stored.get("rangePartitioning") or {}
        if any(each.get("requirePartitionFilter") for each in (stored, by, hive)):
            return str(by.get("field") or next(iter(hive.get("fields", ())), "_PARTITIONTIME"))
        return self.filters.get(self.name(table))

    def listed(self) -> list[tuple[str, str, bool]]:
        """As `Connection.relations`, for its own project and those of the tables that it was asked about."""
        projects = {self.project, *(project for project, _, _ in self.named)}
        found = [each for project in sorted(projects) for each in self.within(self.datasets(project), project)]
        # A user may have the right to read a table, and not to list its dataset.
        seen = {each[:2] for each in found}
        for project, dataset, own in [name for name in self.named if name[1] and name[1:] not in seen]:
            if stored := self.find(table_named(own, dataset, project)):
                found.append((dataset, own, stored["type"].endswith("VIEW")))
        return found

    def datasets(self, project: str | None = None) -> list[str]:
        listed = self.send("datasets", lambda _: list(self.client.list_datasets(project or self.project, **ONCE)))
        return [each.dataset_id for each in listed]

    def within(self, datasets: Collection[str], project: str | None = None) -> list[tuple[str, str, bool]]:
        """As `Connection.relations`. A dataset that is gone, or that this user may not list, has none."""

        def listed(dataset: str) -> list[tuple[str, str, bool]]:
            with suppress(Forbidden, NotFound):
                found = self.client.list_tables(
                    bigquery.DatasetReference(project or self.project, dataset), page_size=1000, **ONCE
                )
                return [(dataset, each.table_id, each.table_type.endswith("VIEW")) for each in found]
            return []

        def all_listed(_: object) -> list[tuple[str, str, bool]]:
            with ThreadPoolExecutor(8) as pool:
                return [each for tables in pool.map(listed, datasets) for each in tables]

        return list(self.send("tables", all_listed))


def no_dataset(table: str) -> EngineError:
    return EngineError(f"nothing says which dataset {table} is in. Give the contract a server with a `dataset`")
