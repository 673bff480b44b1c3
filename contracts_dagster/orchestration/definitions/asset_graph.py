"""The asset graph of a user's Python file, for the catalog."""

import runpy
import sys
import warnings
from pathlib import Path

import dagster as dg

from contracts_dagster.catalog.history import AssetGraph
from contracts_dagster.model.problems import ContractError, refusal
from contracts_dagster.orchestration.internals.assets import asset_name


def defined_graph(file: Path) -> AssetGraph:
    """The file must define one `Definitions`. It is run, as Dagster would run it."""
    if not file.is_file():
        raise refusal(str(file), "There is no such file.", "Name the Python file that holds your `Definitions`.")
    searched = list(sys.path)
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    try:
        # Its warnings are for whoever deploys it, who sees them each time Dagster loads it.
        with warnings.catch_warnings(action="ignore"):
            specs = _definitions(file).resolve_all_asset_specs()
    except ContractError:
        raise
    except Exception as error:  # It is the user's code, which may raise anything.
        cause = f"It could not be loaded: {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise refusal(str(file), cause, f"Run `dagster definitions validate -f {file}` for the details.") from error
    finally:
        sys.path[:] = searched
    return {asset_name(spec.key): [asset_name(dep.asset_key) for dep in spec.deps] for spec in specs}


def _definitions(file: Path) -> dg.Definitions:
    names = runpy.run_path(str(file), run_name=file.stem)
    named = names.get("defs")
    # `@dg.definitions` makes a function of it.
    found = [named() if callable(named) else named] if named is not None else names.values()
    definitions = [value for value in found if isinstance(value, dg.Definitions)]
    if len(definitions) != 1:
        raise refusal(str(file), f"It has {len(definitions)} `Definitions`.", "Name the one to read `defs`.")
    return definitions[0]
