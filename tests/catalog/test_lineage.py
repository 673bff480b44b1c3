from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contracts_dagster.catalog.layout import WIDTH, draw
from contracts_dagster.catalog.lineage import Graph, Node, Provenance, lineage
from contracts_dagster.catalog.wrapping import wrapped
from contracts_dagster.model.odcs.contracts import source_warnings, sources_of
from contracts_dagster.model.registry import read_registry
from tests.catalog.records import history, verdict
from tests.contract_files import contract, contract_text, custom


def registry(**tables):
    """A contract for each table, with its id the table's name in capitals, and a consumer of ORDERS."""
    files = {"mart.consumer.yaml": b"{consumer: bi-mart, uses: [{contract: ORDERS, version: '1'}]}"}
    for name, keys in tables.items():
        top = {"id": name.upper(), **custom(sources=[{"name": "shop", "trust": "low"}] if name == "orders" else [])}
        files[f"{name}.odcs.yaml"] = contract_text({name: {"properties": [{"name": "id", **keys}]}}, top).encode()
    return read_registry(files)


def edges(contracts, assets=None, record=None):
    graph = lineage(contracts, Provenance(contracts), record, assets or {})
    return {f"{a.name} {'->' if flows else '..'} {b.name}" for (a, b), flows in graph.edges.items()}


def test_the_contracts_alone_give_sources_foreign_keys_and_consumers():
    contracts = registry(
        orders={"transformSourceObjects": ["shop.orders.id", "orders.id"]},
        payments={"transformSourceObjects": ["orders.id", "psp"]},
        lines={"relationships": [{"to": "orders.id"}]},
    )
    assert edges(contracts) == {
        "shop -> ORDERS@1",
        "ORDERS@1 -> PAYMENTS@1",
        "psp -> PAYMENTS@1",
        "ORDERS@1 .. LINES@1",
        "ORDERS@1 -> bi-mart",
    }
    orders = contracts["ORDERS"]
    origin = Provenance(contracts).of_column(orders, orders.table().columns[0])[0]
    assert (origin.name, origin.trust) == ("shop.orders.id", "low")


def test_assets_join_the_contracts_sources_and_consumers_that_they_are():
    assets = {"sales/orders": ["shop"], "revenue": ["sales/orders"], "bi_mart": ["revenue"], "apart": ["unrelated"]}
    expected = {"shop -> ORDERS@1", "ORDERS@1 -> revenue", "revenue -> bi-mart", "ORDERS@1 -> bi-mart"}
    assert edges(registry(orders={}), assets) == expected


def test_verdicts_say_which_asset_a_table_is():
    contracts = registry(orders={})
    record = history([verdict(contracts["ORDERS"], asset="renamed")])
    assert "ORDERS@1 -> revenue" in edges(contracts, {"revenue": ["renamed"]}, record)


def test_sources_in_another_form_are_left_out_with_a_warning():
    odd = contract(top=custom(sources=[{"name": "shop", "trust": "hihg"}]))
    assert sources_of(odd) == []
    assert [(warning.level, "high" in warning.fix) for warning in source_warnings(odd)] == [("warning", True)]


def graph_of(pairs):
    nodes = {n: Node("asset", f"{n:04}") for pair in pairs for n in pair}
    return Graph(list(nodes.values()), {(nodes[a], nodes[b]): True for a, b in pairs if a != b})


def test_a_neighbourhood_is_bounded_and_counts_what_it_leaves_out():
    near, left_out = graph_of([(0, child) for child in range(1, 31)]).around(Node("asset", "0000"))
    assert (len(near.nodes), left_out) == (9, 22)


@settings(max_examples=80)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=1, max_size=25), st.booleans())
def test_any_graph_is_drawn_whole_and_without_overlap(pairs, acyclic):
    graph = graph_of([sorted(pair) for pair in pairs] if acyclic else pairs)
    drawing = draw(graph, lambda node: "A long name " * int(node.name))
    boxes = drawing.boxes
    assert {(boxes[arrow.start].node, boxes[arrow.end].node) for arrow in drawing.arrows} == set(graph.edges)
    assert all(0 <= box.x <= drawing.width - WIDTH and 0 <= box.y <= drawing.height - box.height for box in boxes)
    assert all(a.x != b.x or a.y + a.height < b.y or b.y + b.height < a.y for a, b in combinations(boxes, 2))
    assert not acyclic or all(boxes[arrow.start].x < boxes[arrow.end].x for arrow in drawing.arrows)


@pytest.mark.slow
@given(st.text(max_size=25))
def test_wrapping_loses_no_character(name):
    assert "".join(wrapped(name, 12)) == " ".join(name.split())


def test_a_name_that_is_too_long_keeps_its_start_and_its_end():
    lines = wrapped(f"Customer {'billing ' * 50}Europe", 12)
    assert (len(lines), lines[0].split()[0], lines[2], lines[-1].split()[-1]) == (6, "Customer", "…", "Europe")


def test_a_chain_longer_than_the_recursion_limit():
    assert len(draw(graph_of([(n + 1, n) for n in range(1200)])).boxes) == 1201
