"""Random histories of small pipelines on a real Dagster instance. `python -m tests.simulation` plays many more."""

import pytest

from contracts_dagster import enforce
from tests.simulation import pipeline
from tests.simulation.histories import Launch, Tick
from tests.simulation.shapes import Asset, Shape
from tests.simulation.world import described, drawn, simulator

SEEDS = {"sqlite": range(10), "postgres": range(10, 18)}


@pytest.mark.parametrize("storage", ["sqlite", pytest.param("postgres", marks=pytest.mark.needs("postgres"))])
def test_no_history_breaks_the_promise(storage):
    failures, kinds = [], set()
    with simulator(storage) as play:
        for seed in SEEDS[storage]:
            shape, history = drawn(seed)
            world = play(shape, history)
            failures += [described(seed, shape, history, world.violations)] if world.violations else []
            kinds.update(+world.counts)
    assert not failures, "\n\n".join(failures)
    assert kinds >= {"refusals", "overlaps", "kills", "pages"}


def test_the_oracles_notice_when_nothing_is_stopped_or_sent(monkeypatch):
    monkeypatch.setattr(pipeline, "enforce", lambda defs, contracts, **_: enforce(defs, contracts, block=False))
    shape = Shape(Asset("orders", contract=True), Asset("mart", ("orders",)), Asset("export", ("mart",)))
    history = [Launch(1, ("orders", "mart"), bad=("orders",)), Tick(), Launch(2, ("orders",)), Launch(3, ("export",))]
    with simulator("sqlite") as play:
        found = [(violation.kind, violation.action) for violation in play(shape, history).violations]
    assert found == [
        ("built from bad data", history[0]),
        ("no incident", history[1]),
        ("built from bad data", history[3]),
    ]
