"""Past incidents are found without reading the journal's other entries, whichever release wrote them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from contracts_dagster.incidents import stored
from contracts_dagster.incidents.state import JournalEntry, TrackerState
from contracts_dagster.orchestration.event_log import events, journal
from contracts_dagster.orchestration.event_log.incidents import last_resolved
from contracts_dagster.orchestration.event_log.pruning.prune import prune

SAMPLE = (Path(__file__).parents[1] / "stored" / "incidents-1" / "entry.json").read_text()


@pytest.fixture
def instance(monkeypatch):
    monkeypatch.setattr(journal, "_INDEXED", 4)
    monkeypatch.setattr(journal, "_SEARCHED", 10)
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def write(instance, pattern):
    """`o` is an entry of the first release, and `n` one of today. Capitals resolve. Returns those, newest first."""
    sample, ids = stored.loads(JournalEntry, SAMPLE, "entry"), []
    for n, kind in enumerate(pattern):
        ids[:0] = [str(n)] * kind.isupper()
        resolved = (replace(sample.state.open[0], id=str(n)),) * kind.isupper()
        # `x` is of a tick that ran beside the one before it, and did not see its entry.
        if kind not in "xX":
            seen = next((it.id for it in journal.entries(instance)), 0)
            index = journal._index(instance, sample.cursor.journal)
        cursor = replace(sample.cursor, backlogs={}, entry=seen)
        entry = replace(sample, cursor=cursor, state=TrackerState(), alerts=(), resolved=resolved, resolved_in=None)
        if kind in "nN":
            journal.write_entry(instance, entry)
        else:
            metadata = {journal.ENTRY: stored.dumps(replace(entry, resolved_in=index if kind in "xX" else None))}
            events.observe(instance, dg.AssetObservation(journal.JOURNAL, None, metadata, cursor.journal))
    return ids


def found(instance):
    return [incident.id for incident in last_resolved(instance, journal.last_entries(instance))]


@pytest.mark.parametrize(
    "pattern",
    [
        "nnn",
        "oOoOo",
        "Nn" * 11,
        "Oo" * 9 + "nNn",
        "O" + "o" * 30 + "n",
        "O" + "o" * 30 + "NNNNNNn",
        "oO" + "o" * 9 + "nn",
        "NnNOonNoOn",
        "nNx",
        "Nxn",
        "NNXxnn",
        "NNXNxNXX" * 2 + "n",
    ],
)
def test_every_resolution_is_found_before_and_after_a_prune(instance, pattern):
    ids = write(instance, pattern)
    assert found(instance) == ids
    pruned = prune(instance, datetime.now(UTC) + timedelta(days=1))
    assert pruned.counts["journal entries"] == sum(map(str.islower, pattern[:-1]))
    assert found(instance) == ids
    write(instance, "n")
    assert found(instance) == ids


def test_an_entry_in_pieces_is_kept_or_pruned_whole(instance, monkeypatch):
    monkeypatch.setattr(journal, "LONGEST_TEXT", 200)
    ids = write(instance, "nNnn")
    assert prune(instance, datetime.now(UTC) + timedelta(days=1)).counts["journal entries"] == 2
    pieces = [it.metadata[journal._PIECE].value.split() for it in events.observations(instance, journal.JOURNAL)]
    counts = {id_: int(count) for id_, _, count, _ in pieces}
    assert (found(instance), len(counts), sum(counts.values())) == (ids, 2, len(pieces))


@pytest.mark.parametrize("pattern", ["N" + "n" * 40, "oO" + "o" * 35 + "nnnnn", "o" * 35 + "nnnnn"])
def test_quiet_entries_are_not_read(instance, monkeypatch, pattern):
    ids, read, of = write(instance, pattern), [], events.LogEvent.of
    monkeypatch.setattr(events.LogEvent, "of", lambda record: read.append(record) or of(record))
    assert (found(instance), len(read)) == (ids, len(ids) + 1)


@pytest.mark.parametrize(("split", "others"), [("N", "nn"), ("N", "n"), ("n", "n"), ("n", "Nn")])
def test_a_prune_takes_no_piece_of_an_entry_with_another_that_was_written_meanwhile(
    instance, monkeypatch, split, others
):
    monkeypatch.setattr(journal, "LONGEST_TEXT", 200)
    observe = events.observe

    def interrupted(*given):
        observe(*given)
        monkeypatch.setattr(events, "observe", observe)
        write(instance, others)

    monkeypatch.setattr(events, "observe", interrupted)
    write(instance, split)
    needed = [it for n, it in enumerate(journal.entries(instance)) if it.resolves or not n]
    prune(instance, datetime.now(UTC) + timedelta(days=1))
    assert list(journal.entries(instance)) == needed
    counts = [it.metadata[journal._PIECE].value.split()[2] for it in events.observations(instance, journal.JOURNAL)]
    assert sum(1 / int(count) for count in counts) == pytest.approx(len(needed))


def test_the_pieces_of_an_entry_that_was_cut_short_are_pruned(instance, monkeypatch):
    pieces = journal._pieces
    with monkeypatch.context() as patch:
        patch.setattr(journal, "LONGEST_TEXT", 200)
        patch.setattr(journal, "_pieces", lambda text: pieces(text)[:-1])
        write(instance, "N")
    ids = write(instance, "Nn")
    prune(instance, datetime.now(UTC) + timedelta(days=1))
    assert (found(instance), len(list(events.observations(instance, journal.JOURNAL)))) == (ids, 2)
