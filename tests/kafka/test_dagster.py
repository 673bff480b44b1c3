"""A topic as an asset, on a real instance."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pandas as pd
import pytest
from dagster_duckdb import DuckDBResource

import contracts_dagster as cd
from contracts_dagster.checks.streams.auditor import StreamAuditor
from contracts_dagster.model import EngineError
from contracts_dagster.orchestration.event_log.check_rows import last_results
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.sources.kafka.consumer import Reader
from tests.contract_files import custom
from tests.incidents.servers import Hook
from tests.incidents.shop import Sensor
from tests.kafka.servers import Cluster, avro, framed
from tests.kafka.test_decoding import record
from tests.orchestration.shop import AMOUNT, CREATED_AT, LATENCY, OVERRIDE, Shop, child, frame

ORDERS, GOOD, BAD = dg.AssetKey("orders"), {"amount": 5}, {"amount": -1}
ID = {"name": "id", "logicalType": "integer", "unique": True}

NONE_LARGE = {"id": "large", "type": "sql", "query": "SELECT count(*) FROM orders WHERE amount > 100", "mustBe": 0}
FEW_NULLS = AMOUNT | {"quality": [{"id": "nulls", "metric": "nullValues", "mustBeLessThan": 10, "unit": "percent"}]}


class Pipeline(Shop):
    """The topic `orders`, and `ingested`, which reads it."""

    def deploy(self, topic, *assets, properties=(AMOUNT,), top=None, options=None, **table):
        self.topic, self.resources, self.during, self.judged = topic, {}, None, None
        self.contract({"servers": [topic.server()], **(top or {})}, properties=list(properties), **table)

        @dg.asset(deps=[ORDERS])
        def ingested(context: dg.AssetExecutionContext) -> None:
            records = context.instance.fetch_observations(ORDERS, limit=10).records
            found = (it.asset_observation.metadata.get("contracts/offsets") for it in records)
            self.judged = next((it.value for it in found if it), None)
            if self.during:
                self.during()

        source = [] if any(getattr(it, "key", None) == ORDERS for it in assets) else [dg.AssetSpec(ORDERS)]
        self.enforce(*source, ingested, *assets, **options or {})
        return self

    def tick(self):
        return self.on_schedule("*/5 * * * *")

    def ingest(self, **arguments):
        return self.run("ingested", **arguments)

    def shown(self, name="amount.range"):
        return last_results(self.instance, ORDERS, [name])[name]


@pytest.fixture
def shop(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Pipeline(tmp_path, instance)


@pytest.fixture
def pager(shop):
    """Gives the options for `enforce`, and a function that runs the sensor and gives the pages that it sent."""
    with Hook() as hook:
        sensor = Sensor(shop.instance, {})

        def pages():
            sensor.sensor, sensor.now, before = shop.defs.resolve_sensor_def("contract_alerts"), None, len(hook.taken)
            sensor.tick()
            return hook.taken[before:]

        yield {"channels": {"*": cd.Webhook(hook.url)}}, pages


def rows(run, name="amount.range"):
    return run.checks[name].metadata["rows"].value


@pytest.mark.slow
def test_each_check_reads_what_came_since_the_last(shop, topic):
    shop.deploy(topic)
    topic.send(GOOD, GOOD)
    first = shop.tick()
    assert (set(first.checks), first.failed, rows(first)) == ({"amount.type", "amount.range", "columns"}, set(), 2)
    topic.send(GOOD, partition=3)
    assert rows(shop.tick()) == 1
    idle = shop.tick()
    assert (idle.failed, rows(idle)) == (set(), 0)
    topic.send(GOOD)
    assert shop.ingest().built == {"ingested"}
    assert shop.judged == shop.shown().metadata["contracts/offsets"].value == {"0": 3, "1": 0, "2": 0, "3": 1}


@pytest.mark.slow
def test_a_bad_message_holds_its_reader_until_an_override_has_gone_past_it(shop, topic, pager):
    options, pages = pager
    shop.deploy(topic, child("revenue", "ingested"), options=options)
    assert shop.run("ingested", "revenue").built == {"ingested", "revenue"} and pages() == []
    topic.send(GOOD, BAD, GOOD, partition=2)
    where = f"(in {topic.name}, partition 2, offset 1). They hold ingested until they have left the topic"
    refused = shop.ingest()
    assert refused.built == set() and where in refused.errors and where in shop.shown().description
    (page,) = pages()
    assert (page["event"], page["failed"], page["held_back"]) == ("opened", ["amount.range"], ["ingested"])
    assert where in str(page)

    assert shop.tick().failed == {"amount.range"}
    topic.send(GOOD, partition=2)
    topic.send(GOOD)
    assert shop.tick().failed == {"amount.range"} and where in shop.ingest().errors and pages() == []
    assert shop.run("revenue").built == {"revenue"}

    shop.during = lambda: 1 / 0
    assert shop.ingest(tags=OVERRIDE).built == set()
    shop.during = None
    assert where in shop.ingest().errors
    assert shop.ingest(tags=OVERRIDE).built == {"ingested"}
    assert shop.shown().passed and [page["event"] for page in pages()][-1] == "resolved"
    shop.instance.wipe_assets([ORDERS])
    assert shop.run("ingested", "revenue").built == {"ingested", "revenue"} and shop.tick().failed == set()
    topic.send(BAD, partition=2)
    assert "partition 2, offset 4)" in shop.ingest().errors


@pytest.mark.slow
def test_an_override_is_for_one_reader(shop, topic, pager):
    options, pages = pager
    shop.deploy(topic, child("archive"), options=options)
    pages()
    topic.send(b"junk")
    assert shop.ingest(tags=OVERRIDE).built == {"ingested"}
    assert [page["held_back"] for page in pages()] == [["archive"]]
    topic.send(GOOD)
    both = shop.run("ingested", "archive")
    assert both.built == {"ingested"} and "They hold archive until" in both.errors
    shop.run("archive", tags=OVERRIDE)
    assert shop.tick().failed == set()
    shop.deploy(topic, child("archive"), child("newcomer"))
    both = shop.run("ingested", "newcomer")
    assert both.built == {"ingested"} and "partition 0, offset 0). They hold newcomer until" in both.errors


@pytest.mark.parametrize("tags", [{}, OVERRIDE])
def test_a_bad_message_that_comes_while_the_reader_runs(shop, topic, tags):
    shop.deploy(topic, child("revenue", "ingested"))
    topic.send(BAD if tags else GOOD)
    shop.during = lambda: topic.send(BAD)
    assert shop.ingest(tags=tags).built == ({"ingested"} if tags else set())
    shop.during = None
    assert "partition 0, offset 1)" in shop.ingest().errors
    assert shop.run("revenue").built == ({"revenue"} if tags else set())


def test_a_breach_ends_when_its_messages_expire_and_a_gap_is_said(shop, topic):
    shop.deploy(topic)
    topic.send(BAD)
    assert shop.tick().failed == {"amount.range"}
    topic.send(GOOD)
    topic.expire()
    gap = shop.tick().checks["amount.range"]
    assert (gap.passed, gap.severity.value) == (False, "WARN")
    assert f"2 offsets left {topic.name} before any check: partition 0, offsets 1 to 2" in gap.description
    assert shop.ingest().built == {"ingested"} and shop.shown().passed


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 3])
def test_a_topic_that_is_made_anew_is_read_from_its_start(shop, topic, monkeypatch, count):
    # The mock cluster cannot delete a topic, so a second one stands in, under the id of the first.
    watermarks = Reader.watermarks
    monkeypatch.setattr(Reader, "watermarks", lambda self, name: ("same", watermarks(self, name)[1]))
    topic.send(BAD, GOOD, timestamp=1)
    shop.deploy(topic).ingest(tags=OVERRIDE)
    (anew := Cluster().topic(topic.name)).send(*[BAD, GOOD, GOOD][:count])
    checks = shop.deploy(anew).tick().checks
    assert "is not the topic that was checked before" in checks["amount.type"].description
    assert "partition 0, offset 0)" in shop.ingest().errors


@pytest.mark.slow
def test_a_backlog_is_worked_off_in_order_and_holds_meanwhile(shop, topic, monkeypatch):
    monkeypatch.setenv("CONTRACTS_KAFKA_MESSAGES", "2")
    shop.deploy(topic)
    topic.send(GOOD, GOOD, BAD, GOOD, GOOD, GOOD, GOOD, GOOD, GOOD)
    assert (
        f"7 offsets of {topic.name} must wait for the next checks (partition 0, offsets 2 to 8)" in shop.ingest().errors
    )
    for left in (5, 3, 1):
        assert "offset 2). They hold ingested" in (words := shop.tick().checks["amount.range"].description)
        assert f"Also, {left} offset" in words
    shop.tick()
    last = shop.tick()
    assert last.failed == {"amount.range"} and "as found earlier" in last.checks["amount.range"].description
    topic.send(*[GOOD] * 9)
    shop.ingest(tags=OVERRIDE)
    assert shop.ingest().built == {"ingested"}


@pytest.mark.slow
def test_a_check_that_errors_moves_nothing(shop, topic, monkeypatch):
    shop.deploy(topic).tick()
    topic.send(BAD)
    with monkeypatch.context() as patch:
        patch.setenv("KAFKA_SASL_PASSWORD", "for whom?")
        assert len(shop.tick().failed) == 3 and "does not say for which brokers" in shop.ingest().errors
        assert shop.ingest(tags=OVERRIDE).built == {"ingested"}
    assert "partition 0, offset 0)" in shop.ingest().errors


def test_a_slow_check_neither_skips_messages_nor_clears_a_later_breach(shop, topic, monkeypatch):
    shop.deploy(topic)
    topic.send(GOOD)
    audit = StreamAuditor.audit

    def overtaken(self, clauses):
        monkeypatch.setattr(StreamAuditor, "audit", audit)
        found = audit(self, clauses)
        topic.send(BAD)
        assert shop.tick().failed == {"amount.range"}
        return found

    monkeypatch.setattr(StreamAuditor, "audit", overtaken)
    assert shop.tick().failed == {"amount.range"} and not shop.shown().passed


@pytest.mark.slow
def test_counts_keys_shares_and_freshness_are_about_more_than_the_new_messages(shop, topic, monkeypatch):
    size = {"id": "size", "metric": "rowCount", "mustBeGreaterThan": 2}
    nulls = {"id": "nulls", "metric": "nullValues", "mustBeLessThan": 30, "unit": "percent"}
    total = {"id": "total", "type": "sql", "query": "SELECT avg(amount) FROM orders", "mustBe": 5}
    properties = [ID, AMOUNT | {"quality": [nulls]}, CREATED_AT]
    shop.deploy(topic, properties=properties, top={"slaProperties": [LATENCY]}, quality=[size, total])
    now = datetime.now(UTC)
    topic.send(*({"id": n, "amount": 5, "created_at": now.isoformat()} for n in range(3)))
    assert shop.tick().failed == shop.tick().failed == set()
    topic.send({"id": 3})
    assert shop.tick().failed == set()

    class Later(datetime):
        now = staticmethod(lambda zone: now + timedelta(hours=1))

    with monkeypatch.context() as patch:
        patch.setattr("contracts_dagster.checks.auditor.datetime", Later)
        assert shop.tick().failed == {"created_at.freshness"}
    topic.send({"id": 1, "amount": 5}, partition=1)
    assert shop.tick().failed == {"id.unique"}
    assert "partition 0, offset 1; partition 1, offset 0)" in shop.ingest().errors
    shop.ingest(tags=OVERRIDE)
    topic.send({"id": 4, "amount": 5})
    assert shop.ingest().built == {"ingested"}
    topic.send({"id": 0, "amount": 5})
    assert "id.unique" in shop.ingest().errors


@pytest.mark.slow
def test_a_clause_that_holds_nobody_is_cleared_by_the_next_good_messages(shop, topic):
    rule = {"id": "known", "metric": "nullValues", "mustBe": 0, **custom(blocking=False)}
    shop.deploy(topic, properties=[AMOUNT | {"quality": [rule]}])
    topic.send({})
    (name,) = shop.tick().failed
    assert shop.ingest().built == {"ingested"} and shop.tick().failed == {name}
    topic.send(GOOD)
    assert shop.tick().failed == set()


@pytest.mark.slow
def test_a_changed_promise_is_judged_from_the_start(shop, topic):
    topic.send(GOOD)
    shop.deploy(topic).tick()
    assert rows(shop.deploy(topic, properties=[AMOUNT | {"description": "Net."}]).tick()) == 0
    stricter = AMOUNT | {"logicalTypeOptions": {"minimum": 10}}
    assert shop.deploy(topic, properties=[stricter]).tick().failed == {"amount.range"}
    assert shop.deploy(topic).ingest().built == {"ingested"}


@pytest.mark.slow
def test_a_topic_is_checked_after_the_asset_that_produces_to_it(shop, topic):
    message = [GOOD]

    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["a"]))
    def orders() -> None:
        topic.send(*message)

    shop.deploy(topic, orders, properties=[AMOUNT | {"partitioned": True}])
    assert shop.run("orders", "ingested", partition_key="a").built == {"orders", "ingested"}
    message[0] = BAD
    run = shop.run("orders", "ingested", partition_key="a")
    assert (run.built, run.failed, rows(run)) == ({"orders"}, {"amount.range"}, 1)
    message[0] = GOOD
    assert shop.run("orders", "ingested", partition_key="a").built == {"orders"}
    shop.ingest(tags=OVERRIDE)
    assert shop.run("orders", "ingested", partition_key="a").built == {"orders", "ingested"}


def test_without_a_reader_a_run_of_the_checks_can_go_past_a_breach(shop, topic):
    shop.deploy(topic).enforce(dg.AssetSpec(ORDERS))
    topic.send(BAD)
    assert shop.tick().failed == {"amount.range"}
    assert shop.run(dg.AssetSelection.checks_for_assets(ORDERS), tags=OVERRIDE).failed == set()
    assert shop.tick().failed == set()


@pytest.mark.slow
def test_a_parent_that_comes_late_mends_a_foreign_key(shop, topic):
    known, key = [1], {"name": "id", "logicalType": "integer"}

    @dg.asset
    def customers() -> pd.DataFrame:
        return pd.DataFrame({"id": known})

    shop.contract({"id": "crm"}, {"customers": {"properties": [key]}}, "crm")
    joined = {"id": "joined", "type": "sql", "query": "SELECT count(*) FROM orders JOIN customers USING (id)"}
    properties = [key | {"relationships": [{"to": "customers.id"}]}]
    shop.deploy(topic, customers, properties=properties, quality=[joined | {"mustBeGreaterThan": 0}])
    shop.run("customers")
    topic.send({"id": 1}, {"id": 2})
    assert shop.tick().failed == {"id.foreign_key"} and "partition 0, offset 1)" in shop.ingest().errors
    known.append(2)
    shop.run("customers")
    assert shop.ingest().built == {"ingested"}


@pytest.mark.slow
def test_a_contract_asset_ingests_it_into_a_database(shop, topic):
    database = shop.resources
    shop.contract({"id": "raw"}, {"raw": {"properties": [AMOUNT]}}, "raw")
    raw = shop.deploy(topic, child("raw")).audited("raw", lambda: pd.DataFrame([GOOD]), "raw", deps=[ORDERS])
    shop.resources = database
    shop.enforce(dg.AssetSpec(ORDERS), raw, resource={"order-events": None, "*": "duckdb"})
    topic.send(BAD)
    assert shop.run("raw").built == set()
    assert shop.run("raw", tags=OVERRIDE).built == shop.run("raw").built == {"raw"}


def test_an_optional_field_that_an_old_schema_lacks_holds_nobody(shop, topic, registry):
    old = record(id="long")
    shop.deploy(topic, properties=[ID, AMOUNT], top={"servers": [topic.server(format="avro")]})
    topic.send(framed(registry.add(old), avro(old, {"id": 1})))
    assert shop.ingest().built == {"ingested"}


@pytest.mark.slow
def test_an_override_goes_past_a_message_whose_schema_cannot_be_used(shop, topic, registry):
    shop.deploy(topic, properties=[ID], top={"servers": [topic.server(format="avro")]})
    topic.send(framed(registry.add("{"), b""))
    assert "the registry's schema 1 cannot be used" in shop.ingest().errors
    shop.ingest(tags=OVERRIDE)
    topic.send(framed(registry.add(schema := record(id="long")), avro(schema, {"id": 1})))
    assert shop.ingest().built == {"ingested"}


@pytest.mark.slow
def test_an_override_of_a_tables_rule_lasts_for_its_reader(shop, topic):
    shop.deploy(topic, child("archive"), quality=[NONE_LARGE])
    topic.send({"amount": 500})
    shop.ingest(tags=OVERRIDE)
    topic.send(GOOD)
    both = shop.run("ingested", "archive")
    assert both.built == {"ingested"}
    assert f"(judged as a whole on all of {topic.name}: partition 0, offsets 0 to 1). They hold archive " in both.errors
    shop.run("archive", tags=OVERRIDE)
    topic.send(GOOD)
    assert shop.tick().failed == set()
    topic.send({"amount": 500})
    assert "They hold ingested, archive" in shop.ingest().errors


@pytest.mark.slow
def test_an_override_of_one_clause_changes_no_other(shop, topic):
    shop.deploy(topic, properties=[FEW_NULLS], quality=[NONE_LARGE | {"mustBe": 1}])
    topic.send(*[GOOD] * 20, {"amount": 500}, BAD)
    shop.ingest(tags=OVERRIDE)
    topic.send({})
    assert shop.tick().failed == set()
    topic.send({"amount": 500})
    assert shop.tick().failed == {"large"}


@pytest.mark.slow
def test_a_rule_that_an_empty_topic_breaks(shop, topic):
    shop.deploy(topic, quality=[NONE_LARGE | {"mustBe": 1}])
    assert shop.ingest(tags=OVERRIDE).built == {"ingested"}
    assert f"{topic.name}, which is empty" in shop.ingest().errors
    topic.send({"amount": 500})
    assert shop.tick().failed == set()


@pytest.mark.slow
def test_beyond_the_limit_a_rule_names_its_window_and_a_total_is_unknown(shop, topic, monkeypatch):
    monkeypatch.setenv("CONTRACTS_KAFKA_MESSAGES", "2")
    total = {"id": "total", "type": "sql", "query": "SELECT count(*) FROM orders", "mustBeLessThan": 5}
    shop.deploy(topic, quality=[NONE_LARGE, total])
    topic.send(*[GOOD] * 6)
    run = [shop.tick() for _ in range(3)][-1]
    assert run.failed == {"total"} and "4 of the 6 offsets" in run.checks["total"].description
    assert f"4 of the 6 offsets of {topic.name}: partition 0, offsets 2 to 5" in run.checks["large"].description


@pytest.mark.slow
def test_beyond_the_limit_a_share_can_mend_and_faults_stay(shop, topic, monkeypatch):
    monkeypatch.setenv("CONTRACTS_KAFKA_MESSAGES", "4")
    shop.deploy(topic, properties=[ID, FEW_NULLS], quality=[NONE_LARGE])
    rows = [{"id": 0}, {"id": 1, "amount": 500}, *({"id": n, "amount": 5} for n in range(2, 24))]
    rows[6]["id"], failed = 0, []
    topic.send(*rows)
    for _ in range(6):
        run = shop.tick()
        failed.append({name for name in run.failed if "They hold" in run.checks[name].description})
    assert (failed[1], run.failed) == ({"amount.nulls", "large", "id.unique"}, {"large", "id.unique"})


@pytest.mark.slow
def test_a_parent_that_comes_after_more_than_the_limit(shop, topic, monkeypatch):
    monkeypatch.setenv("CONTRACTS_KAFKA_MESSAGES", "2")
    known, key = [1], {"name": "id", "logicalType": "integer"}

    @dg.asset
    def customers() -> pd.DataFrame:
        return pd.DataFrame({"id": known})

    shop.contract({"id": "crm"}, {"customers": {"properties": [key]}}, "crm")
    shop.deploy(topic, customers, properties=[key | {"relationships": [{"to": "customers.id"}]}])
    topic.send({"id": 2})
    assert shop.ingest().built == {"ingested"} and shop.judged["0"] == 1
    shop.run("customers")
    topic.send({"id": 1}, {"id": 1})
    shop.tick()
    assert shop.tick().failed == {"id.foreign_key"}
    known.append(2)
    shop.run("customers")
    assert shop.ingest().built == {"ingested"}


def test_an_asset_that_never_runs_is_no_reader(shop, topic):
    shop.deploy(topic, dg.AssetSpec("sink", deps=[ORDERS]))
    topic.send(BAD)
    shop.ingest(tags=OVERRIDE)
    assert shop.tick().failed == set()


@pytest.mark.slow
def test_a_gap_that_a_reader_finds_stays_shown_and_is_told_once(shop, topic, pager):
    options, pages = pager
    shop.deploy(topic, options=options)
    pages()
    topic.send(GOOD)
    shop.tick()
    topic.send(BAD)
    topic.expire()
    assert shop.ingest().built == {"ingested"} and "before any check" in shop.shown().description
    assert [page["failed"] for page in pages()] == [["amount.range", "amount.type"]]
    assert shop.tick().failed == set() and [page["failed"] for page in pages()] == [[]]


def test_the_warning_of_a_new_topic_outlasts_an_error(shop, topic, monkeypatch):
    def silent(*_):
        raise EngineError("the broker is silent")

    shop.deploy(topic).tick()
    (anew := Cluster().topic()).send(GOOD)
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "messages", silent)
        assert "the broker is silent" in shop.deploy(anew).tick().checks["amount.range"].description
    assert "is not the topic that was checked before" in shop.tick().checks["amount.range"].description
    assert shop.tick().failed == set()


def test_without_properties_it_warns(shop, topic):
    with pytest.warns(UserWarning, match="a message that does not decode may break nothing"):
        shop.deploy(topic, properties=[])


@pytest.mark.slow
def test_a_reader_elsewhere_works_off_a_backlog_without_moving_the_owner(shop, topic, monkeypatch):
    topic.send(*[GOOD] * 3)
    owner = shop.deploy(topic).defs
    shop.tick()
    monkeypatch.setenv("CONTRACTS_KAFKA_MESSAGES", "2")
    shop.contract({"servers": [topic.server()]}, properties=[AMOUNT | {"logicalTypeOptions": {"minimum": -5}}])
    shop.enforce(child("mart"), elsewhere=["order-events"], resource={"order-events": None})
    assert "must wait for the next checks" in shop.run("mart").errors
    assert shop.run("mart").built == {"mart"}
    assert shop.run("ingested", defs=owner).built == {"ingested"}


@pytest.mark.slow
def test_a_reader_in_another_code_location(shop, topic):
    topic.send(BAD)
    owner = shop.deploy(topic).defs
    shop.enforce(child("mart"), elsewhere=["order-events"], resource={"order-events": None})
    assert "They hold mart until" in shop.run("mart").errors
    assert shop.run("mart", tags=OVERRIDE).built == shop.run("mart").built == {"mart"}
    assert shop.run("ingested", defs=owner).built == set()


@pytest.mark.parametrize("namesake", [False, True])
def test_a_reader_elsewhere_that_cannot_judge_the_topic_is_held(shop, topic, namesake):
    topic.send(GOOD)
    assert shop.deploy(topic).ingest().built == {"ingested"}
    topic.send(BAD)
    shop.write(frame())
    shop.resources = {"duckdb": DuckDBResource(database=shop.database)} if namesake else {}
    shop.enforce(child("mart"), elsewhere=["order-events"])
    assert 'pass resource={"order-events": None}' in shop.run("mart").errors


@pytest.mark.parametrize("table", ["orders", "other"])
def test_beside_a_database_the_topic_is_never_read(shop, topic, table):
    shop.contract({"servers": [topic.server()]})
    shop.write(frame(), table)
    with pytest.warns(UserWarning, match="Its data may be the table"):
        shop.enforce(dg.AssetSpec(ORDERS), child("ingested"))
    topic.send(b"junk" if table == "orders" else GOOD)
    assert bool(shop.ingest().built) == (table == "orders") and not shop.defs.schedules


@pytest.mark.slow
def test_once_it_is_a_table_its_bookmark_is_gone(shop, topic):
    database = shop.resources
    topic.send(BAD)
    shop.deploy(topic, child("archive")).ingest(tags=OVERRIDE)
    shop.resources = database
    shop.enforce(dg.AssetSpec(ORDERS), child("ingested"), child("archive"), resource={"*": "duckdb"})
    shop.write(pd.DataFrame([GOOD]))
    assert shop.run("archive").built == {"archive"} and Ledger(shop.instance).state(ORDERS).bookmark is None
    shop.write(pd.DataFrame([BAD]))
    assert "amount.range" in shop.ingest().errors
