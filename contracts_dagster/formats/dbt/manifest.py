"""A dbt project as its `manifest.json` and `catalog.json` describe it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from contracts_dagster.formats.importing.draft import ImportRequest
from contracts_dagster.model import folded, refusal
from contracts_dagster.model.dbt_tables import adapter_dialect, manifest_path, owner_name
from contracts_dagster.model.names import QualifiedName, split_qualified

Node = dict[str, Any]
_DEFAULT_SCHEMAS = {"duckdb": "main", "postgres": "public"}
_TARGET = "__target_schema__"


def setting(node: Node, key: str) -> Any:
    """dbt has moved many keys into `config`, and manifests have them in either place."""
    return (node.get("config") or {}).get(key) or node.get(key)


@dataclass(frozen=True)
class Manifest:
    path: str
    data: Node
    catalog: Node

    @property
    def adapter(self) -> str:
        return self.data["metadata"].get("adapter_type") or "duckdb"

    @property
    def dialect(self) -> str:
        return adapter_dialect(self.adapter)

    @property
    def project(self) -> str | None:
        name: str | None = self.data["metadata"].get("project_name")
        return name

    @cached_property
    def tables(self) -> dict[str, Node]:
        """By the name that --object takes: `orders` for the latest version, `orders.v1`, `source_name.table`."""
        found = {}
        # Where a package has a namesake of the project's own, the project's wins.
        for node in sorted(self.data["nodes"].values(), key=self.is_own):
            if node.get("resource_type") in ("model", "seed", "snapshot"):
                if node.get("version") is not None:
                    found[f"{node['name']}.v{node['version']}"] = node
                if str(node.get("version")) == str(node.get("latest_version")):
                    found[node["name"]] = node
        sources = (self.data.get("sources") or {}).values()
        return found | {f"{node['source_name']}.{node['name']}": node for node in sources}

    def is_own(self, node: Node) -> bool:
        return not self.project or node.get("package_name") == self.project

    @cached_property
    def object_names(self) -> dict[str, str]:
        """By unique id. No two are alike, so that a reference finds its own among all the contracts of a project."""
        names: dict[str, str] = {}
        taken = set()
        for name, node in sorted(self.tables.items(), key=lambda named: "." in named[0]):
            spelled = name.replace(".", "_")
            while node["unique_id"] not in names:
                if folded(spelled) not in taken:
                    taken.add(folded(names.setdefault(node["unique_id"], spelled)))
                spelled += f"_{node['resource_type']}"
        return names

    def stored_name(self, node: Node) -> QualifiedName:
        """Without the schema and the database that go without saying."""
        name, schema = node.get("alias") or node.get("identifier") or node["name"], node.get("schema")
        if (database := node.get("database")) and self._usual_database not in (None, database):
            return QualifiedName(name, schema, database)
        return QualifiedName(name, None if schema == _DEFAULT_SCHEMAS.get(self.adapter) else schema)

    def in_any_target(self, node: Node, spelled: Callable[[QualifiedName], str] = str) -> str:
        """Its stored name, with a variable for the target's part of the schema. A source's is the same everywhere."""
        stored, target = self.stored_name(node), self._target_schema
        custom = (node.get("config") or {}).get("schema")
        if node["resource_type"] == "source" or not target or stored.schema not in (target, f"{target}_{custom}"):
            return spelled(stored)
        marked = stored._replace(schema=_TARGET + stored.schema.removeprefix(target))
        return spelled(marked).replace(_TARGET, f"${{DBT_SCHEMA:-{target}}}", 1)

    @cached_property
    def _target_schema(self) -> str | None:
        """dbt builds a node there, or with the node's own schema as a suffix."""
        found: Counter[str] = Counter()
        for node in self.data["nodes"].values():
            config, schema = node.get("config") or {}, node.get("schema") or ""
            suffix = f"_{config['schema']}" if config.get("schema") else ""
            if re.fullmatch(r"[\w-]+", schema) and schema.endswith(suffix) and not config.get("target_schema"):
                found[schema.removesuffix(suffix)] += 1
        return max(found, key=lambda schema: found[schema], default=None)

    @cached_property
    def _usual_database(self) -> str | None:
        """The target's. Tests are built there, like any model that names no other."""
        usual = (node for node in self.data["nodes"].values() if not (node.get("config") or {}).get("database"))
        return next((node["database"] for node in usual if node.get("database")), None)

    def stored_columns(self, node: Node) -> list[Node]:
        stored = (self.catalog.get("nodes") or {}) | (self.catalog.get("sources") or {})
        return sorted(stored.get(node["unique_id"], {}).get("columns", {}).values(), key=lambda each: each["index"])

    def tests_of(self, node: Node) -> list[Node]:
        return self._tests.get(node["unique_id"], [])

    @cached_property
    def _tests(self) -> dict[str, list[Node]]:
        disabled = [
            node | {"config": (node.get("config") or {}) | {"enabled": False}}
            for nodes in (self.data.get("disabled") or {}).values()
            for node in nodes
        ]
        found = defaultdict(list)
        for test in [*self.data["nodes"].values(), *disabled]:
            if test.get("resource_type") == "test":
                for subject in self._subjects(test):
                    found[subject].append(test)
        return found

    def _subjects(self, test: Node) -> list[str]:
        if test.get("attached_node"):
            return [test["attached_node"]]
        read, generic = (test.get("depends_on") or {}).get("nodes") or [], test.get("test_metadata")
        # A test on a source is attached to no node, and may read others.
        named = generic and self.find(str((generic.get("kwargs") or {}).get("model", "")))
        return [named["unique_id"]] if named else read[-1:] if generic else read

    def find(self, reference: str) -> Node | None:
        """What a `ref()`, a `source()` or a table's name stands for."""
        if not (call := re.search(r"\b(ref|source)\s*\(([^()]*)\)", reference)):
            name, schema, _ = split_qualified(reference.strip()) or QualifiedName(reference.strip())
            alike = [node for node in self.tables.values() if folded(self.stored_name(node).name) == folded(name)]
            return next(
                (node for node in alike if not schema or folded(node.get("schema") or "") == folded(schema)), None
            )
        version = re.search(r"""\b(?:v|version)\s*=\s*["']?([\w.]+)""", call[2])
        names = re.findall(r"""["']([^"']+)["']""", call[2][: version.start()] if version else call[2])
        name = ".".join(names if call[1] == "source" else names[-1:])
        return self.tables.get(f"{name}.v{version[1]}" if version else name)

    def owner(self, node: Node) -> str | None:
        group = setting(node, "group")
        groups = (entry.get("owner") for entry in (self.data.get("groups") or {}).values() if entry["name"] == group)
        meta = (node.get("source_meta") or {}) | (node.get("meta") or {}) | (setting(node, "meta") or {})
        return owner_name(meta.get("owner") or next(groups, None))


def read_manifest(source: str) -> Manifest:
    """From a manifest, or a project that has one."""
    path = manifest_path(Path(source))
    data = None if path.suffix in (".yml", ".yaml", ".sql") else ImportRequest(str(path)).json()
    if not isinstance(data, dict) or not all(isinstance(data.get(key), dict) for key in ("nodes", "metadata")):
        raise refusal(str(path), "This is not a dbt manifest.", "Run `dbt parse`, and give target/manifest.json.")
    catalog = ImportRequest(str(beside)).json() if (beside := path.with_name("catalog.json")).is_file() else {}
    return Manifest(str(path), data, catalog)
