"""DuckDB's own reading of a large pandas frame against the copy into Arrow that a small one gets."""

import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from contracts_dagster import check
from contracts_dagster.engines.duckdb.plan import TunedDuckDB
from contracts_dagster.sources import frames, pandas_scan
from contracts_dagster.sources.old_duckdb import CUTS_NANOSECONDS
from tests.contract_files import contract
from tests.sources.reads import read_all

TEXTS = ["a", None, "é", np.nan, "", "日本😀", pd.NA, "a\0b"]
TIMES = pd.Series(pd.to_datetime(["1900-01-01 10:00:01.123456", None, "2030-01-01 00:00:00.000001"] * 3)[:8])


class Colour(str, enum.Enum):  # noqa: UP042 (its `str` is not its value)
    RED = "red"


def objects(*values):
    return pd.Series([*values, *"abcdefgh"][:8], dtype=object)


SCANNED = [
    objects(*TEXTS),
    objects(*TEXTS).astype("string[python]"),
    objects("b", None, "b").astype(pd.CategoricalDtype(pd.Index(["b", "a"], dtype=object))),
    pd.Series([0.1, -0.0, np.nan, np.inf] * 2),
    pd.Series([0.1, np.nan] * 4, dtype="float32"),
    pd.Series([2**64 - 1, 0, 1, 2] * 2, dtype="uint64"),
    pd.Series([True, False, False, True] * 2),
    pd.Series(np.array([0, 1, 2, 255] * 2, np.uint8).view(bool)),
    pd.Series([2**53 + 1, None, 0, 1, None, 2, 3, 4], dtype="Int64"),
    pd.Series([255, None, 0, 1, None, 2, 3, 4], dtype="UInt8"),
    pd.Series([True, None, False, True, None, True, False, None], dtype="boolean"),
    *(TIMES.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
    *(TIMES.dt.as_unit(unit).dt.tz_localize("Asia/Tokyo") for unit in ("s", "us", "ns")),
    objects(dt.date.min, None, dt.date.max, np.nan, dt.date(1969, 12, 31), pd.NA, *[dt.date(2030, 1, 1)] * 2),
]
COPIED = [
    *(objects(*"abcdef", odd, odd) for odd in (1, 1.5, b"x", "\ud800", Colour.RED, np.float32("nan"), Decimal("NaN"))),
    objects(*[None] * 8),
    objects(*[dt.date(2030, 1, 1)] * 6),
    objects(*[dt.date(2030, 1, 1)] * 6, *[TIMES[0].to_pydatetime()] * 2),
    pd.Series(range(8), dtype="category"),
    pd.Series(range(8), dtype="float16"),
    *([] if CUTS_NANOSECONDS else [TIMES.dt.as_unit("ns").dt.tz_localize("UTC") + pd.Timedelta(1)]),
]


@pytest.fixture
def scans(monkeypatch):
    made = []
    monkeypatch.setattr(
        frames, "scan_in_place", lambda *given: made.append(pandas_scan.scan_in_place(*given)) or made[-1]
    )
    monkeypatch.setattr(pandas_scan, "_SLICE_ROWS", 3)
    return made


@pytest.mark.parametrize(
    ("series", "is_scanned"), [*((each, True) for each in SCANNED), *((each, False) for each in COPIED)]
)
def test_a_column_has_the_same_type_and_values_either_way(series, is_scanned, scans, monkeypatch):
    whole = pd.DataFrame({"x": series, "text": objects()})
    parts = [whole, whole[::2], whole[::-1], whole[1:].set_index("text")]
    expected = [read_all(part, {"x": "string"}) for part in parts]
    monkeypatch.setattr(pandas_scan, "LARGE_ROWS", 0)
    assert [read_all(part, {"x": "string"}) for part in parts] == expected
    assert [bool(each) for each in scans] == [False] * len(parts) + [is_scanned] * len(parts)


def test_a_scanned_frame_gets_the_same_verdicts(scans, monkeypatch):
    dice, rows = np.random.default_rng(0), 6000
    codes = [None if i % 1000 == 0 else f"é{i % 5900}" for i in range(rows)]
    # Too many shapes, so that its reading is broken off.
    words = ["".join(each) for each in dice.choice(list("ab1- "), (rows, 9))]
    frame = pd.DataFrame({"n": np.arange(rows) % 5990, "code": codes, "word": words})
    frame = frame.astype({"code": object, "word": object})
    text = {"logicalType": "string", "required": True}
    promised = contract(
        properties=[
            {"name": "n", "logicalType": "integer", "primaryKey": True},
            {"name": "code", **text, "unique": True, "logicalTypeOptions": {"pattern": "^é[0-9]{1,3}$"}},
            {"name": "word", **text, "logicalTypeOptions": {"pattern": "^(a|b+|1-? ?)+$"}},
        ],
        quality=[{"type": "sql", "query": "SELECT count(*) FROM t WHERE code = 'é5'", "mustBe": 0}],
    )
    expected = [(each.name, each.status, each.value) for each in check(promised, frame).checks]
    monkeypatch.setattr(pandas_scan, "LARGE_ROWS", 0)
    monkeypatch.setattr(TunedDuckDB, "large", 0)
    assert [(each.name, each.status, each.value) for each in check(promised, frame).checks] == expected
    assert scans[-1]
    assert [status for _, status, _ in expected].count("fail") == 6
