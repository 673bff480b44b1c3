"""What a load promises on a lake table, beyond the shared suites."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.transforms import BucketTransform, DayTransform
from sqlglot import parse_one

from contracts_dagster.engines.duckdb.lakes import pending
from contracts_dagster.engines.duckdb.lakes.writer import LakeWriter
from contracts_dagster.engines.interface import rows_of
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import table_named
from contracts_dagster.publishing.receipts import Run
from tests.engines.committing import WAYS, Loaded
from tests.engines.loads.tables import DAY, ID, QTY, aside, diverted, promising
from tests.engines.test_publishing import failed, rows
from tests.lakes import delete_by_vector, rename_columns

FIRST, RETRY, OTHER = Run("first", "first"), Run("retry", "first"), Run("other", "other")
NO_KEY = {"name": "id", "logicalType": "integer"}, DAY, QTY
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
STORED = Path(__file__).parents[2] / "stored" / "pending-1" / "load.arrows"


def committer(lake):
    return Loaded(lake.name, lake.target)


def once(action):
    """A `may_commit` that lets something come between the first audit and its commit. It counts the audits."""

    def may_commit():
        may_commit.audits += 1
        if may_commit.audits == 1:
            action()
        return True

    may_commit.audits = 0
    return may_commit


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_load_is_one_commit_that_keeps_what_the_owner_defined(lake, way):
    key = "doc" if lake.catalog else "comment"
    fields = [
        pa.field("id", pa.int32(), False),
        ("day", pa.string()),
        pa.field("x", pa.int64(), metadata={key: "kept"}),
    ]
    setting = {"history.expire.min-snapshots-to-keep": "9"} if lake.catalog else {"delta.checkpointInterval": "9"}
    lake.create(pa.schema(fields), "day", **setting)
    table = committer(lake)
    table.commit(pa.table({"id": [1, 2], "day": ["mon", "tue"], "x": [1.0, 2.0]}))
    before = lake.commits()
    table.commit(pa.table({"id": [1 if way == "merge" else 3], "day": ["mon"], "note": ["new"]}), way)
    one, two, three = (1, "mon", 1, None), (2, "tue", 2, None), (3, "mon", None, "new")
    left = {"whole": [three], "partition": [two, three], "append": [one, two, three]}
    assert (lake.commits(), table.rows()) == (before + 1, left.get(way, [(1, "mon", 1, "new"), two]))
    native = lake.native()
    schema = native.schema().as_arrow() if lake.catalog else pa.schema(native.schema().to_arrow())
    assert (schema.field("id").type, schema.field("id").nullable) == (pa.int32(), False)
    assert schema.field("x").metadata[key.encode()] == b"kept"
    assert setting.items() <= (native.properties if lake.catalog else native.metadata().configuration).items()
    assert all("day=" in path for path in lake.files())
    assert "its types are its owner's" in table.refusal(pa.table({"id": [4], "day": ["mon"], "x": [0.5]}), way)
    if way != "merge":
        assert "NOT NULL" in table.refusal(pa.table({"day": ["mon"]}), way)


def test_a_column_that_changes_its_type_keeps_its_place_and_comment(lake):
    key = "doc" if lake.catalog else "comment"
    setting = {"history.expire.min-snapshots-to-keep": "9"} if lake.catalog else {"delta.checkpointInterval": "9"}
    lake.create(pa.schema([pa.field("x", pa.int64(), metadata={key: "kept"}), ("id", pa.int32())]), **setting)
    table = committer(lake)
    table.commit(pa.table({"x": [1], "id": [1]}))
    table.commit(pa.table({"id": [2**40], "x": [0.5]}), "append")
    native = lake.native()
    schema = native.schema().as_arrow() if lake.catalog else pa.schema(native.schema().to_arrow())
    assert (table.rows(), schema.field("x").metadata[key.encode()]) == ([(0.5, 2**40), (1.0, 1)], b"kept")
    assert setting.items() <= (native.properties if lake.catalog else native.metadata().configuration).items()
    assert not lake.catalog or native.schema().find_field("id").field_id == 2


REPLACING = {
    "a window within a millisecond": "t >= '2030-01-01 12:00:00.000500Z' AND t < '2030-01-01 12:00:00.000900Z'",
    "two windows": "t < '2030-01-01 12:00:00.000200Z' OR t = '2030-01-01 12:00:00.000700Z'",
    "text that needs quoting": "\"d.ay\" = 'it''s \\'",
    "an expression": "lower(\"d.ay\") LIKE 'it%' AND id % 2 = 1",
    "null": '"d.ay" IS NULL OR id = 3',
    "a float": "f > 2",
}


@pytest.mark.slow
def test_a_partition_takes_just_its_own_rows_out_of_shared_files(lake):
    times = [None if it is None else NOON + timedelta(microseconds=it) for it in (100, 400, 700, None, 800)]
    days = ["a", None, "it's \\", "z", "IT'S"]
    data = pa.table({"id": [1, 2, 3, 4, 5], "t": times, "d.ay": days, "f": [1, None, 3, float("nan"), 0.5]})
    table, own = committer(lake), data.slice(2, 1).append_column("new", [[True]])
    for (name, test), gone in zip(REPLACING.items(), ({3, 5}, {1, 3}, {3}, {3, 5}, {2, 3}, {3, 4}), strict=True):
        table.commit(data)
        table.commit(own, "partition", replacing=parse_one(test, "duckdb"))
        expected = sorted([(3, True), *((it, None) for it in {1, 2, 3, 4, 5} - gone)])
        assert table.rows("id", "new") == expected, name


@pytest.mark.parametrize("way", ["partition", "merge"])
def test_files_without_a_row_of_the_load_are_left_alone(lake, way):
    table = committer(lake)
    table.commit(rows((1, "mon", 1.5)))
    first = lake.files()
    table.commit(rows((2, "tue", 2.5)), "append")
    table.commit(rows((2, "tue", 3.5), (9, "tue", 9.5)), way, "tue")
    assert first < lake.files() and table.rows("id", "qty") == [(1, 1.5), (2, 3.5), (9, 9.5)]


KEYS = {
    "k.1": [Decimal(10**30 + 1), Decimal(10**30 + 2)],
    'K"2': ["x" * 200 + "A", "x" * 200 + "a"],
    "when": [NOON + timedelta(microseconds=it) for it in (400, 500)],
    "new": [2**62 + 1, 2**62 + 2],
}


@pytest.mark.slow
def test_a_merge_finds_keys_that_statistics_would_blur(lake):
    table = committer(lake)
    for key in (*([name] for name in KEYS), list(KEYS)[1:]):
        table.commit(pa.table(KEYS | {"x": [[1], [2]]}))
        table.commit(pa.table(KEYS | {"x": [[1], [3]]}).slice(1), "merge", key=key)
        assert table.rows("x") == [([1],), ([3],)], key


def test_null_and_empty_stay_apart_at_any_depth_and_through_a_rewrite(lake):
    item = pa.struct({"a": pa.int64()})
    values = {
        "l": pa.array([None, [], [None, {"a": None}], None], pa.list_(item)),
        "ll": pa.array([[None, []], None, [[{"a": 1}]], []], pa.list_(pa.list_(item))),
        "m": pa.array([[], None, [("k", None)], [("k", {"a": 1})]], pa.map_(pa.string(), item)),
    }
    data, table = pa.table({"id": [1, 2, 3, 4], "day": ["mon", "tue", "tue", "tue"], **values}), committer(lake)
    table.commit(data)
    table.commit(data.slice(0, 1), "partition")
    assert table.rows() == rows_of(data)


@pytest.mark.slow
def test_nested_columns_gain_fields_and_keep_their_constraints(lake):
    table, strict = committer(lake), pa.struct([pa.field("a", pa.int64(), False)])
    lake.create(pa.schema({"s": strict, "l": pa.list_(pa.struct({"a": pa.int64()}))}))
    table.commit(pa.table({"s": [{"a": 1}, None], "l": [[{"a": 1}], None]}))
    assert table.rows() == [(None, None), ({"a": 1}, [{"a": 1}])]
    assert "non-nullable" in table.refusal(
        pa.table({"s": pa.array([{"a": None}], pa.struct({"a": pa.int64()}))}), "append"
    )
    assert "its types are its owner's" in table.refusal(pa.table({"s": [{"a": 1, "b": 2}]}), "append")
    table.table = table_named("loose")
    table.commit(pa.table({"s": [{"a": 1}]}))
    table.commit(pa.table({"s": [{"b": "x", "a": 2}]}), "append")
    assert {(s["a"], s["b"]) for (s,) in table.rows()} == {(1, None), (2, "x")}


@pytest.mark.parametrize("mode", ["append", "merge", "replace"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_key_that_another_writer_adds_after_the_audit_is_seen(lake, mode, exists):
    if exists:
        lake.append(rows((1, "mon", 1.5)))
    between = once(lambda: lake.append(rows((2, "wed", 9.5))))
    result = lake.load(rows((2, "tue", 2.5)), *["tue"] * (mode == "replace"), mode=mode, may_commit=between)
    assert (between.audits, result.error, failed(result)) == (2, None, set() if mode == "merge" else {"primary_key"})
    assert lake.rows() == [(1, "mon", 1.5)] * exists + [(2, "tue", 2.5) if mode == "merge" else (2, "wed", 9.5)]


@pytest.mark.parametrize("exists", [True, False])
def test_a_writer_that_comes_while_the_files_are_written_is_seen(lake, exists, monkeypatch):
    if exists:
        lake.append(rows((1, "mon", 1.5)))
    with lake.connect() as connection:
        kind = type(connection.table(lake.table))
    commit = kind.commit

    def batches(loaded):
        yield from loaded
        monkeypatch.undo()
        with ThreadPoolExecutor() as pool:
            pool.submit(lake.append, rows((2, "wed", 9.5))).result()

    def overtaken(table, revision, loaded):
        commit(table, revision, pa.RecordBatchReader.from_batches(loaded.schema, batches(loaded)))

    monkeypatch.setattr(kind, "commit", overtaken)
    assert failed(lake.load(rows((2, "tue", 2.5)), mode="append")) == {"primary_key"}
    assert lake.rows() == [(1, "mon", 1.5)] * exists + [(2, "wed", 9.5)]


def test_a_load_that_was_overtaken_diverts_its_rows_once(lake):
    lake.promised = promising(divertUpTo=2)
    between = once(lambda: lake.append(rows((1, "sun", 9.5))))
    assert lake.load(
        rows((1, "mon", 1.5), (2, "mon", -2.5), (3, "mon", 3.5)), mode="append", may_commit=between
    ).published
    assert (lake.rows("id", "day"), diverted(lake, "id")) == ([(1, "sun"), (3, "mon")], [(1,), (2,)])
    home = Path(lake.native().location().removeprefix("file://") if lake.catalog else lake.place)
    assert list(home.glob("_contracts_pending/*")) == []


def test_a_change_of_schema_after_the_audit_is_seen(lake):
    lake.append(rows((1, "mon", 1.5)))

    def alter():
        if lake.catalog:
            lake.native().update_schema().rename_column("qty", "amount").commit()
        else:
            lake.native().alter.add_constraint({"small": "qty < 2"})

    result = lake.load(rows((2, "tue", 2.5)), mode="append", may_commit=(between := once(alter)))
    assert between.audits == 2
    assert lake.rows("id", "amount") == [(1, 1.5), (2, None)] if lake.catalog else "constraint" in str(result.error)


def test_a_select_of_its_own_table_is_not_published_over_a_newer_one(delta):
    delta.append(rows((1, "mon", 1.5)))
    result = delta.load(
        "SELECT id, day, qty + 1 AS qty FROM t", may_commit=once(lambda: delta.append(rows((2, "x", 1.0))))
    )
    assert "Run the load again" in str(result.error) and delta.rows("qty") == [(1.0,), (1.5,)]


def test_a_commit_whose_answer_is_lost_counts_once(lake, monkeypatch):
    with lake.connect() as connection:
        kind = type(connection.table(lake.table))
    commit = kind.commit
    monkeypatch.setattr(kind, "commit", lambda *arguments: commit(*arguments) or 1 / 0)
    lake.promised = promising(*NO_KEY, divertUpTo=1)
    assert lake.load(rows((1, "mon", 1.5), (2, "mon", -2.5)), mode="append").published
    assert (lake.rows("id"), diverted(lake, "id")) == ([(1,)], [(2,)])


def test_a_receipt_outlasts_a_crash_another_load_and_the_tables_history(lake, monkeypatch):
    lake.promised, data = promising(*NO_KEY, divertUpTo=1), rows((1, "mon", 1.5), (2, "mon", -2.5))
    with monkeypatch.context() as patch:
        patch.setattr(LakeWriter, "_add", lambda *_: 1 / 0)
        assert "the next try adds them" in str(lake.load(data, mode="append", run=FIRST).error)
    lake.append(rows((3, "tue", 3.5)))
    if lake.catalog:
        lake.native().maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
    else:
        lake.native().create_checkpoint()
        lake.native().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        Path(lake.place, "_delta_log", f"{0:020}.json").unlink()
    assert lake.load(rows((4, "wed", 4.5)), mode="append", run=OTHER).published
    assert lake.load(data, mode="append", run=RETRY).repeated == {None: "first"}
    assert (lake.rows("id"), diverted(lake, "id")) == ([(1,), (3,), (4,)], [(2,)])


def test_many_receipts_are_gathered_into_one_file(lake, monkeypatch):
    monkeypatch.setattr("contracts_dagster.engines.duckdb.lakes.writer.MOST_SMALL_FILES", 2)
    for number in range(3):
        assert lake.load(rows((number, "mon", 1.5)), mode="append", run=Run(str(number), str(number))).published
    with lake.connect() as connection:
        assert connection.table(aside(lake, "receipts")).snapshot.file_count == 1
    assert lake.rows("run_id", table=aside(lake, "receipts")) == [("0",), ("1",), ("2",)]


def test_stored_pending_rows_are_read_and_a_later_format_is_refused(monkeypatch):
    found = {name: table.to_pydict() for name, table in pending.decoded(STORED.read_bytes())}
    assert found == {"t_diverted": {"id": [2], "_failed": [["qty.range"]]}, "t_receipts": {"run_id": ["first"]}}
    monkeypatch.setattr(pending, "FORMAT", 0)
    with pytest.raises(EngineError, match="Upgrade"):
        list(pending.decoded(STORED.read_bytes()))


@pytest.mark.slow
def test_types_that_the_format_lacks_are_stored_exactly_or_refused(lake):
    table = committer(lake)
    kept = {
        "huge": pa.array([2**64 - 1], pa.uint64()),
        "small": pa.array([[255]], pa.list_(pa.uint8())),
        "at": pa.array([1000], pa.timestamp("ns")),
        "label": pa.array(["a"]).dictionary_encode(),
        "uuid": pa.array([UUID(int=1).bytes], pa.uuid()),
        "nothing": pa.nulls(1),
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "day": [date(1, 1, 1)],
    }
    values = (
        2**64 - 1,
        [255],
        datetime(1970, 1, 1, microsecond=1),
        "a",
        str(UUID(int=1)),
        None,
        {"k": 1},
        date(1, 1, 1),
    )
    for count in (1, 2):
        table.commit(pa.table(kept), "append")
        assert table.rows() == [values] * count
    assert "Round or cast" in table.refusal(pa.table({"at": pa.array([1], pa.timestamp("ns"))}), "append")
    assert "has no such type" in table.refusal(pa.table({"x": [timedelta(1)]}), "append")
    assert lake.catalog or "has no such type" in table.refusal(pa.table({"x": [time(1)]}), "append")


def test_a_rejected_load_is_kept_with_every_digit(lake):
    data = rows((1, "mon", -1.5), at=pa.array([1], pa.timestamp("ns")), span=[timedelta(1)])
    result = lake.load(data)
    assert result.quarantine.startswith(
        "contracts_quarantine.t__" if lake.catalog else f"{lake.place[:-1]}contracts_qu"
    )
    assert lake.rows("at", "span", table=lake.quarantined()[0]) == [("1970-01-01 00:00:00.000000001", "24:00:00")]


def test_a_time_without_a_zone_is_stored_as_the_moment_that_was_audited(lake):
    at = {"name": "at", "logicalType": "timestamp", "logicalTypeOptions": {"defaultTimezone": "Asia/Tokyo"}}
    lake.promised = promising(ID, at)
    lake.create(pa.schema({"id": pa.int64(), "at": pa.timestamp("us", "UTC")}))
    assert lake.load(pa.table({"id": [1], "at": [datetime(2030, 1, 1, 21)]}), mode="append").published
    assert lake.rows("at") == [(NOON,)]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_delta_constraints_and_generated_columns_hold(delta, way):
    twice = pa.field("twice", pa.int64(), metadata={"delta.generationExpression": "id * 2"})
    delta.create(pa.schema([("id", pa.int64()), ("day", pa.string()), ("qty", pa.float64()), twice]), "day")
    delta.native().alter.add_constraint({"small": "qty < 9"})
    table = committer(delta)
    table.commit(rows((1, "mon", 1.5)))
    table.commit(rows((1, "mon", 2.5), (2, "mon", 2.5)), way)
    assert table.rows("qty", "twice") == [(1.5, 2)] * (way == "append") + [(2.5, 2), (2.5, 4)]
    assert "constraint" in table.refusal(rows((1, "mon", 9.5)), way)
    assert "generated column" in table.refusal(rows((1, "mon", 1.5), twice=[3]), way)
    assert "Add it first" in table.refusal(rows((1, "mon", 1.5), note=["new"]), way)
    assert way == "partition" or "empty string as NULL" in table.refusal(rows((3, "", 1.5)), way)


@pytest.mark.parametrize("way", WAYS)
def test_a_delta_table_with_a_generated_partition_takes_a_new_column(delta, way):
    half = pa.field("half", pa.int64(), metadata={"delta.generationExpression": "id % 2"})
    delta.create(pa.schema([("id", pa.int64()), ("day", pa.string()), ("qty", pa.float64()), half]), "half")
    table = committer(delta)
    table.commit(rows((1, "mon", 1.5)))
    table.commit(rows((1, "mon", 2.5), note=["new"]), way)
    assert table.rows() == [(1, "mon", 1.5, 1, None)] * (way == "append") + [(1, "mon", 2.5, 1, "new")]
    assert delta.native().schema().fields[3].metadata == {"delta.generationExpression": "id % 2"}


@pytest.mark.slow
def test_delta_append_only_holds(delta):
    delta.create(rows((1, "mon", 1.5)).schema, **{"delta.appendOnly": "true"})
    table = committer(delta)
    table.commit(rows((1, "mon", 1.5)), "merge")
    for way in ("whole", "partition", "merge"):
        assert "append-only" in table.refusal(rows((1, "mon", 2.5)), way).lower()
    assert "append-only" in table.refusal(rows((2, "mon", "text")), "whole").lower()


@pytest.mark.parametrize("way", ["partition", "merge"])
def test_a_rewrite_brings_back_no_row_that_a_vector_deleted(delta, way):
    delta.append(rows((1, "mon", 1.5), (2, "tue", -2.5), (3, "tue", 3.5)))
    delete_by_vector(delta.place, [1])
    committer(delta).commit(rows((1, "mon", 9.5)), way)
    assert delta.rows() == [(1, "mon", 9.5), (3, "tue", 3.5)]


@pytest.mark.parametrize("way", ["partition", "merge"])
def test_a_delta_table_with_column_mapping_takes_loads_by_its_new_names(delta, way):
    data = rows((1, "mon", 1.5), (2, "tue", 2.5)).rename_columns(["id", "qty", "day"])
    write_deltalake(delta.place, data, configuration={"delta.columnMapping.mode": "name"})
    rename_columns(delta.place, day="qty", qty="day")
    committer(delta).commit(rows((1, "mon", 9.5)), way)
    assert delta.rows() == [(1, "mon", 9.5), (2, "tue", 2.5)]
    assert "column-mapped" in committer(delta).refusal(rows((1, "mon", 9.5), note=["new"]), way)


def test_a_change_feed_shows_only_the_rows_of_a_merge(delta):
    delta.create(rows((1, "mon", 1.5)).schema, **{"delta.enableChangeDataFeed": "true"})
    delta.load(rows((1, "mon", 1.5), (2, "mon", 2.5)))
    assert delta.load(rows((1, "mon", 9.5), (3, "mon", 3.5)), mode="merge").published
    changes = pa.table(DeltaTable(delta.place).load_cdf(2)).select(["id", "_change_type"]).to_pylist()
    assert sorted(tuple(it.values()) for it in changes) == [
        (1, "update_postimage"),
        (1, "update_preimage"),
        (3, "insert"),
    ]


@pytest.mark.parametrize("way", ["whole", "partition", "merge"])
def test_hidden_partitions_of_iceberg_are_kept_also_after_they_have_changed(iceberg, way):
    data = rows((1, "mon", 1.5), (2, "tue", 2.5), at=[NOON, NOON + timedelta(1)])
    iceberg.append(data.slice(0, 1))
    iceberg.native().update_spec().add_field("at", DayTransform()).add_field("id", BucketTransform(4)).commit()
    table = committer(iceberg)
    table.commit(data.slice(1), "append")
    for number, day in ((1, "mon"), (2, "tue")):
        table.commit(rows((number, day, 9.5), at=[NOON]), way, day)
    assert table.rows("id", "qty") == [(1, 9.5), (2, 9.5)][way == "whole" :]
    assert all("at_day=2030-01-01" in path for path in iceberg.files())


def test_iceberg_tables_of_one_name_in_two_namespaces_keep_their_own_receipts(iceberg):
    for namespace in ("shop", "depot"):
        iceberg.table = table_named("t", namespace)
        tries = [iceberg.load(rows((1, "mon", 1.5)), mode="append", run=run) for run in (FIRST, RETRY)]
        assert [(it.error, it.repeated) for it in tries] == [(None, {}), (None, {None: "first"})]
        assert iceberg.rows("id") == [(1,)]
