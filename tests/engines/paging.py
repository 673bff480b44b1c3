"""The same story on every engine: a bad table stops its child, in its own run and a later one, and pages the owner."""

import dagster as dg

from contracts_dagster import Webhook
from tests.incidents.servers import Hook
from tests.orchestration.shop import AMOUNT, BAD, GOOD, child


def breach_blocks_and_pages(shop, orders, resource):
    """`orders` writes `shop.data` into the column `amount` of its table."""
    shop.contract(properties=[AMOUNT])
    with Hook() as hook:
        defs, cursor = shop.enforce(orders, child(), resource=resource, channels={"*": Webhook(hook.url)}), None

        def tick():
            with dg.build_sensor_context(shop.instance, cursor, definitions=defs) as context:
                return defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor

        cursor = tick()
        run = shop.run("orders", "revenue", data=BAD)
        assert (run.built, run.failed) == ({"orders"}, {"amount.range"})
        assert shop.run("revenue").built == set()
        cursor = tick()
        assert shop.run("orders", "revenue", data=GOOD).built == {"orders", "revenue"}
        tick()
    assert hook.events == [("opened", ["amount.range"]), ("resolved", [])]
