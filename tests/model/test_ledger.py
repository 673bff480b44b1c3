"""The state of a table from its facts, and what that means for a reader. A history is written as a line of words."""

import random
from copy import deepcopy
from datetime import UTC, datetime

import pytest

from contracts_dagster.incidents import stored
from contracts_dagster.model import Outcome, Verdict
from contracts_dagster.model.ledger.assessment import Reader, Terms, assess
from contracts_dagster.model.ledger.facts import Materialization, Unreadable, Window, Write
from contracts_dagster.model.ledger.state import TableState, table_state
from tests.contract_files import contract

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CLAUSE = "amount.range"
CLAUSES = contract(
    properties=[{"name": "amount", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}]
).clauses
TERMS = Terms(
    asset="t", contract="c", version="1.0.0", content_hash="h", clauses=[c for c in CLAUSES if c.name == CLAUSE]
)
STAGES = {"(": "started", ")": "complete", "!": "failed", "-": "skipped"}


def facts(history, partition=None):
    """`a(` starts the write a, `a)` completes it, `a!` fails it and `a-` skips it. `m` is an outside materialization.
    `pass`, `fail` and `error` are verdicts, whose audit began at the last `look`, or else just now. `[` and `]` are the
    ends of a reader's window."""
    found, edges, looked = [], [], None
    for position, word in enumerate(history.split(), 1):
        if word in "[]":
            edges.append(position)
        elif word == "look":
            looked = position
        elif word in ("m", "?"):
            found.append((position, Materialization(partition) if word == "m" else Unreadable()))
        elif word[-1] in STAGES:
            keys = (partition,) if partition else ()
            found.append((position, Write(id=word[0], run_id=word[0], stage=STAGES[word[-1]], partitions=keys)))
        else:
            whose = {"contract": "c", "version": "1.0.0", "object": "t", "asset": "t", "content_hash": "h", "at": NOW}
            outcomes = (Outcome(name=CLAUSE, status=word),)
            verdict = Verdict(**whose, outcomes=outcomes, partition=partition, position=looked or position)
            found, looked = [*found, (position, verdict)], None
    return found, Window(*edges) if edges else None


def answer(state, window, partition=None):
    terms = Terms(**vars(TERMS) | {"by_partition": partition is not None})
    found = assess(state, terms, partition and [partition], window, Reader(run_id="reader", now=NOW))
    causes = {cause.clause for cause in found.causes}
    return "bad" if CLAUSE in causes else "lost" if causes else "judge" if found.unsettled else "good"


HISTORIES = {
    "a( a)": "judge",
    "a( a) pass": "good",
    "a( a) fail": "bad",
    "a( a) error": "judge",
    "a( a) fail pass": "good",
    "a( a) fail b( b)": "judge",
    "a( a) pass m": "judge",
    "a( a) pass ?": "judge",
    "a( a) pass b(": "judge",
    "a( a) pass b( pass": "judge",
    "a( a) pass b( b!": "judge",
    "a( a) pass b( b-": "judge",
    "b( a( a) pass b!": "judge",
    # A verdict about an older write changes nothing.
    "a( a) look b( b) pass": "judge",
    "a( a) look b( b) fail": "judge",
    # What happens while the reader runs.
    "a( a) pass [ b( b) pass": "good",
    "a( a) pass [ b( b) pass c( c) pass": "good",
    "a( a) pass [ b( b)": "judge",
    "a( a) pass [ b( b) fail": "bad",
    "a( a) pass [ b( b) fail c( c) pass": "bad",
    "a( a) pass [ b( b) c( c) pass": "lost",
    "a( a) pass [ b( b! c( c) pass": "lost",
    "a( a) pass [ b( c( b) pass c) pass": "lost",
    "a( a) pass b( [ ] c( pass": "lost",
    "a( a) b( b) pass [": "good",
    "a( a) b( pass [ b) pass": "good",
    "a( a) fail b( b) pass [": "good",
    # An argument was loaded within the window.
    "a( a) pass [ ] b( b) fail": "good",
    "a( a) fail [ ] b( b) pass": "bad",
    "a( a) [ ] b( b) pass": "lost",
    "a( a) [ ] fail": "bad",
    "a( a) [ ]": "judge",
    "a( a) pass b( [ ] pass b) fail": "good",
}


@pytest.mark.parametrize("partition", [None, "monday"])
@pytest.mark.parametrize(("history", "expected"), HISTORIES.items())
def test_what_a_reader_is_told(history, expected, partition):
    found, window = facts(history, partition)
    assert answer(table_state(found), window, partition) == expected


def test_a_write_to_one_partition_leaves_the_verdicts_of_others():
    monday, _ = facts("a( a) pass", "monday")
    tuesday, _ = facts("look look look b( b)", "tuesday")
    state = table_state([*monday, *tuesday])
    assert (answer(state, None, "monday"), answer(state, None, "tuesday")) == ("good", "judge")


def test_a_job_that_keeps_failing_does_not_grow_the_state():
    state = TableState()
    for n in range(100):
        start = Write(id=str(n), run_id=str(n), stage="started")
        table_state(
            [(2 * n + 1, start), (2 * n + 2, Write(id=str(n), run_id=str(n), stage="failed", causes=()))], state
        )
    state.forget_past()
    assert len(state.whole.builds) == 1


def test_a_load_that_died_after_its_audit_is_judged_for_the_next_reader():
    found, _ = facts("a( a) pass")
    died = [(at, Write(id="b", run_id="b", stage=stage, audited=True)) for at, stage in ((4, "started"), (5, "failed"))]
    assert (answer(table_state([*found, died[0]]), None), answer(table_state(found + died), None)) == ("good", "judge")


def test_many_later_breaches_do_not_hide_when_the_first_began():
    found, _ = facts("a( a) fail b( b) pass " * 80)
    discoveries = table_state(found).discoveries
    assert (min(discoveries), len(discoveries)) == (1, 50) and discoveries[1] >= 3


@pytest.mark.parametrize("seed", range(200))
def test_a_stored_checkpoint_changes_no_answer(seed):
    chance, words, writing = random.Random(seed), [], []
    for name in "abcdefghijkl":
        if writing and chance.random() < 0.6:
            words.append(writing.pop(chance.randrange(len(writing))) + chance.choice(")))!-"))
        elif chance.random() < 0.7:
            words.append(f"{name}(")
            writing.append(name)
        words += chance.sample(["pass", "pass", "fail", "error", "look", "m"], chance.randrange(3))
    partition = chance.choice([None, "monday"])
    found, _ = facts(" ".join(words), partition)
    cut = chance.randrange(len(found))
    checkpoint = table_state(deepcopy(found[:cut]))
    checkpoint.forget_past()
    resumed = table_state(found[cut:], stored.loads(TableState, stored.dumps(checkpoint), "checkpoint"))
    whole = table_state(found)
    for window in [None, *(Window(start, end) for start in range(checkpoint.head, 40) for end in (start, None))]:
        assert answer(resumed, window, partition) == answer(whole, window, partition), (words, window)
