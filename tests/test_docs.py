"""The manual's examples run, its links lead somewhere, and its command reference is the program's own.

Each page runs from top to bottom in a copy of the example. After its language a block may say `skip`, `file=NAME` to
be written there instead of run, or `exit=N` for the code that it must end with.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from contracts_dagster.cli import COMMANDS, application
from contracts_dagster.cli.formats import export_command
from contracts_dagster.model.document import parse_document
from contracts_dagster.model.odcs.contracts import read_contract

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GIT = {f"GIT_{who}_{key}": "docs@example.com" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    for match in re.finditer(r"^```(\w+)(.*)\n((?:.*\n)*?)```$", page.read_text(), re.MULTILINE):
        yield match[1], dict(word.partition("=")[::2] for word in match[2].split()), match[3]


def copy_of_the_example(folder):
    for name in ("contracts", "example"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("definitions.py", "dagster.yaml", "workspace.yaml", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    with duckdb.connect(folder / "warehouse.duckdb") as db:
        db.execute((ROOT / "example" / "shop.sql").read_text())
        db.execute("CREATE TABLE orders AS FROM shop_export")
        db.execute("CREATE TABLE orders_v2 AS SELECT * EXCLUDE amount, (amount * 100)::BIGINT net_cents FROM orders")
        db.table("orders").write_parquet(str(folder / "orders.parquet"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {key: value for key, value in os.environ.items() if key != "SSH_AUTH_SOCK"}
    env |= GIT | {"PATH": path, "HOME": str(folder), "PYTHONPATH": str(folder)}
    subprocess.run("git init -qb main && git add . && git commit -qm base", shell=True, cwd=folder, env=env, check=True)
    return env


@pytest.mark.slow
@each_page
def test_examples_run(page, tmp_path):
    env = copy_of_the_example(tmp_path)
    for language, options, text in blocks(page):
        if language == "yaml" and "skip" not in options:
            document = parse_document(text, page.name)
            if "apiVersion" in document.data:
                read_contract(document)
        if "file" in options:
            (tmp_path / options["file"]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / options["file"]).write_text(text)
        elif language == "python" and "skip" in options:
            compile(text, page.name, "exec")
        elif language in ("python", "sh") and "skip" not in options:
            (tmp_path / "block.py").write_text(text)
            command = [sys.executable, "block.py"] if language == "python" else ["bash", "-eo", "pipefail", "-c", text]
            done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, input="")
            assert done.returncode == int(options.get("exit", 0)), f"{text}\n{done.stdout}\n{done.stderr}"
            assert "Traceback" not in done.stderr


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], target


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def command_lines():
    """Each command as the words that call it, subcommands included."""
    groups = {group.name: group.typer_instance for group in application(list(COMMANDS)).registered_groups}
    for name in COMMANDS:
        yield [name]
        for inner in groups[name].registered_commands if name in groups else ():
            yield [name, inner.name or inner.callback.__name__]


def test_the_command_reference_is_the_programs_own_help(cli, monkeypatch):
    """REWRITE_DOCS=1 brings the page up to date."""
    monkeypatch.setenv("COLUMNS", "200")
    # The help names every installed engine, and the tests install one of their own.
    [dialect] = export_command.__annotations__["dialect"].__metadata__
    monkeypatch.setattr(dialect, "help", dialect.help.replace(", sqlite", ""))
    page = ROOT / "docs" / "commands.md"
    sections = [f"## {' '.join(words)}\n\n```text\n{cli(*words, '--help').out}```\n" for words in command_lines()]
    current = "\n".join([page.read_text().partition("\n## lint\n")[0], *sections])
    if os.environ.get("REWRITE_DOCS"):
        page.write_text(current)
    assert page.read_text() == current
