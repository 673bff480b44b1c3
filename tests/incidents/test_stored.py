"""What earlier releases stored must stay readable. Add samples to tests/stored; never change one."""

import json
from dataclasses import MISSING, fields, is_dataclass
from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest

import contracts_dagster
from contracts_dagster import Webhook
from contracts_dagster.incidents import stored
from contracts_dagster.incidents.alert import Alert, BreachDetail
from contracts_dagster.incidents.requests import REQUEST_TYPES
from contracts_dagster.incidents.state import Cursor, JournalEntry
from contracts_dagster.model.problems import ContractError
from contracts_dagster.orchestration.alerts.evaluation import URL_VARIABLE
from contracts_dagster.orchestration.event_log import journal
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from tests.incidents.shop import START, Sensor

SAMPLES = Path(__file__).parents[1] / "stored" / "incidents-1"
TYPES = {"cursor": Cursor, "entry": JournalEntry} | {
    name.removeprefix("contracts/"): kind for name, kind in REQUEST_TYPES.items()
}


def within(sample, now):
    if isinstance(sample, dict):
        return all(key in now and within(value, now[key]) for key, value in sample.items())
    return len(sample) == len(now) and all(map(within, sample, now)) if isinstance(sample, list) else sample == now


NAMES = sorted(path.stem for path in SAMPLES.iterdir() if path.stem != "pieces")


def loaded(name, text=None):
    return stored.loads(TYPES[name.partition("-")[0]], text or (SAMPLES / f"{name}.json").read_text(), name)


def used(value):
    """Each field within it, and whether it has another value than its default."""
    if is_dataclass(value):
        for it in fields(value):
            default = it.default if it.default_factory is MISSING else it.default_factory()
            yield f"{type(value).__name__}.{it.name}", getattr(value, it.name) != default
            yield from used(getattr(value, it.name))
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ():
        yield from used(inner)


def test_every_field_is_in_a_sample():
    found = {pair for name in NAMES for pair in used(loaded(name))}
    assert sorted(name for name, _ in found if (name, True) not in found) == []
    assert set(TYPES) <= set(NAMES)


def test_an_entry_in_pieces_is_read_whole(instance):
    for metadata in json.loads((SAMPLES / "pieces.json").read_text()):
        instance.report_runless_asset_event(dg.AssetObservation(journal.JOURNAL, None, metadata, "1c168adb00d2"))
    assert [written.entry() for written in journal.entries(instance)] == [loaded("entry-full")]


@pytest.mark.parametrize("name", NAMES)
def test_each_sample_is_read_with_nothing_lost_even_beside_a_later_field(name):
    sample = json.loads((SAMPLES / f"{name}.json").read_text())
    value = loaded(name, json.dumps(sample | {"added_later": 1}))
    assert within(sample, {"format": 1, **stored.plain(value)})


@pytest.mark.parametrize("read", [journal.StoredEntry.entry, journal.StoredEntry.changes])
def test_a_journal_entry_of_a_later_format_is_refused_in_plain_words(read):
    with pytest.raises(ContractError, match=r"a stored journal entry\b.*It has format 99"):
        read(journal.StoredEntry(1, "journal", '{"format": 99}'))


def test_a_sensor_goes_on_from_a_stored_cursor_and_journal(instance, hook):
    entry, cursor = json.loads((SAMPLES / "entry.json").read_text()), (SAMPLES / "cursor.json").read_text()
    # The sample's storage ids are those of another instance.
    entry["cursor"] |= {"backlogs": {}, "positions": {name: {} for name in entry["cursor"]["positions"]}}
    metadata = {journal.ENTRY: json.dumps(entry)}
    instance.report_runless_asset_event(
        dg.AssetObservation(journal.JOURNAL, None, metadata, entry["cursor"]["journal"])
    )
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, now=START + timedelta(hours=1))
    sensor.cursor = cursor
    sensor.judge(partition="2030-01-01")
    sensor.tick()
    assert [(page["event"], page["test"]) for page in hook.taken if page["page"]] == [
        ("resolved", False),
        ("opened", True),
        ("opened", False),
        ("resolved", False),
    ]
    assert [incident.failing for incident in read_incidents(instance) if incident.failing] == [("region.few_nulls",)]


def test_the_manual_names_every_key_of_a_webhook():
    manual = (Path(__file__).parents[2] / "docs" / "incidents.md").read_text()
    keys = {"format", "text", URL_VARIABLE, *(field.name for kind in (Alert, BreachDetail) for field in fields(kind))}
    assert [key for key in sorted(keys) if f"`{key}`" not in manual] == []


def test_each_key_under_which_events_were_stored_is_still_known():
    source = "".join(path.read_text() for path in Path(contracts_dagster.__file__).parent.rglob("*.py"))
    assert [key for key in (SAMPLES.parent / "event-keys.txt").read_text().split() if f'"{key}"' not in source] == []
