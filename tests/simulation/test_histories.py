"""Random histories of small pipelines on a real Dagster instance. `python -m tests.simulation` plays many more."""

import pytest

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
