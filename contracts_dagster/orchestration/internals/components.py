"""Loads the definitions below a component."""

from typing import Any

import dagster as dg
from dagster.components.core.decl import DefsFolderDecl, build_component_decls_from_directory_items
from dagster.components.core.defs_module import ComponentPath


def definitions_below(context: dg.ComponentLoadContext) -> dg.Definitions:
    """What a component's folder holds. Dagster looks below a `defs.yaml` only for its own folder component."""
    outer = context.component_tree
    tree = dg.ComponentTree(
        defs_module=outer.defs_module,
        project_root=outer.project_root,
        terminate_autoloading_on_keyword_files=outer.terminate_autoloading_on_keyword_files,
    )
    here = ComponentPath.from_path(context.path)
    # Dagster renamed a component's `path` to `loc` during 1.13.
    root: Any = tree.decl_load_context
    renamed = hasattr(root, "for_component_loc")
    inner = root.for_component_loc(here) if renamed else root.for_component_path(here)
    place: dict[str, Any] = {"loc" if renamed else "path": here}
    children = build_component_decls_from_directory_items(inner, None)
    folder = DefsFolderDecl(context=inner, children=children, source_tree=None, component_file_model=None, **place)
    tree.state_tracker.set_cache_data(ComponentPath.from_path(tree.defs_module_path), component_decl=folder)
    return tree.build_defs(here)
