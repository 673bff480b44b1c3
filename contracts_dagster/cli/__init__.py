"""The `contracts` command: arguments in, text out."""

import atexit
import gc
import os
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module

import typer

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers import text
from contracts_dagster.model import ContractError
from contracts_dagster.model.secrets import without_secrets

# The module of each, which has a function or a Typer app named `NAME_command`. Only the one in use is imported.
COMMANDS = {
    **dict.fromkeys(("lint", "test"), "checking"),
    "probe": "probe",
    **dict.fromkeys(("init", "import", "export", "publish"), "formats"),
    "pull": "pull",
    **dict.fromkeys(("diff", "gate", "log"), "changes"),
    **dict.fromkeys(("sign", "verify", "codeowners"), "ownership"),
    "incidents": "incidents",
    "catalog": "catalog",
    "prune": "prune",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: it holds. 1: a breach, a lint error, a breaking change. 2: the command could not do its job."""
    if argv is None:
        # Loading contracts makes many small objects and few cycles. Collecting at the usual pace costs a third more.
        gc.set_threshold(100_000)
        # Or Python would search all of its modules for cycles as it exits, for a sixth of a second.
        atexit.register(gc.freeze)
        # NumPy would start a thread on each core for linear algebra, and each spins for a while.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Arrow's allocator would give back its pages each second, and the system then clears them for the next block.
        os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10000")
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        application(arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS)(arguments, "contracts")
    except SystemExit as exit_:
        return exit_.code if isinstance(exit_.code, int) else int(exit_.code is not None)
    except ContractError as error:
        text.show([Finding.of(without_secrets(problem)) for problem in error.problems], stderr=True)
        return 2
    except OSError as error:
        print(f"error: {error.filename or 'contracts'}: {error.strerror or error}.", file=sys.stderr)
        return 2
    except Exception as error:
        # Python's own exit code for a crash is 1, which CI would read as a verdict.
        if os.environ.get("CONTRACTS_DEBUG"):
            raise
        cause = f"contracts stopped on a fault of its own ({type(error).__name__}), so nothing was judged."
        print(f"error: {cause} Run it again with CONTRACTS_DEBUG=1 to see where.", file=sys.stderr)
        return 2
    return 0


def application(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        help="Data contracts that Dagster enforces.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for name in names:
        command = getattr(import_module(f"{__name__}.{COMMANDS[name]}"), f"{name}_command")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("contracts-dagster"))
        raise typer.Exit


def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass
