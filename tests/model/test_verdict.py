import json
from dataclasses import fields
from pathlib import Path

import pytest

from contracts_dagster.model.verdict import Override, Verdict

STORED = Path(__file__).parents[1] / "stored" / "verdicts-1"


def holds(written, stored):
    """Later releases may write more fields, but lose none."""
    if isinstance(stored, dict):
        return all(key in written and holds(written[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(written) == len(stored) and all(map(holds, written, stored))
    return written == stored


@pytest.mark.parametrize(
    ("record", "file"),
    [(Override if path.stem == "override" else Verdict, path.name) for path in sorted(STORED.iterdir())],
)
def test_the_first_format_opens_whole(record, file):
    text = (STORED / file).read_text()
    assert holds(json.loads(record.loads(text).dumps()), json.loads(text))


def test_a_pass_is_stored_without_its_defaults():
    text = (STORED / "passed.json").read_text().strip()
    assert Verdict.loads(text).dumps() == text


def test_every_field_of_a_verdict_is_in_a_sample():
    verdicts = [Verdict.loads(path.read_text()) for path in STORED.iterdir() if path.stem != "override"]
    for values in (verdicts, [outcome for verdict in verdicts for outcome in verdict.outcomes]):
        assert [it.name for it in fields(values[0]) if all(getattr(v, it.name) == it.default for v in values)] == []
