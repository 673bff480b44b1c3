"""Only a failure that no retry makes good pages, wherever the ticks fall."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster._core.events import StepRetryData
from dagster._utils.error import SerializableErrorInfo

from contracts_dagster import Webhook
from contracts_dagster.orchestration import judging
from contracts_dagster.orchestration.event_log import retries
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from tests.orchestration.shop import BAD, Shop, frame

TWICE = dg.RetryPolicy(max_retries=1)
NOT_THERE = "SELECT * FROM not_there_yet"


class Retried(Shop):
    """`orders` takes each try's data from `tries`: a frame, a query, an exception, or a function that gives one."""

    cursor = None

    def deploy(self, hook, tries, *, audited, **arguments):
        def data():
            taken = tries.pop(0)
            if isinstance(taken := taken() if callable(taken) else taken, BaseException):
                raise taken
            return taken

        orders = (self.audited if audited else self.ordinary)(data=data, **arguments)
        self.enforce(orders, channels={"*": Webhook(hook.url)})
        self.tick()

    def tick(self):
        with dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs) as context:
            self.cursor = self.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor

    def tick_before(self, monkeypatch, owner, method, when):
        original = getattr(owner, method)

        def late(*arguments, **named):
            if when(*arguments):
                self.tick()
            return original(*arguments, **named)

        monkeypatch.setattr(owner, method, late)

    def retry(self, run):
        """The last one. A run in this process cannot join the first one's group, so a tag says that none is left."""
        return self.run("orders", tags={"dagster/parent_run_id": run.result.run_id, "dagster/max_retries": "0"})


@pytest.fixture
def shop(tmp_path, instance):
    return Retried(tmp_path, instance)


@pytest.fixture
def retrying(tmp_path):
    with dg.instance_for_test({"run_retries": {"enabled": True, "max_retries": 1}}) as instance:
        yield Retried(tmp_path, instance)


def paged(hook):
    return [page["event"] for page in hook.taken if page["page"]]


@pytest.mark.slow
@pytest.mark.parametrize("passes", [True, False])
@pytest.mark.parametrize(("audited", "fault"), [(True, NOT_THERE), (True, KeyError()), (False, KeyError())])
def test_a_step_pages_only_if_its_last_try_fails(shop, hook, audited, fault, passes):
    def second():
        shop.tick()
        assert (hook.taken, read_incidents(shop.instance)) == ([], [])
        return frame() if passes else fault

    shop.deploy(hook, [fault, second], audited=audited, retry_policy=TWICE)
    run = shop.run("orders")
    shop.tick()
    assert (run.result.success, "assert" in run.errors, paged(hook)) == (passes, False, [] if passes else ["opened"])


@pytest.mark.parametrize(
    ("end", "error", "pages"),
    [("failed", "KeyError", 1), ("canceled", "KeyError", 1), ("canceled", "DagsterExecutionInterruptedError", 0)],
)
def test_a_run_that_ends_between_two_tries_pages_unless_cancelling_was_the_only_fault(shop, hook, end, error, pages):

    shop.deploy(hook, [], audited=True, retry_policy=TWICE)
    run = shop.instance.create_run_for_job(shop.defs.resolve_implicit_global_asset_job_def())
    for type_, data in [("START", None), ("UP_FOR_RETRY", StepRetryData(SerializableErrorInfo("", [], error)))]:
        event = dg.DagsterEvent(f"STEP_{type_}", run.job_name, step_key="orders", event_specific_data=data)
        shop.instance.report_dagster_event(event, run.run_id)
    getattr(shop.instance, f"report_run_{end}")(run)
    shop.tick()
    assert ["KeyError in step orders" in page["summary"] for page in hook.taken] == [True] * pages


