"""A table that its owner made takes loads in every type of its format."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from tests.engines.committing import Loaded

KEY = UUID(int=2**127 + 5)
BOTH = {
    "boolean": (pa.bool_(), True),
    "int": (pa.int32(), -(2**31)),
    "long": (pa.int64(), 2**63 - 1),
    "float": (pa.float32(), 0.25),
    "double": (pa.float64(), float("inf")),
    "cents": (pa.decimal128(9, 2), Decimal("1.25")),
    "wide": (pa.decimal128(38, 10), Decimal("1" * 28 + ".5")),
    "date": (pa.date32(), date(1969, 12, 31)),
    "local": (pa.timestamp("us"), datetime(2030, 1, 1, microsecond=1)),
    "moment": (pa.timestamp("us", "UTC"), datetime(2030, 1, 1, microsecond=1, tzinfo=UTC)),
    "string": (pa.string(), "é"),
    "binary": (pa.binary(), b"\0\xff"),
}
OWN = {
    "delta": {"byte": (pa.int8(), -128), "short": (pa.int16(), 2**15 - 1)},
    "iceberg": {"time": (pa.time64("us"), time(1, 2, 3, 4)), "fixed": (pa.binary(2), b"ab"), "uuid": (pa.uuid(), KEY)},
}


def columns_of(name, type_, value):
    """A value and a NULL: alone, in a list, in a struct, and in a map."""
    flat, second = pa.array([getattr(value, "bytes", value), None], type_), pa.array([False, True])
    ends = pa.array([0, 2, 2], pa.int32())
    return {
        name: flat,
        f"{name}_list": pa.ListArray.from_arrays(ends, flat, mask=second),
        f"{name}_struct": pa.StructArray.from_arrays([flat], ["x"], mask=second),
        f"{name}_map": pa.MapArray.from_arrays(ends, pa.array(["a", "b"]), flat, mask=second),
    }


def test_every_type_at_any_depth_is_loaded_and_kept_through_a_rewrite(lake):
    types, table = BOTH | OWN[lake.name], Loaded(lake.name, lake.target)
    columns = {name: values for each in types for name, values in columns_of(each, *types[each]).items()}
    data = pa.table({"id": [1, 2], "day": ["mon", "tue"], **columns})
    lake.create(data.schema)
    before = table.types()
    table.commit(data, "append")
    table.commit(pa.table({"id": [1], "day": ["wed"]}), "merge")
    shapes = [shape for _, it in types.values() for shape in (it, [it, None], {"x": it}, {"a": it, "b": None})]
    assert table.rows() == [(1, "wed", *shapes), (2, "tue", *[None] * len(shapes))]
    assert table.types() == before


@pytest.mark.parametrize("keys", [[str(KEY)], pa.array([KEY.bytes], pa.uuid())], ids=["text", "uuid"])
def test_an_iceberg_uuid_is_a_key_that_text_finds_too(iceberg, keys):
    iceberg.create(pa.schema([pa.field("id", pa.uuid(), False), ("day", pa.string())]))
    table = Loaded("iceberg", iceberg.target)
    for day in ("mon", "tue"):
        table.commit(pa.table({"id": keys, "day": [day]}), "merge")
    assert table.rows() == [(KEY, "tue")]
    assert "cannot hold" in table.refusal(pa.table({"id": ["sixteen letters."], "day": ["mon"]}), "append")


def test_an_iceberg_fixed_takes_no_other_length(iceberg):
    iceberg.create(pa.schema({"id": pa.binary(2)}))
    assert "refused the load" in Loaded("iceberg", iceberg.target).refusal(pa.table({"id": [b"abc"]}), "append")
