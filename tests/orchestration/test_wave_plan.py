import random
from itertools import product

import pytest

from contracts_dagster.orchestration.guard.dbt_assets import selector
from contracts_dagster.orchestration.guard.wave_plan import below, plan_waves


def waves(edges, contracted, selected=None, views=""):
    """`edges` as "ab bc": a is read by b, and b by c."""
    parents = {key: {a for a, b in edges.split() if b == key} for key in edges.replace(" ", "")}

    def judged_before(key):
        shown = {it for parent in parents[key] if parent in views for it in judged_before(parent)}
        return shown | parents[key] & set(contracted)

    return ["".join(sorted(wave)) for wave in plan_waves(set(selected or parents), parents, judged_before)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("ab bc", ""), ["abc"]),
        (("ab bc", "c"), ["abc"]),
        (("ab bc xy", "a"), ["axy", "bc"]),
        (("ab bc xy yz", "ay"), ["axy", "bcz"]),
        (("ab bc ac", "ab"), ["a", "b", "c"]),
        (("aa ab", "a"), ["a", "b"]),
        (("ab bc", "a", "bc"), ["bc"]),
        (("ab bc", "a", "ac"), ["ac"]),
        (("ab bc", "a", "ac", "b"), ["a", "c"]),
        (("ab bc cd", "a", "abd"), ["a", "bd"]),
    ],
)
def test_a_wave_ends_only_where_a_contracted_asset_is_read(arguments, expected):
    assert waves(*arguments) == expected


@pytest.mark.parametrize("seed", range(30))
def test_no_plan_has_fewer_waves(seed):
    chance = random.Random(seed)
    edges = [(a, b) for a, b in product("abcdef", repeat=2) if a < b and chance.random() < 0.45]
    contracted, keys = chance.sample("abcdef", 3), sorted({key for edge in edges for key in edge})
    plan = waves(" ".join(a + b for a, b in edges), contracted)

    def sound(level):
        return all(level[a] + (a in contracted) <= level[b] for a, b in edges)

    assert sorted("".join(plan)) == keys
    assert sound({key: i for i, wave in enumerate(plan) for key in wave})
    shorter = product(range(len(plan) - 1), repeat=len(keys))
    assert not any(sound(dict(zip(keys, levels, strict=True))) for levels in shorter)


def test_what_lies_below_does_not_include_a_root_that_reads_itself():
    assert below("a", {"a": "a", "b": "a", "c": "bx", "y": "x"}) == {"b", "c"}


def test_a_dbt_selector_names_one_node():
    names = (["shop", "orders"], ["shop", "orders", "daily"], ["shop", "my marts", "a,b"])
    assert [selector(fqn, {"shop", "shop.orders"}) for fqn in names] == [
        "shop.order[s]",
        "shop.orders.daily",
        "shop.my?marts.a?b",
    ]