@pytest.mark.slow
@pytest.mark.parametrize(("passes", "ticks"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("audited", "fault"),
    [(True, NOT_THERE), (True, frame(BAD)), (False, KeyError())],
    ids=["error", "rejected", "crash"],
)
def test_a_run_pages_only_if_its_last_retry_fails(retrying, hook, monkeypatch, audited, fault, passes, ticks):
    shop = retrying
    shop.deploy(hook, [fault, frame() if passes else fault], audited=audited)
    with monkeypatch.context() as patch:
        # Before the failure event, before the status, and before the tag that promises a retry.
        shop.tick_before(patch, shop.instance.event_log_storage, "store_event", lambda it: ticks and _fails(it))
        shop.tick_before(patch, shop.instance.run_storage, "handle_run_event", lambda *_: ticks)
        shop.tick_before(patch, shop.instance.run_storage, "add_run_tags", lambda *_: ticks)
        first = shop.run("orders")
    if ticks:
        shop.tick()
    assert (hook.taken, read_incidents(shop.instance)) == ([], [])
    shop.retry(first)
    shop.tick()
    assert paged(hook) == ([] if passes else ["opened"])
    assert bool(read_incidents(shop.instance)) == bool(hook.taken) == (not passes)


def _fails(entry):
    return entry.dagster_event_type == dg.DagsterEventType.RUN_FAILURE


@pytest.mark.slow
def test_bad_data_in_the_table_pages_without_waiting_for_a_retry(retrying, hook):
    retrying.deploy(hook, [frame(BAD)], audited=False)
    retrying.run("orders")
    retrying.tick()
    assert hook.events == [("opened", ["amount.range"])]


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["cancelled", "given up", "never launched", "deleted"])
def test_a_retry_that_does_not_run_leaves_the_first_failure_to_page(retrying, hook, monkeypatch, fate):
    shop, instance = retrying, retrying.instance
    shop.deploy(hook, [KeyError()], audited=False)
    first = shop.run("orders").result.run_id
    shop.tick()
    assert retries.retry_of(instance, first, datetime.now(UTC)) == "awaited"
    if fate == "cancelled":
        job = shop.defs.resolve_implicit_global_asset_job_def()
        instance.report_run_canceled(instance.create_run_for_job(job, tags={"dagster/parent_run_id": first}))
    elif fate == "given up":
        instance.add_run_tags(first, {"dagster/will_retry": "false"})
    elif fate == "deleted":
        instance.delete_run(first)
    else:
        monkeypatch.setattr(retries, "PATIENCE", timedelta())
    assert hook.events == []
    shop.tick()
    assert hook.events == [("opened", ["run:died"])]


@pytest.mark.slow
def test_a_rejected_load_whose_retry_never_runs_takes_the_place_of_the_one_before(retrying, hook, monkeypatch):
    retrying.deploy(hook, [frame(BAD), frame(order_id="o1")], audited=True)
    monkeypatch.setattr(retries, "PATIENCE", timedelta())
    for _ in range(2):
        retrying.run("orders")
        retrying.tick()
    assert hook.events == [("opened", ["amount.range"]), ("changed", ["order_id.unique"])]


def unreachable(monkeypatch, times):
    """The next audits of a published table cannot run."""
    original, left = judging.audit_partitions, [times]

    def audit(*arguments):
        left[0] -= 1
        if left[0] >= 0:
            raise OSError("the warehouse is down")
        return original(*arguments)

    monkeypatch.setattr(judging, "audit_partitions", audit)


@pytest.mark.slow
def test_a_clause_that_passes_leaves_the_page_though_another_waits_for_a_retry(retrying, hook):
    rule = {"id": "no_tips", "type": "sql", "query": "SELECT sum(tip) FROM {object}", "mustBe": 0}
    retrying.contract(quality=[rule])
    retrying.deploy(hook, [frame(BAD, tip=0), frame()], audited=False)
    for _ in range(2):
        retrying.run("orders")
        retrying.tick()
    errors = [(it["event"], it["failed"]) for it in hook.taken if it["incident"] == hook.taken[0]["incident"]]
    assert errors == [("opened", ["amount.range"]), ("changed", ["no_tips"])]


@pytest.mark.slow
@pytest.mark.parametrize("outages", [1, 2])
def test_checks_that_could_not_run_are_tried_again_under_the_jobs_policy(shop, hook, monkeypatch, outages):
    shop.deploy(hook, [frame()], audited=False)
    # The first meets the checks in the asset's step, which leaves them to their own.
    unreachable(monkeypatch, 1 + outages)
    job = dg.define_asset_job("job", "orders", op_retry_policy=TWICE)
    run = shop.execute(dg.Definitions.merge(shop.defs, dg.Definitions(jobs=[job])).resolve_job_def("job"))
    shop.tick()
    assert (run.result.success, len(shop.verdicts())) == (outages == 1, 1)
    assert paged(hook) == ["opened"] * (outages - 1)


def test_a_tick_between_a_runs_failure_and_its_status_pages_once(shop, hook, monkeypatch):
    shop.deploy(hook, [KeyError()], audited=False)
    shop.tick_before(monkeypatch, shop.instance.run_storage, "handle_run_event", lambda _, it, *__: it.is_run_failure)
    shop.run("orders")
    assert hook.events == [("opened", ["run:died"])]
    shop.tick()
    assert hook.events == [("opened", ["run:died"])]


@pytest.mark.slow
@pytest.mark.parametrize("audited", [False, True])
@pytest.mark.parametrize("then", ["nothing", "a tick during the run", "a good run"])
def test_a_failed_run_that_is_deleted_before_the_tick_still_pages(shop, hook, audited, then):
    def fault():
        if then == "a tick during the run":
            shop.tick()
        return KeyError()

    shop.deploy(hook, [fault, frame()], audited=audited)
    shop.instance.delete_run(shop.run("orders").result.run_id)
    if then != "a good run":
        shop.tick()
    shop.run("orders")
    shop.tick()
    assert hook.events == ([] if then == "a good run" else [("opened", ["run:died"]), ("resolved", [])])
    assert "writes" not in shop.cursor
