"""Finds what Python source takes from Dagster. mypy says which class each attribute belongs to."""

import ast
import inspect
import os
import re
import sys
from dataclasses import dataclass
from enum import Enum
from functools import cache
from importlib import import_module

import dagster as dg
from dagster._annotations import is_public
from mypy import build, nodes, types
from mypy.options import Options
from mypy.server.subexpr import get_subexpressions

INNER_MODULE = re.compile(r"dagster\.\w[\w.]*|dagster_shared[\w.]*")
EXPORTED = {name: value for name, value in vars(dg).items() if name[0] != "_" and not inspect.ismodule(value)}


@dataclass(frozen=True)
class Use:
    module: str
    owner: str
    """A class, a module, or `?` where the type is not known."""
    name: str
    public: bool


def dagster_uses(paths):
    """`paths` holds each module's file by its name."""
    options = Options()
    options.cache_dir, options.follow_imports, options.ignore_missing_imports = os.devnull, "skip", True
    options.per_module_options = {f"{name}.*": {"follow_imports": "normal"} for name in ("dagster", "dagster_shared")}
    options.check_untyped_defs = options.export_types = options.preserve_asts = True
    result = build.build([build.BuildSource(str(path), name) for name, path in paths.items()], options)
    uses = set()
    for module, path in paths.items():
        text = path.read_text()
        found = (*_spelled_out(ast.parse(text)), *_attributes(result.files[module], result.types))
        suspects = _only_private("import dagster" in text)
        uses |= {Use(module, *use) for use in found if use[0] != "?" or use[1] in suspects}
    return uses


def _spelled_out(tree):
    """Imports, and names that are given as strings."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "", False) for alias in node.names if INNER_MODULE.fullmatch(alias.name))
        elif isinstance(node, ast.ImportFrom) and (node.module == "dagster" or INNER_MODULE.match(node.module or "")):
            for alias in node.names:
                yield node.module, alias.name, node.module == "dagster" and alias.name in EXPORTED
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("attr", "attrgetter", "import_module")):
            for name in (arg.value for arg in node.args if isinstance(arg, ast.Constant) and type(arg.value) is str):
                yield "import" if INNER_MODULE.fullmatch(name) else "?", name, False


def _attributes(tree, type_of):
    for node in get_subexpressions(tree):
        if isinstance(node, nodes.SuperExpr) and node.info:
            yield from _member(node.info, node.name)
        elif isinstance(node, nodes.MemberExpr) and isinstance(getattr(node.expr, "node", None), nodes.MypyFile):
            if node.expr.node.fullname == "dagster":
                yield "dagster", node.name, node.name in EXPORTED
        elif isinstance(node, nodes.MemberExpr):
            yield from _of_type(type_of.get(node.expr), node.name)


def _of_type(type_, name):
    match type_ := types.get_proper_type(type_):
        case types.UnionType():
            for item in type_.items:
                yield from _of_type(item, name)
        case (
            types.TupleType(partial_fallback=inner) | types.TypeType(item=inner) | types.TypeVarType(upper_bound=inner)
        ):
            yield from _of_type(inner, name)
        case types.Instance():
            yield from _member(type_.type, name)
        case types.FunctionLike() if type_.is_type_obj():
            yield from _member(type_.type_object(), name)
        case types.AnyType() if not (type_.source_any or type_).missing_import_name:
            yield "?", name, False


def _member(info, name):
    home = info.get_containing_type_info(name)
    if home and INNER_MODULE.match(home.fullname):
        nearest = next(base for base in info.mro if INNER_MODULE.match(base.fullname))
        yield nearest.name, name, _is_public(getattr(import_module(nearest.module_name), nearest.name), name)


def _is_public(class_, name):
    """Marked `@public`, or a field of a record or a member of an enum that `dagster` exports."""
    if any(is_public(vars(base)[name]) for base in class_.__mro__ if name in vars(base)):
        return True
    fields = [*getattr(class_, "_fields", ()), *getattr(class_, "__dataclass_fields__", ())]
    fields += class_.__members__ if issubclass(class_, Enum) else ()
    return name in fields and name[0] != "_" and EXPORTED.get(class_.__name__) is class_


@cache
def _only_private(inner_classes_too):
    """Where the type is not known the name must tell: one of several words, which is public on no class of Dagster."""
    modules = [module for name, module in list(sys.modules.items()) if inner_classes_too and INNER_MODULE.match(name)]
    classes = {c for names in (EXPORTED, *map(vars, modules)) for c in names.values() if isinstance(c, type)}
    members = [
        (c, name) for c in classes for base in c.__mro__ if INNER_MODULE.match(base.__module__) for name in vars(base)
    ]
    names = {name for _, name in members if "_" in name and not name.startswith("__")}
    return names - {name for class_, name in members if name in names and _is_public(class_, name)}
