import os
import re
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import dagster as dg
import pytest

from contracts_dagster.orchestration.event_log.incidents import read_incidents
from tests.browser import browser, page  # noqa: F401
from tests.dagster_dev import dagster_dev, picture, show_dagster
from tests.incidents.servers import Hook

ROOT = Path(__file__).parents[2]
BAD_LOAD = """
import sys, pathlib
from example.runs import shop_in
with shop_in(pathlib.Path(sys.argv[1])) as shop:
    for faulty in (False, False, True):
        shop.load(faulty)
        shop.run_scheduled_checks()
"""
TICK = """
import sys, pathlib
from example.runs import shop_in
with shop_in(pathlib.Path(sys.argv[1])) as shop:
    shop.tick()
"""
# The example's own schedule could repair the table while the test looks at it.
UNSCHEDULED = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
import dagster as dg
import definitions
full = definitions.defs
shop = dg.Definitions(assets=full.assets, asset_checks=full.asset_checks, resources=full.resources, jobs=full.jobs)
"""


@pytest.mark.slow
def test_the_demo_tells_the_whole_story():
    done = subprocess.run([sys.executable, "-m", "example.demo"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    good, bad, blocked, paged, repair, few, many, gate = re.split(r"\n\d\. ", " ".join(done.stdout.split("\n     ")))[
        1:
    ]
    assert "revenue" in good
    assert "FAIL" not in good
    assert "FAIL orders amount.range: 41 of 25,902 rows have amount <= 0" in bad
    assert "25,902 rows, 0 of them bad" in bad
    assert "built: nothing" in blocked
    assert (paged.count("`opened`"), repair.count("`resolved`")) == (2, 2)
    assert "died" not in paged
    assert "held back" not in repair
    assert "WARN scans grams.range: 3 of 1,000" in few and "FAIL" not in few
    assert "received `notice`" in few and "`opened`" not in few
    assert "scans now has 3,997 rows, 0 of them bad" in few
    assert "scans_diverted has 3 rows, which broke grams.range" in few
    assert "FAIL scans diverted" in many and "scans still has 3,997 rows" in many
    assert "orders.amount differs in 25,902 of 25,902 shared rows, by a factor of 1.25;" in gate
    assert "Hurts: bi-mart" in gate and "No change to 3 contracts" in gate and "1 refusal" in gate
    assert gate.endswith("exit code 1\n")


@pytest.mark.slow
def test_the_seeded_history_pages_nobody_then_or_later(tmp_path):
    with Hook() as hook:
        script = "import sys, pathlib, example.dev; example.dev.seed(pathlib.Path(sys.argv[1]))"
        env = os.environ | {"ONCALL_URL": hook.url}
        subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT, env=env, check=True)
        subprocess.run([sys.executable, "-c", TICK, tmp_path], cwd=ROOT, env=env, check=True)
        assert hook.attempts == 0
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        assert {incident.asset for incident in read_incidents(instance)} >= {"orders", "scans"}


def test_the_example_warns_only_of_channels_that_have_no_route():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", ".*The channel .* has no route")
        dg.Definitions.validate_loadable(runpy.run_path(str(ROOT / "definitions.py"))["defs"])


def test_the_example_passes_lint_and_the_gate_after_its_end_of_life(cli, tmp_path, monkeypatch):
    subprocess.run(["cp", "-r", ROOT / "contracts", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "base"]):
        subprocess.run([*git, *arguments], check=True)
    assert "0 errors, 0 warnings" in cli("lint", "contracts").out
    assert cli("gate", "--base", "HEAD", "--now", "2099-01-01").code == 0


@pytest.fixture
def dagster_ui(tmp_path):
    subprocess.run([sys.executable, "-c", BAD_LOAD, tmp_path], cwd=ROOT, check=True)
    (tmp_path / "shop.py").write_text(UNSCHEDULED)
    with dagster_dev(tmp_path, "-f", "shop.py", "-a", "shop", WAREHOUSE=str(tmp_path / "warehouse.duckdb")) as url:
        yield url


@pytest.mark.needs("chromium")
def test_the_dagster_ui_shows_the_failed_check_its_rows_and_the_freshness(dagster_ui, page):  # noqa: F811
    show_dagster(page)
    page.goto(f"{dagster_ui}/assets/orders?view=checks&checkDetail=amount.range")
    page.get_by_text("41 of 25,902 rows have amount <= 0").first.wait_for()
    picture(page, "check")
    assert page.get_by_role("cell", name=re.compile(r"^ORD-\d+$")).count() >= 3

    page.goto(f"{dagster_ui}/assets/orders")
    page.get_by_text("Net order value, excluding tax.").first.wait_for()
    page.get_by_text(re.compile("more than 30 min")).first.wait_for()
    picture(page, "asset")
    assert page.get_by_text(re.compile("orders.team")).first.is_visible()
