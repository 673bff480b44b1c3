"""Leaves out the tests whose programs are missing, and with `--quick` the slow ones, and names them at the end."""

import os
import shutil
import textwrap
from collections import Counter, defaultdict
from pathlib import Path

import pytest

SLOW = "slow; `make test ARGS=tests` runs them too"


def installed(program):
    if program == "postgres":
        return bool(shutil.which("initdb") or list(Path("/usr/lib/postgresql").glob("*/bin/initdb")))
    return bool(shutil.which(program) or shutil.which(program, path="/usr/sbin"))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for program in (program for mark in item.iter_markers("needs") for program in mark.args):
        if not installed(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}, which is not installed")
    if item.config.getoption("quick") and item.get_closest_marker("slow"):
        pytest.skip(SLOW)


def pytest_terminal_summary(terminalreporter):
    files = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[-1].removeprefix("Skipped: ")
        files[reason][report.nodeid.partition("::")[0].removeprefix("tests/")] += 1
    if files:
        terminalreporter.section("left out")
    for reason, counts in sorted(files.items()):
        terminalreporter.line(f"{counts.total()} left out: {reason}", bold=True)
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()))
        terminalreporter.line(textwrap.fill(listed, 120, initial_indent="  ", subsequent_indent="  "))
