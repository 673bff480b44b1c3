"""What Dagster+ refuses to user code, read from the source of dagster-cloud. None of it is imported or run."""

import ast
import inspect
import sys
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path

import dagster as dg

import contracts_dagster

OURS, DAGSTERS = (str(Path(package.__file__).parent) for package in (contracts_dagster, dg))
CLASSES = {
    "event_log_storage": ("storage/event_logs/storage.py", "GraphQLEventLogStorage", "EventLogStorage"),
    "run_storage": ("storage/runs/storage.py", "GraphQLRunStorage", "RunStorage"),
    "schedule_storage": ("storage/schedules/storage.py", "GraphQLScheduleStorage", "ScheduleStorage"),
}


def source(path):
    return ast.parse(Path(distribution("dagster-cloud").locate_file(f"dagster_cloud/{path}")).read_text())


def functions(node):
    return {child.name: child for child in node.body if isinstance(child, ast.FunctionDef)}


def methods(module, name):
    return functions(next(node for node in module.body if isinstance(node, ast.ClassDef) and node.name == name))


def refuses(function):
    """It does nothing but raise, or return the error that it meant to raise."""
    last = function.body[-1]
    alone = len(function.body) - bool(ast.get_docstring(function)) == 1
    return alone and (isinstance(last, ast.Raise) or ast.unparse(last).startswith("return NotImplementedError"))


def dropped_arguments(function):
    used = {node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name)}
    return {argument.arg for argument in function.args.args[1:] + function.args.kwonlyargs} - used


def sent_fields(module, function):
    """The attributes that a method and the module's functions that it calls put into a query's variables."""
    called = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    bodies = [function, *(node for name, node in functions(module).items() if name in called)]
    dicts = (node for body in bodies for node in ast.walk(body) if isinstance(node, ast.Dict))
    return {node.attr for each in dicts for node in ast.walk(each) if isinstance(node, ast.Attribute)}


@dataclass
class Restricted:
    """Makes a real instance refuse what Dagster+ would. Calls are also noted, since an error may be swallowed."""

    instance: dg.DagsterInstance
    patch: object
    refused: list[str] = field(default_factory=list)
    allowed: set[str] = field(default_factory=set)
    ours: str = OURS

    def __post_init__(self):
        # The storage underneath is SQLite, which we know by a method that the storage of Dagster+ lacks.
        path, name, _ = CLASSES["event_log_storage"]
        assert "path_for_shard" not in methods(source(path), name)
        self.patch.setattr("contracts_dagster.orchestration.internals.storage.sqlite_files", lambda *_: [])
        for attribute, (path, name, base) in CLASSES.items():
            module, storage = source(path), getattr(self.instance, attribute)
            theirs = methods(module, name)
            interface = next(type_ for type_ in type(storage).__mro__ if type_.__name__ == base)
            for method, _ in inspect.getmembers(type(storage), inspect.isfunction):
                if not method.startswith("_"):
                    self._wrap(storage, method, module, theirs.get(method), getattr(interface, method, None))
        for name, function in methods(source("instance/__init__.py"), "DagsterCloudInstance").items():
            if refuses(function):
                self._hide(name, getattr(dg.DagsterInstance, name))

    def _wrap(self, storage, method, module, theirs, default):
        real = getattr(storage, method)

        def call(*arguments, **named):
            if not self._asked_by_us(sys._getframe(1)):
                return real(*arguments, **named)
            if theirs is None:
                # Dagster+ inherits the interface's method, which may refuse, or call others that do.
                if default is None:
                    self._refuse(method)
                try:
                    return default(storage, *arguments, **named)
                except NotImplementedError:
                    self._refuse(method)
            if refuses(theirs):
                self._refuse(method)
            for fault in _lost(inspect.signature(real).bind(*arguments, **named), module, theirs):
                self._refuse(f"{method}({fault})")
            self.allowed.add(method)
            return real(*arguments, **named)

        self.patch.setattr(storage, method, call)

    def _hide(self, name, real):
        def get(instance):
            if self._asked_by_us(sys._getframe(1)):
                self._refuse(name)
            return real.fget(instance)

        self.patch.setattr(dg.DagsterInstance, name, property(get))

    def _refuse(self, what):
        self.refused.append(what)
        raise NotImplementedError(f"Dagster+ refuses {what}")

    def _asked_by_us(self, frame):
        """Directly or through Dagster. What a SQL storage asks of itself, Dagster+ answers on its servers."""
        while frame:
            file = frame.f_code.co_filename
            inherited = file.endswith("base.py")
            if file.startswith(self.ours):
                return True
            if file != __file__ and not file.startswith(DAGSTERS):
                return False
            if "/_core/execution/" in file or ("/_core/storage/" in file and not inherited):
                return False
            frame = frame.f_back
        return False


def _lost(call, module, theirs):
    """The arguments, and the fields of a filter, that were given and would not reach the server."""
    kept = {argument.arg for argument in theirs.args.args + theirs.args.kwonlyargs} - dropped_arguments(theirs)
    names = dict(zip(call.signature.parameters, (it.arg for it in theirs.args.args[1:]), strict=False))
    for name, value in call.arguments.items():
        if value is not None and value is not call.signature.parameters[name].default:
            if name not in kept and names.get(name) not in kept:
                yield name
            if type(value).__name__.endswith("Filter"):
                given = {it for it in value._fields if getattr(value, it) not in (None, [], {}, ())}
                yield from sorted(given - sent_fields(module, theirs))
