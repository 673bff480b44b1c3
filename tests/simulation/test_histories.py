"""Random histories of small pipelines on a real Dagster instance. `python -m tests.simulation` plays many more."""

import pytest

from contracts_dagster import enforce
from tests.simulation import pipeline
from tests.simulation.histories import Delete, Kill, Launch, Resume, Tick
from tests.simulation.shapes import Asset, Shape
from tests.simulation.world import described, drawn, simulator

SEEDS = {
    "sqlite": (2, 12, 46, 279, 352, 376, 1017, 1031, 1076, 1586),
    "postgres": (10, 16, 376, 635, 713, 907, 961, 1512, 1610),
}
"""Each has found a fault. Between them they have views, partitions, a scheduled rule and multi-assets."""


@pytest.mark.slow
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


@pytest.mark.slow
def test_no_history_breaks_the_promise_when_the_log_is_pruned_after_each_action():
    with simulator("sqlite", pruned=True) as play:
        worlds = [play(*drawn(seed)) for seed in SEEDS["sqlite"][:3]]
    assert [world.violations for world in worlds] == [[]] * 3
    assert all(world.counts["pruned"] for world in worlds)


@pytest.mark.slow
def test_another_location_does_not_read_what_a_killed_run_built_in_a_race():
    export = Asset("export", ("mart",), location="blind")
    shape = Shape(Asset("orders", contract=True), Asset("mart", ("orders",)), export)
    race = [Launch(1, ("mart",), stop=("mart", "entered")), Launch(2, ("orders",), bad=("orders",))]
    crash = [Resume(1, stop=("mart", "written")), Kill(1), Delete(1)]
    with simulator("sqlite") as play:
        world = play(shape, [*race, *crash, Launch(3, ("orders",)), Launch(4, ("export",))])
    assert (world.runs[4].state, world.violations) == ("failed", [])


@pytest.mark.slow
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
