import json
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
    [
        *((Verdict, f"{name}.json") for name in ("verdict", "passed", "stream", "stream_gap")),
        (Override, "override.json"),
    ],
)
def test_the_first_format_opens_whole(record, file):
    text = (STORED / file).read_text()
    assert holds(json.loads(record.loads(text).dumps()), json.loads(text))


def test_a_pass_is_stored_without_its_defaults():
    text = (STORED / "passed.json").read_text().strip()
    assert Verdict.loads(text).dumps() == text
