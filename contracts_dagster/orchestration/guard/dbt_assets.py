"""A step of dbt models in waves: each test runs once, and a failure skips what one `dbt build` would skip."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import dagster as dg

from contracts_dagster.orchestration.guard.multi_assets import Keys, MultiAsset
from contracts_dagster.orchestration.guard.wave_plan import below
from contracts_dagster.orchestration.internals import dbt, subsets

_FAILURES = ("error", "fail", "runtime error")
_UNBUILT = (*_FAILURES, "skipped", "partial success")


class DbtAssets(MultiAsset):
    def __init__(self, context: dg.OpExecutionContext, project: dbt.Project) -> None:
        super().__init__(context)
        self._project = project
        self._ids = {key: dbt.unique_id_of(self.assets.get_asset_spec(key)) or "" for key in self.selected}
        self._run: set[str] = set()
        self._failed_tests: set[str] = set()
        self._old_results = set(dbt.run_results(context, project))

    @property
    def repeatable(self) -> bool:
        return not subsets.takes_values(self.assets.op)

    def narrowed(self, wave: Keys, built: Keys, left_out: Keys) -> subsets.Narrowed:
        """A test runs in the wave that builds the last of the models that it reads."""
        models, there = {self._ids[key] for key in wave}, wave | built
        tests = {test for test, read in self._tests.items() if test not in self._run and read <= there}
        self._run |= tests
        # dbt adds each test that reads a selected model, so only the others need naming.
        added = {it for model in models for it in self._project.manifest["child_map"].get(model, ()) if _is_test(it)}
        named = [test for test in tests if self._must_name(test, models)]
        exclude = self._selectors(added - tests) if tests or not added else ["resource_type:test"]
        # The function may select more for itself, but not what is held.
        exclude += self._selectors({self._ids[key] for key in left_out})
        checks = {self._checks[test] for test in tests if test in self._checks}
        return dbt.narrowed(self.context, wave, checks, self._selectors({*models, *named}), exclude)

    def watched(self, events: Iterator[Any]) -> Iterator[Any]:
        try:
            for event in events:
                # A test that is no check is reported as an observation.
                if isinstance(event, dg.AssetCheckResult | dg.AssetObservation):
                    status, test = (event.metadata.get(name) for name in ("status", "unique_id"))
                    if status and test and status.value in _FAILURES:
                        self._failed_tests.add(str(test.value))
                yield event
        finally:
            dbt.close_connections()

    def goes_on_after(self, error: Exception) -> bool:
        return dbt.is_dbt_error(error)

    def failed(self, missing: Keys, *, raised: bool) -> Keys:
        """With `raise_on_error=False` only dbt's results tell a failure from, say, a seed that `dbt run` passes by."""
        if raised or not missing:
            return missing
        files = set(dbt.run_results(self.context, self._project)) - self._old_results
        results = (result for file in files for result in json.loads(file.read_bytes())["results"])
        unbuilt = {result["unique_id"] for result in results if result["status"] in _UNBUILT}
        return {key for key in missing if self._ids[key] in unbuilt}

    def stopped_by_tests(self) -> Keys:
        """As in dbt, those that lie below everything that a failed test reads."""
        parents, stopped = self._project.manifest["parent_map"], set()
        for read in filter(None, map(parents.get, self._failed_tests)):
            stopped |= set.intersection(*(below([parent], parents) for parent in read))
        return {key for key, unique_id in self._ids.items() if unique_id in stopped}

    @cached_property
    def _checks(self) -> dict[str, dg.AssetCheckKey]:
        return dbt.checks_by_test(self.context)

    @cached_property
    def _tests(self) -> dict[str, set[dg.AssetKey]]:
        """Those that one call would run, each with the assets of this step that it reads."""
        nodes, keys = dbt.selected_nodes(self.context, self._project), {it: key for key, it in self._ids.items()}
        if nodes is None:
            nodes = {test for test, key in self._checks.items() if key in self.context.selected_asset_check_keys}
        return {
            test: {keys[it] for it in self._project.upstream(test) if it in keys} for test in filter(_is_test, nodes)
        }

    def _must_name(self, test: str, models: set[str]) -> bool:
        """Whether dbt might not add it by itself, under whichever indirect selection the user has chosen."""
        read = set(self._project.manifest["parent_map"].get(test, ()))
        return not read or not read <= models or os.getenv("DBT_INDIRECT_SELECTION") == "empty"

    def _selectors(self, unique_ids: set[str]) -> list[str]:
        return sorted(selector(self._project.node(it)["fqn"], self._folders) for it in unique_ids)

    @cached_property
    def _folders(self) -> set[str]:
        names = (".".join(node["fqn"]).split(".") for node in self._project.manifest["nodes"].values())
        return {".".join(parts[:i]) for parts in names for i in range(1, len(parts))}


def selector(fqn: list[str], folders: set[str]) -> str:
    """For this node alone. A plain name would select a folder of the same name too; a pattern must match whole."""
    name = ".".join(fqn)
    pattern = re.sub(r"[^\w.-]", "?", name)
    return f"{pattern[:-1]}[{name[-1]}]" if name in folders and pattern == name else pattern


def _is_test(unique_id: str) -> bool:
    return unique_id.startswith("test.")
