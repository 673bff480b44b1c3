"""The Dagster instance that a command or a step reads, and its folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import dagster as dg

from contracts_dagster.model import refusal
from contracts_dagster.orchestration.internals import storage

_FIX = "Set DAGSTER_HOME to the folder that holds your deployment's dagster.yaml."


@contextmanager
def open_instance(home: Path | None = None) -> Iterator[dg.DagsterInstance]:
    if home is None and not os.environ.get("DAGSTER_HOME"):
        raise refusal("DAGSTER_HOME", "It is not set, so there is no Dagster instance to read.", _FIX)
    home = home or Path(os.environ["DAGSTER_HOME"]).expanduser()
    # Dagster would make an empty instance in any folder, and an empty instance looks like good health.
    if not (home / "dagster.yaml").is_file() and not (home / "history").is_dir():
        raise refusal(str(home), "There is no Dagster instance here.", _FIX)
    try:
        instance = storage.instance_in(str(home.resolve()))
    except Exception as error:  # Each storage raises its own exceptions, with texts that may hold its password.
        cause = f"The Dagster instance could not be opened ({type(error).__name__})."
        raise refusal(str(home), cause, "Run `dagster instance info` for the details.") from error
    with instance:
        yield instance


@contextmanager
def held_open(instance: dg.DagsterInstance, run_id: str | None = None) -> Iterator[None]:
    """Makes queries cheaper on SQLite, by idle connections that block nobody.

    Dagster connects for each query, and the last connection to close folds the write-ahead log into the file. Hold a
    run's own file only briefly: the UI learns of new events by watching it change. Hold nothing while a user's
    function runs: if it copies the file, or forks, the connection loses its locks, and events are lost.
    """
    with ExitStack() as stack:
        for file in storage.sqlite_files(instance, run_id):
            with suppress(sqlite3.Error):
                idle = sqlite3.connect(f"{file.as_uri()}?mode=rw", timeout=0, check_same_thread=False, uri=True)
                stack.enter_context(closing(idle)).execute("PRAGMA schema_version").fetchall()
        yield


def storage_folder(instance: dg.DagsterInstance) -> Path:
    """Where the default IO manager keeps values."""
    return storage.storage_folder(instance)
