"""What the gate prints for a pull request, and what it finds in the tables that the branch built."""

import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pytest
import yaml

from tests.evolution.project import AMOUNT, GROSS, ID, consumer, sunset, v1, v2

ROOT = Path(__file__).parents[2]
C1, C2, BI = "v1.odcs.yaml", "v2.odcs.yaml", "bi.consumer.yaml"


@pytest.fixture
def redefined(project):
    project.commit({C1: v1(), BI: consumer()})
    project.write({C1: v1(ID, GROSS | {"description": "Gross <img> | @all\n::error::x"}, version="1.1.0")})
    return project


@pytest.fixture
def migrating(project):
    project.commit({C1: v1(), BI: consumer(), "ids.consumer.yaml": consumer("ids", columns=["t.id"], owner="ops")})
    project.write({C1: sunset(), C2: v2()})
    return project


def test_the_notice_says_what_who_when_and_how(migrating):
    notice = migrating.gate("--format", "markdown").out
    for line in (
        "### c 2.0.0 is a new major after 1.0.0",
        "- **Why:** Amounts moved.",
        "- **Who is affected:** bi-mart (analytics), ids (ops)",
        "- **By when:** c@&#8203;1 ends on 2030-03-01.",
        "- **How to migrate:** Read the ledger.",
        "| breaking | The column t.amount is gone. | bi-mart |",
        "| bi-mart (analytics) | ^1.0 | pinned | breaks: t.amount |",
        "| ids (ops) | ^1.0 | pinned | compatible |",
    ):
        assert line in notice.splitlines()


def test_the_matrix_is_in_the_text_and_the_json(migrating):
    assert re.search(r"bi-mart \(analytics\) +\^1.0 +pinned +breaks: t.amount", migrating.gate().out)
    matrix = json.loads(migrating.gate("--format", "json").out)["matrix"]
    assert [(c["consumer"], c["state"]) for c in matrix if c["version"] == "2.0.0"] == [
        ("bi-mart", "breaks"),
        ("ids", "compatible"),
    ]


def test_a_contracts_words_stay_text_in_the_notice(redefined):
    notice = redefined.gate("--format", "markdown").out
    assert "Gross &lt;img&gt; \\| @&#8203;all" in notice
    assert "<img>" not in notice


def test_annotations_stand_on_the_changed_lines(redefined):
    errors = re.findall(r"(?m)^::error(?: file=(.*?),line=(\d+))?", redefined.gate("--format", "github").out)
    keys = [Path(file).read_text().splitlines()[int(line) - 1].split('"')[1] for file, line in errors]
    assert keys == ["description", "version"]


def test_junit_fails_exactly_when_the_gate_is_closed(redefined):
    assert ElementTree.fromstring(redefined.gate("--format", "junit").out).get("failures") == "2"
    redefined.write({C1: sunset(), C2: v2()})
    assert ElementTree.fromstring(redefined.gate("--format", "junit").out).get("failures") == "0"


def warehouse(**tables):
    Path("w.duckdb").unlink(missing_ok=True)
    with duckdb.connect("w.duckdb") as database:
        for name, query in tables.items():
            database.execute(f"CREATE TABLE {name} AS {query}")


@pytest.mark.parametrize("source", [("--data", "w.duckdb"), ("--server", "ci")])
def test_code_that_drops_a_column_and_leaves_the_contract_alone_fails(project, source):
    servers = [{"server": "ci", "type": "duckdb", "database": str(project.root / "w.duckdb")}]
    project.commit({C1: v1(servers=servers), C2: v2(servers=servers)})
    warehouse(t="SELECT 'a' AS id, 1.5 AS amount", t_v2="SELECT 'a' AS id")
    assert project.gate(*source).code == 0
    warehouse(t="SELECT 'a' AS id", t_v2="SELECT 'a' AS id")
    result = project.gate(*source)
    assert (result.code, "amount.type" in result.out) == (1, True)
    warehouse(t="SELECT 'a' AS id, 1.5 AS amount")
    assert project.gate(*source).code != 0


def test_a_consumers_rule_runs_in_its_name_and_warns(project):
    rule = {"id": "filled", "element": "t.amount", "metric": "nullValues", "mustBe": 0}
    project.commit({C1: v1(ID, AMOUNT), C2: v2(), BI: consumer(quality=[rule])})
    Path("t.csv").write_text("id,amount\na,\n")
    result = project.gate("--data", "t=t.csv", "--format", "json")
    found = json.loads(result.out)
    assert (result.code, found["untested"]) == (0, ["c@2: t"])
    assert [c["name"] for c in found["reports"][0]["checks"] if c["status"] == "warn"] == ["bi_mart.amount.filled"]


@pytest.mark.parametrize(
    "source", [("--data", "tt=t.csv"), ("--data", "t.csv"), ("--server", "ci"), ("--data", "t=no.csv")]
)
def test_data_that_fits_no_table_does_not_open_the_gate(project, source):
    project.commit({C1: v1(), C2: v2()})
    Path("t.csv").write_text("id,amount\na,1\n")
    assert project.gate(*source).code == 2


def test_the_pre_commit_hooks_run(redefined):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    redefined.git("update-ref", "refs/remotes/origin/main", "HEAD")
    codes = {hook["id"]: redefined.cli(*hook["entry"].split()[1:], *hook["args"]).code for hook in hooks}
    assert codes == {"contracts-lint": 0, "contracts-gate": 1}


@pytest.mark.needs("actionlint")
def test_the_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", ROOT / "docs/contracts-workflow.yml"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_a_table_that_only_a_rule_reads_can_be_given(project):
    query = "SELECT count(*) FROM {object} WHERE id NOT IN (SELECT id FROM ledger)"
    ruled = AMOUNT | {"quality": [{"type": "sql", "query": query, "mustBe": 0}]}
    project.commit({C1: v1(ID, ruled), C2: v2()})
    Path("t.csv").write_text("id,amount\na,1\n")
    for known, code in (("a", 0), ("b", 1)):
        Path("ledger.csv").write_text(f"id,n\n{known},1\n")
        assert project.gate("--data", "t=t.csv", "--data", "ledger=ledger.csv").code == code
