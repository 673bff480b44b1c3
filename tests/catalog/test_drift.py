import json
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from contracts_dagster.checks.audit import audit
from contracts_dagster.checks.drift.history import history_for
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.model.clauses import Unenforced
from contracts_dagster.model.dialects import Op
from contracts_dagster.model.load_position import LoadPosition
from contracts_dagster.model.odcs.drift import DRIFT_MEASURES, DRIFT_SETTINGS, DRIFT_TOLERANCES
from contracts_dagster.model.trees import all_of, table_named
from contracts_dagster.model.verdict import Outcome, Verdict
from contracts_dagster.sources.source import Partition, Source
from tests.contract_files import contract
from tests.engines.enrolment import enrolled, opened

MONDAY = datetime(2030, 1, 7, 6, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
BREACH = Outcome(name="x.range", status="fail")


def watching(measure, rule=None, column=None, **settings):
    drift = {"id": "d", "type": "custom", "engine": "drift", "implementation": {"measure": measure, **settings}}
    quality = {"quality": [drift | (rule or {})]}
    x = {"name": "x", "logicalType": "string" if measure == "categories" else "number", **(column or {})}
    return contract(properties=[x], **quality) if measure == "rowCount" else contract(properties=[x | quality])


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


class Feed:
    """Loads one after another, each judged by the stored verdicts of those before it."""

    def __init__(self, connection, contract):
        self.connection, self.contract, self.verdicts, self.now = connection, contract, [], MONDAY - DAY

    def load(self, values, step=DAY, key=None, others=(), **fields):
        self.now += step
        self.connection.register("t", pa.table({"x": pa.repeat(1, values) if isinstance(values, int) else values}))
        rules = [clause for clause in self.contract.clauses if clause.kind == "custom"]
        (self.check,) = audit(
            *(DuckDB(self.connection), self.contract, self.contract.table(), Source(relation=table_named("t"))),
            now=self.now,
            clauses=rules,
            partition=key and Partition(all_of([]), key=key),
            history=history_for(rules, reversed(self.verdicts), key),
        ).checks
        about = {"contract": "c", "version": "1.0.0", "object": "t", "asset": "t", "at": self.now, "partition": key}
        self.verdicts.append(
            Verdict.loads(Verdict(**about, outcomes=(Outcome.of(self.check), *others), **fields).dumps())
        )
        return self.check.status

    def loads(self, many, **options):
        return [self.load(values, **options) for values in many]


@pytest.fixture
def feed(connection):
    return lambda *arguments, **settings: Feed(connection, watching(*arguments, **settings))


def amounts(seed, scale=1.0, nulls=0.02):
    chance = random.Random(seed)
    return [None if chance.random() < nulls else scale * chance.lognormvariate(5, 0.5) for _ in range(800)]


def regions(seed, weights=(6, 3, 1)):
    return random.Random(seed).choices(["EU", "US", "AP"], weights, k=800)


@pytest.mark.parametrize(
    ("measure", "sound", "shifted", "words"),
    [
        ("rowCount", lambda day: 1000 + day % 3 * 20, 500, "the table has 500 rows"),
        ("rowCount", lambda day: 1000, 2000, "700 to 1,429 pass"),
        ("rowCount", lambda day: 3, 0, "the table has 0 rows"),
        ("nullShare", amounts, amounts(99, nulls=0.2), "x is null in"),
        ("nullShare", amounts, [float("nan")] * 800, "100.0% of the rows"),
        ("distribution", amounts, amounts(99, scale=1.609), "its median is"),
        ("distribution", amounts, [float("inf")] * 800, "100% from the usual"),
        ("categories", regions, regions(99, (3, 6, 1)), "of the rows, and usually"),
        ("categories", regions, [name.replace("US", "USA") for name in regions(99)], '"US'),
    ],
)
def test_it_waits_then_passes_sound_loads_and_warns_of_a_shift(feed, measure, sound, shifted, words):
    loads = feed(measure)
    assert loads.loads(map(sound, range(17))) == ["skipped"] * 14 + ["pass"] * 3
    assert loads.load(shifted) == "warn"
    assert words in loads.check.message
    low, high = loads.check.profile["band"]
    assert not low <= loads.check.value <= high
    assert len(json.dumps(loads.check.profile, allow_nan=False)) < 2000


@pytest.mark.parametrize("engine", enrolled(lambda engine: {Op.IS_NAN, Op.STRING} <= engine.dialect.ops.keys()))
def test_every_engine_gives_the_same_summaries(engine):
    numbers = [*map(float, range(1, 199)), 1e300, float("inf"), float("nan"), *[None] * 49]
    rows = {"x": pa.table({"x": numbers}), "categories": pa.table({"x": ["a", "A", "a", "it's", None]})}
    expected = {
        "rowCount": 250,
        "nullShare": 0.2,
        "distribution": list(range(2, 200, 4)),
        "categories": {"a": 0.5, "A": 0.25, "it's": 0.25},
    }
    with opened(engine) as (connection, load):
        sources = {name: Source(relation=load(f"drifting_{name}", table)) for name, table in rows.items()}
        for measure, summary in expected.items():
            watched, source = watching(measure), sources.get(measure, sources["x"])
            rules = [clause for clause in watched.clauses if clause.kind == "custom"]
            (check,) = audit(connection, watched, watched.table(), source, now=MONDAY, clauses=rules).checks
            assert (check.profile or {}).get("summary") == summary, check.message


def test_a_quiet_weekend_is_usual_and_a_weekday_that_looks_like_one_is_not(feed):
    loads, week = feed("rowCount"), [1000] * 5 + [400] * 2
    assert "warn" not in loads.loads(week * 3)
    assert loads.loads([400, *week[1:5], 1000]) == ["warn", "pass", "pass", "pass", "pass", "warn"]


def test_loads_through_the_day_learn_their_nights_and_weekends(feed):
    def rows(moment):
        return (1000 if 8 <= moment.hour < 20 else 200) // (1 if moment.weekday() < 5 else 4)

    loads, step = feed("rowCount"), 4 * HOUR
    loads.now = MONDAY - step
    assert "warn" not in [loads.load(rows(loads.now + step), step) for _ in range(6 * 15 + 1)]
    assert loads.load(rows(loads.now + step) // 2, step) == "warn"


def test_loads_in_quick_succession_are_judged(feed):
    assert feed("rowCount", minHistory=3).loads([100, 100, 100, 100, 50], step=timedelta(seconds=5))[-2:] == [
        "pass",
        "warn",
    ]


def test_steady_growth_is_no_drift(feed):
    assert "warn" not in feed("rowCount").loads(int(1000 * 1.01**day) for day in range(50))


def test_a_shift_never_becomes_usual_until_it_is_accepted(feed):
    loads = feed("rowCount", window=4)
    assert loads.loads([1000] * 4 + [500] * 10)[4:] == ["warn"] * 10
    loads.contract = watching("rowCount", window=4, acceptedFrom="2030-01-11")
    assert loads.loads([500, *[1000] * 6]) == ["pass", *["warn"] * 6]


def test_a_rule_that_blocks_learns_the_loads_that_it_rejected_once_they_are_accepted(feed):
    loads, blocking = feed("rowCount", {"severity": "error"}, minHistory=3), {"severity": "error"}
    loads.loads([1000] * 3)
    assert loads.loads([500] * 3, published=False) == ["fail"] * 3
    assert loads.check.blocks
    loads.contract = watching("rowCount", blocking, minHistory=3, acceptedFrom="2030-01-10")
    assert loads.load(500) == "pass"


def test_a_shift_that_is_announced_changes_nothing_before_its_day(feed):
    loads = feed("rowCount", minHistory=3, acceptedFrom="2030-01-11")
    assert loads.loads([1000, 1000, 1000, 500, 500]) == ["skipped"] * 3 + ["warn", "skipped"]


@pytest.mark.parametrize("unsound", [{"others": [BREACH]}, {"published": False}, {"materialization": 7}])
def test_breaches_rejected_loads_and_repeated_checks_teach_nothing(feed, unsound):
    assert feed("rowCount", minHistory=3).loads([1000] * 5, **unsound) == ["skipped"] * 5


def test_a_backfill_goes_by_the_dates_of_its_partitions(feed):
    loads, days = feed("rowCount"), [MONDAY + n * DAY for n in range(21)]
    for day in reversed(days):
        assert loads.load(1000 if day.weekday() < 5 else 400, timedelta(seconds=1), f"{day:%Y-%m-%d}") != "warn"
    assert loads.load(400, HOUR, "2030-01-15") == "warn"
    assert loads.load(1000, HOUR, "2030-01-15") == "pass"


def test_each_static_partition_has_its_own_history(feed):
    loads = feed("rowCount", minHistory=3)
    found = [loads.load(rows, DAY / 2, key) for _ in range(4) for key, rows in (("big", 1000), ("small", 10))]
    assert found == ["skipped"] * 6 + ["pass"] * 2


@pytest.mark.parametrize(
    ("key", "series", "moment"),
    [
        ("2030-01-05", (), "2030-01-05 00:00"),
        ("2030-01-05-13:30", (), "2030-01-05 13:30"),
        ("2030-10-27-02:00+0100", (), "2030-10-27 02:00"),
        ("eu|20300105", ("eu",), "2030-01-05 00:00"),
        ("2030-01", (), "2030-01-01 00:00"),
        ("20309999", ("20309999",), "2030-01-07 06:00"),
    ],
)
def test_partition_keys(key, series, moment):
    load = LoadPosition.of(key, MONDAY)
    assert (load.series, f"{load.moment:%Y-%m-%d %H:%M}") == (series, moment)


def test_what_could_not_have_failed_does_not_pass(feed):
    assert feed("distribution", minHistory=3).loads([[float(day)] * 100 for day in range(6)])[3:] == ["skipped"] * 3
    assert feed("nullShare", minHistory=3).loads([amounts(1)] * 3 + [pa.array([], pa.float64())])[-1] == "skipped"


def test_a_small_load_is_allowed_its_chance(feed):
    assert feed("categories", minHistory=3).loads([*map(regions, range(3)), ["EU"] * 6 + ["AP"] * 4])[-1] == "pass"


def test_history_is_read_only_as_far_as_it_is_needed(feed):
    loads = feed("rowCount", window=3)
    loads.loads([100] * 8)
    newest_first = reversed(loads.verdicts)
    assert history_for(contract().clauses, newest_first, None) == []
    assert history_for(loads.contract.clauses, newest_first, None) == loads.verdicts[-3:]


def test_no_value_of_a_classified_column_is_stored_or_said(feed):
    secret = {"classification": "restricted"}
    loads = feed("categories", None, secret, minHistory=3)
    assert loads.loads([*map(regions, range(4)), regions(9, (1, 0, 0))])[-2:] == ["pass", "warn"]
    assert not re.search(r"EU|US|AP", "".join(verdict.dumps() for verdict in loads.verdicts))
    assert isinstance(watching("distribution", None, secret).clauses[1], Unenforced)


def test_a_column_that_is_classified_later_forgets_its_values(feed):
    loads = feed("categories", minHistory=3)
    loads.loads(map(regions, range(3)))
    loads.contract = watching("categories", None, {"classification": "restricted"}, minHistory=3)
    assert loads.load(regions(3)) == "skipped"


@pytest.mark.parametrize(
    ("measure", "settings", "words"),
    [
        ("rowcont", {}, "Did you mean `rowCount`"),
        (None, {}, "does not say which"),
        (["rowCount"], {}, "cannot watch"),
        ("nullShare", {"tolerence": 5}, "Did you mean `tolerance`"),
        ("nullShare", {"tolerance": "5%"}, "without the sign"),
        ("nullShare", {"tolerance": True}, "between 0 and 100"),
        ("nullShare", {"minHistory": 1}, "from 3 to 1000"),
        ("nullShare", {"minHistory": 20, "window": 10}, "more loads than it keeps"),
        ("nullShare", {"acceptedFrom": "March"}, "the day on which"),
        ("distribution", {"column": {"logicalType": "string"}}, "whose type is string"),
        ("nullShare", {"rule": {"implementation": {"measure": "rowCount"}}}, "under the object's"),
        ("rowCount", {"rule": {"implementation": "measure: categories"}}, "under a property's"),
    ],
)
def test_a_rule_that_cannot_work_is_a_fault_of_its_contract(measure, settings, words):
    assert words in "\n".join(map(str, watching(measure, **settings).faults))


def test_its_name_does_not_depend_on_its_settings():
    rule = {"type": "custom", "engine": "drift"}
    assert (
        len(
            {
                contract(quality=[rule | {"implementation": {"measure": "rowCount", **s}}]).clauses[-1].name
                for s in ({}, {"tolerance": 5})
            }
        )
        == 1
    )


def test_the_manual_has_every_measure_and_setting():
    manual = (Path(__file__).parents[2] / "docs/drift.md").read_text()
    assert re.findall(r"^\| `(\w+)`", manual, re.MULTILINE) == [*DRIFT_MEASURES, *DRIFT_SETTINGS]
    assert all(
        re.search(rf"^\| `{name}`.*\| {value:g} \|", manual, re.MULTILINE) for name, value in DRIFT_TOLERANCES.items()
    )
