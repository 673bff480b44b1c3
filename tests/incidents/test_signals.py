from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contracts_dagster.incidents.incident import next_incident, signal_of
from contracts_dagster.incidents.state import LogPosition
from contracts_dagster.model.verdict import Outcome
from tests.incidents.shop import START, verdict

A, R, W = "amount.range", "region.required", "region.few_nulls"
REJECTED = {"published": False, "occasion": "load"}


def course(verdicts, severity="error"):
    """What fails after each verdict, and every incident that there was."""
    incident, steps, incidents = None, [], {}
    for i, each in enumerate(verdicts, 1):
        incident = next_incident(incident, signal_of(replace(each, at=START + timedelta(minutes=i)), i * 10), severity)
        if incident:
            incidents[incident.id] = incident
        steps.append(" ".join(incident.failing) if incident else "")
        incident = incident if incident and not incident.resolved_at else None
    return steps, list(incidents.values())


def only(status):
    return replace(verdict(), outcomes=(Outcome(name=A, status=status),))


CASES = {
    "opens once and resolves": ([verdict(), verdict(A), verdict(A), verdict()], ["", A, A, ""], 1),
    "changes": ([verdict(A), verdict(A, R), verdict(R)], [A, f"{A} {R}", R], 1),
    "a second breach is a second incident": ([verdict(A), verdict(), verdict(A)], [A, "", A], 2),
    "a warning is no error": ([verdict(W)], [""], 0),
    "only its own pass clears a clause": ([verdict(A), verdict(checks=[R])], [A, A], 1),
    "a check that could not run fails": ([only("error")], [A], 1),
    "a skipped check clears nothing": ([verdict(A), only("skipped")], [A, A], 1),
    "a good partition hides no bad one": (
        [verdict(A, partition="1"), verdict(A, partition="2"), verdict(partition="2"), verdict(partition="1")],
        [A, A, A, ""],
        1,
    ),
    "the last good table does not make up for a rejected load": (
        [verdict(A, **REJECTED), verdict(materialization=1), verdict(occasion="guard"), verdict(occasion="load")],
        [A, A, A, ""],
        1,
    ),
    "any new load does": ([verdict(A, **REJECTED), verdict(materialization=11)], [A, ""], 1),
    "a rejected load does not mend the table": ([verdict(A), verdict(R, **REJECTED)], [A, f"{A} {R}"], 1),
    "a later rejected load replaces the earlier": ([verdict(A, **REJECTED), verdict(R, **REJECTED)], [A, R], 1),
    "a load that could not be stored": ([verdict("publish", **REJECTED), verdict(occasion="load")], ["publish", ""], 1),
    "stray rows end with the next load": (
        [verdict("partition", **REJECTED), verdict(occasion="load")],
        ["partition", ""],
        1,
    ),
}


@pytest.mark.parametrize(("verdicts", "steps", "count"), CASES.values(), ids=CASES)
def test_course(verdicts, steps, count):
    found, incidents = course(verdicts)
    assert (found, len(incidents)) == (steps, count)


def test_a_standing_warning_does_not_lengthen_the_time_to_repair():
    verdicts = [verdict(W), verdict(W, A), verdict(W, R), verdict(W)]
    [error], [warning] = course(verdicts)[1], course(verdicts, "warning")[1]
    assert (error.time_to_repair, error.failed) == (timedelta(minutes=2), (A, R))
    assert (warning.time_to_repair, warning.failing) == (None, (W,))


NAMES = st.sets(st.sampled_from([A, R]))


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from([None, "1", "2"]), NAMES, NAMES), max_size=12))
def test_what_fails_is_each_clauses_last_word_on_each_partition(history):
    last, expected = {}, []
    for partition, passing, failing in history:
        last |= {(name, partition): name in failing for name in passing | failing}
        expected.append(" ".join(sorted({name for (name, _), failed in last.items() if failed})))
    steps, incidents = course([verdict(*bad, checks=good, partition=p) for p, good, bad in history])
    assert steps == expected
    assert len(incidents) == sum(bool(now and not before) for before, now in zip(["", *steps], steps, strict=False))


@given(st.lists(st.tuples(st.integers(0, 300), st.booleans()), max_size=8))
def test_each_event_is_read_once_even_if_it_shows_a_tick_late(ticks):
    position, visible, hidden, taken, count = LogPosition(), [], [], [], 0
    for arrivals, straggler in [*ticks, (0, False), (0, False)]:
        new = list(range(count + 1, count + arrivals + 1))
        visible, hidden, count = visible + hidden, [new.pop(-2)] if straggler and arrivals > 1 else [], count + arrivals
        visible += new
        read = sorted(id_ for id_ in visible if id_ > position.after)
        taken += [id_ for id_ in read if id_ not in position.seen]
        position = position.moved(read)
        assert len(position.seen) <= 200
    assert sorted(taken) == list(range(1, count + 1))
    assert position == LogPosition(count, count)
