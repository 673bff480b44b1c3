"""Findings as JUnit XML, one test case each."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from contracts_dagster.cli.findings import Finding
from contracts_dagster.cli.renderers.text import printable, sample_lines


def render(title: str, findings: Sequence[Finding], summary: str) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=printable(title))
    # Several CI servers fail a report that has no case.
    cases = findings or [Finding(level="pass", name=title, message=summary)]
    outcomes = Counter(_case(suite, finding, title) for finding in cases)
    counts = {"tests": len(cases), "failures": outcomes["failure"], "errors": outcomes["error"]}
    for element in (root, suite):
        element.attrib.update({key: str(n) for key, n in (counts | {"skipped": outcomes["skipped"]}).items()})
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + str(ElementTree.tostring(root, "us-ascii"), "ascii")


def _case(suite: ElementTree.Element, finding: Finding, title: str) -> str:
    name = printable(finding.name or f"{finding.place}: {finding.message}")
    case = ElementTree.SubElement(suite, "testcase", classname=printable(title), name=name)
    if finding.place:
        case.attrib.update(file=printable(finding.place.file), line=str(finding.place.line))
    lines = [f"{finding.word}: {finding.message}", *(f"Fix: {finding.fix}".split("\n") if finding.fix else ())]
    lines += sample_lines(finding.sample) if finding.sample and finding.sample.rows else ()
    # JUnit has no warning. One that could not run is skipped; any other passes, with its words in its output.
    tags = {"error": "error", "warning": "skipped"} if finding.word == "error" and finding.label else {}
    tag = ({"error": "failure", "skipped": "skipped"} | tags).get(finding.level, "system-out")
    attributes = {} if tag == "system-out" else {"message": printable(finding.message)}
    ElementTree.SubElement(case, tag, attributes).text = "\n".join(map(printable, lines))
    return tag
