"""Lets a component have the files and folders beside its `defs.yaml` as children in the component tree.

Dagster does that only for its own folder component, and tells the two kinds apart before any of our code has a say.
So importing this module teaches the declaration of a YAML component to list children. It lists none unless the
component is an `Enclosing`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster.components.core.decl import ComponentDecl, YamlDecl, build_component_decls_from_directory_items

_BELOW = "_contracts_below"
_usual_children = YamlDecl.iterate_child_component_decls


class Enclosing:
    """Marks a component that builds its definitions from `definitions_below`."""


def definitions_below(context: dg.ComponentLoadContext) -> dg.Definitions:
    """The tree itself loads them, and so only once, whoever else asks for them."""
    places = map(_place, _below(context.component_decl))
    return dg.Definitions.merge(*map(context.build_defs, places))


def set_afterwards(context: dg.ComponentLoadContext) -> Iterator[tuple[Path, str]]:
    """Each attribute that `post_processing` sets on this component's assets once it is built, and in which folder."""
    for declared in _tree(context.component_tree.find_root_decl()):
        if (model := getattr(declared, "component_file_model", None)) is None:
            continue
        folder = declared.context.path
        if _place(declared) == _place(context.component_decl) or folder in context.path.parents:
            for step in (model.post_processing or {}).get("assets") or ():
                yield from ((folder, name) for name in step.get("attributes") or ())


def enclosing_folders(context: dg.ComponentLoadContext) -> list[Path]:
    """Of every `Enclosing` component that the project declares in YAML."""
    declared = (each for each in _tree(context.component_tree.find_root_decl()) if isinstance(each, YamlDecl))
    return [each.context.path for each in declared if issubclass(each.component_type, Enclosing)]


def _tree(declared: Any) -> Iterator[Any]:
    yield declared
    for child in declared.iterate_child_component_decls():
        yield from _tree(child)


def _place(declared: Any) -> Any:
    # Dagster renamed a component's `path` to `loc` during 1.13.
    return getattr(declared, "loc", None) or declared.path


def _below(declared: Any) -> list[Any]:
    if _BELOW not in vars(declared):
        found = build_component_decls_from_directory_items(declared.context, declared.component_file_model)
        vars(declared)[_BELOW] = list(found.values())
    children: list[Any] = vars(declared)[_BELOW]
    return children


def _children(self: ComponentDecl[Any]) -> Iterator[ComponentDecl[Any]]:
    # A component of the user's may also build ours, with its own context.
    encloses = _BELOW in vars(self) or issubclass(self.component_type, Enclosing)
    return iter(_below(self)) if encloses else _usual_children(self)


YamlDecl.iterate_child_component_decls = _children  # type: ignore[method-assign]
