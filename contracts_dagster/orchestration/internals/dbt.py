"""What dagster-dbt and dbt do not make public. Neither is imported until an asset turns out to come from them."""

import copy
import gc
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import dagster as dg

from contracts_dagster.orchestration.internals.subsets import Narrowed, subset

Node = Mapping[str, Any]
"""A model, seed, snapshot, source or test, as the manifest has it."""
_SELECTION = ("dagster_dbt/select", "dagster_dbt/exclude", "dagster_dbt/selector")
_UNIQUE_ID = "dagster_dbt/unique_id"


@dataclass(frozen=True, eq=False)
class Project:
    manifest: Mapping[str, Any]
    translator: Any
    project: Any

    def node(self, unique_id: str) -> Node:
        sections = (self.manifest.get(name) or {} for name in ("nodes", "sources", "unit_tests"))
        return next((section[unique_id] for section in sections if unique_id in section), {})

    def upstream(self, unique_id: str) -> set[str]:
        """The assets and sources that a node reads, through any ephemeral models."""
        return set(_asset_utils().get_upstream_unique_ids(self.manifest, self.node(unique_id)))

    def key(self, unique_id: str) -> dg.AssetKey:
        key: dg.AssetKey = self.translator.get_asset_spec(self.manifest, unique_id, self.project).key
        return key


def project_of(spec: dg.AssetSpec) -> Project | None:
    wrapper, translator = (spec.metadata.get(f"dagster_dbt/{name}") for name in ("manifest", "dagster_dbt_translator"))
    if wrapper is None or translator is None or unique_id_of(spec) is None:
        return None
    return Project(wrapper.manifest, translator, spec.metadata.get("dagster_dbt/project"))


def unique_id_of(spec: dg.AssetSpec | dg.AssetCheckSpec) -> str | None:
    found: str | None = (spec.metadata or {}).get(_UNIQUE_ID)
    return found


def checks_by_test(context: dg.OpExecutionContext) -> dict[str, dg.AssetCheckKey]:
    """The checks that dagster-dbt reports from this step: the selected ones, and those of the sources that it reads."""
    assets = context.assets_def
    sources = _asset_utils().get_checks_on_sources_upstream_of_selected_assets(assets, context.selected_asset_keys)
    specs = map(assets.get_spec_for_check_key, {*context.selected_asset_check_keys, *sources})
    return {unique_id: spec.key for spec in specs if (unique_id := unique_id_of(spec))}


def selected_nodes(context: dg.OpExecutionContext, project: Project) -> AbstractSet[str] | None:
    """What one call of dbt would select for this step. None where that is just the run's own assets and checks."""
    given = map(context.op.tags.get, _SELECTION)
    arguments, indirect = _asset_utils().get_subset_selection_for_context(
        context, project.manifest, *given, project.translator, None
    )
    if indirect == "empty":
        return None
    flags = dict(zip(arguments[::2], arguments[1::2], strict=True))
    select, exclude, selector = (flags.get(f"--{name}", "") for name in ("select", "exclude", "selector"))
    utils = import_module("dagster_dbt.utils")
    try:
        return set(utils.select_unique_ids(select, exclude, selector, project.project, project.manifest))
    except dg.DagsterError:
        # Without dbt Core or a DbtProject nothing can evaluate a selection, so this one is a list of assets.
        own = (unique_id_of(context.assets_def.get_asset_spec(key)) for key in context.selected_asset_keys)
        return {child for unique_id in own for child in project.manifest["child_map"].get(unique_id, ())}


def narrowed(
    context: dg.OpExecutionContext,
    keys: Collection[dg.AssetKey],
    checks: AbstractSet[dg.AssetCheckKey],
    select: Collection[str],
    exclude: Collection[str],
) -> Narrowed:
    """A context for which dagster-dbt passes dbt exactly this selection.

    For a subset it would write its own, which can name no test that is not a check, and exclude none. For what looks
    like a whole definition it passes on the op's tags.
    """
    part = subset(context.assets_def, keys, checks)
    # The user's own may leave out what is neither an asset nor a check, such as unit tests.
    exclude = [*exclude, *filter(None, [context.op.tags.get(_SELECTION[1])])]
    outputs = {"keys_by_output_name": part.keys_by_output_name}
    outputs_of_checks = {"check_specs_by_output_name": part.check_specs_by_output_name}
    members = {f"{prefix}{name}": it for name, it in (outputs | outputs_of_checks).items() for prefix in ("", "node_")}
    whole = copy.copy(part)
    whole.__class__ = type(type(part).__name__, (type(part),), members)
    return Narrowed(
        context, whole, checks, dict(zip(_SELECTION, (" ".join(select), " ".join(exclude), ""), strict=True))
    )


def is_dbt_error(error: BaseException) -> bool:
    return isinstance(error, import_module("dagster_dbt.errors").DagsterDbtCliRuntimeError)


def run_results(context: dg.OpExecutionContext, project: Project) -> Iterator[Path]:
    """Those that dbt has written for this op in this run, unless it was given a target path of the user's own."""
    resource_class = import_module("dagster_dbt").DbtCliResource
    resources = (it for it in context.resources.original_resource_dict.values() if isinstance(it, resource_class))
    for folder in {Path(it.project_dir) for it in (*resources, project.project) if it}:
        target = folder / os.getenv("DBT_TARGET_PATH", "target")
        yield from target.glob(f"{context.op.name}-{context.run.run_id[:7]}-*/run_results.json")


def close_connections() -> None:
    """`fetch_row_counts` and `fetch_column_metadata` leave theirs open, and on DuckDB that locks the file."""
    if factory := sys.modules.get("dbt.adapters.factory"):
        factory.cleanup_connections()
    if duckdb := sys.modules.get("dbt.adapters.duckdb.connections"):
        duckdb.DuckDBConnectionManager.close_all_connections()
        gc.collect()


def _asset_utils() -> Any:
    return import_module("dagster_dbt.asset_utils")
