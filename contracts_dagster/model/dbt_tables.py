"""What the gate, the import and Dagster all read of a dbt manifest: above all, where a model or a source is."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contracts_dagster.model.names import folded

_FOLDS = {"postgres": str.lower, "redshift": str.lower, "snowflake": str.upper}
"""What an adapter's database makes of a name without quotes."""
_IGNORES_CASE = ("athena", "databricks", "duckdb", "snowflake", "spark", "trino")
_MANY_DATABASES = ("athena", "bigquery", "databricks", "snowflake", "trino")
"""Those whose connections reach every database, so that the one which a resource starts in says nothing."""
_DIALECTS = {"sqlserver": "tsql", "synapse": "tsql", "fabric": "tsql", "glue": "spark", "mariadb": "mysql"}
"""sqlglot's names for the adapters that it calls otherwise."""


@dataclass(frozen=True)
class DbtTable:
    name: str
    """What the project calls it."""
    identifier: str
    """What the database calls it."""
    schema: str
    database: str | None
    """None in the database that the project builds in, which may have had another name where it was parsed."""
    exact: bool = True
    """Whether a contract must spell its names in the same case."""

    def is_called(self, name: str) -> bool:
        return self._is(self.identifier, name)

    def is_in(self, schema: str, database: str | None = None) -> bool:
        return self._is(self.schema, schema) and not (
            database and self.database and not self._is(self.database, database)
        )

    def _is(self, own: str, name: str) -> bool:
        return own == name or (not self.exact and folded(own) == folded(name))


def manifest_path(given: Path) -> Path:
    """From the path of a manifest, of its folder, or of its project."""
    if not given.is_dir():
        return given
    return given / "manifest.json" if (given / "manifest.json").exists() else given / "target" / "manifest.json"


def adapter_dialect(adapter: str) -> str:
    """sqlglot's name for an adapter's dialect. Empty if it knows none."""
    import sqlglot

    name = _DIALECTS.get(adapter, adapter)
    return name if sqlglot.Dialect.get(name) else ""


def owner_name(owner: Any) -> str | None:
    """An owner may be a name, a list of names, or a mapping with a `name` or an `email`."""
    owner = owner.get("name") or owner.get("email") if isinstance(owner, dict) else owner
    return str(owner[0] if isinstance(owner, list) else owner) if owner else None


def target_database(manifest: Mapping[str, Any]) -> str | None:
    nodes = manifest["nodes"].values()
    counts = Counter(node.get("database") for node in nodes if not node.get("config", {}).get("database"))
    return next((database for database, _ in counts.most_common(1)), None)


def dbt_table(manifest: Mapping[str, Any], node: Mapping[str, Any], target: str | None) -> DbtTable | None:
    settings = (node.get("meta"), node.get("source_meta"), node.get("config"), node.get("config", {}).get("meta"))
    # dbt-duckdb reads such a source from files, and no table has its name.
    if not node.get("schema") or any("external_location" in (it or ()) for it in settings):
        return None
    adapter = manifest.get("metadata", {}).get("adapter_type")

    def stored(name: str) -> str:
        bare = name.strip('"`')
        is_quoted = f'"{bare}"' in (node.get("relation_name") or (f'"{bare}"' if adapter != "snowflake" else name))
        return bare if is_quoted or adapter not in _FOLDS else _FOLDS[adapter](bare)

    named = node.get("database") and (adapter in _MANY_DATABASES or node["database"] != target)
    database = stored(node["database"]) if named else None
    identifier = node.get("identifier") or node.get("alias") or node["name"]
    exact = adapter not in _IGNORES_CASE
    return DbtTable(node["name"], stored(identifier), stored(node["schema"]), database, exact)
