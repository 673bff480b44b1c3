from xml.etree import ElementTree

from markdown_it import MarkdownIt

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers import github, junit, markdown, text
from contracts_dagster.model.problems import Place
from contracts_dagster.model.report import Sample

AWKWARD = "<b>x</b> & [a](http://e.example) `c` | @team *s* 100%\n::error::no \x1b[2J\x00"
FINDINGS = [
    Finding(
        level="error",
        label="fail",
        name=AWKWARD,
        message=AWKWARD,
        place=Place("a,b.yaml", 3),
        fix="Paste:\n  key: ```",
        sample=Sample(("a|b",), ((AWKWARD,), (None,))),
    ),
    Finding(level="error", label="error", name="broken", message="could not run"),
    Finding(level="warning", name="late", message="is late"),
    Finding(level="skipped", name="prose", message="is prose"),
    Finding(level="pass", name="fine", message=AWKWARD),
]


def test_junit_counts_each_outcome_and_is_well_formed():
    suite = ElementTree.fromstring(junit.render("c", FINDINGS, "done").encode()).find("testsuite")
    assert suite.attrib == {"name": "c", "tests": "5", "failures": "1", "errors": "1", "skipped": "1"}
    assert suite.find("testcase/failure").get("message").startswith("<b>x</b> & ")


def test_github_gives_one_annotation_a_finding():
    lines = github.render("c", FINDINGS, "done").splitlines()
    assert [line.split()[0] for line in lines] == ["::error", "::error", "::warning", "::notice", "Result:"]
    assert lines[0].startswith("::error file=a%2Cb.yaml,line=3,title=")
    assert "100%25%0A::error::no" in lines[0]


def test_markdown_keeps_text_as_text():
    html = MarkdownIt().enable("table").render(markdown.render(AWKWARD, FINDINGS, "done"))
    assert not any(tag in html for tag in ("<b>", "<a ", "<em>"))
    assert html.count("<td>") == 4
    assert "<pre><code>  key: ```" in html
    assert "@team" not in markdown.escaped(AWKWARD)


def test_a_value_cannot_drive_the_terminal(capsys):
    text.show(FINDINGS)
    shown = capsys.readouterr().out
    assert "\\x1b[2J" in shown
    assert "\n::error" not in shown
