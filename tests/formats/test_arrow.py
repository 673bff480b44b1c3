import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contracts_dagster import check
from contracts_dagster.formats import export
from tests.contract_files import write_contract
from tests.formats.samples import FLAT, NESTED_ROW, ROW, everything, imported, promises

READERS = {"arrow": lambda buffer: pa.ipc.open_file(buffer).schema, "parquet": pq.read_schema}


@pytest.mark.parametrize("format", READERS)
def test_rows_in_the_exported_schema_pass_the_contract(format):
    schema = READERS[format](pa.BufferReader(export(everything(), format).content))
    assert (schema.field("amount").type, schema.field("at").type) == (pa.decimal128(7, 2), pa.timestamp("us", "UTC"))
    assert [field.name for field in schema if not field.nullable] == ["id", "status", "amount", "at"]
    assert schema.field("status").metadata[b"enum"] == b'["new", "paid"]'
    assert check(everything(), pa.Table.from_pylist([ROW | NESTED_ROW], schema)).status == "pass"


def test_other_arrow_types_import(tmp_path):
    types = {"a": pa.dictionary(pa.int8(), pa.large_string()), "b": pa.large_list(pa.uint8()), "c": pa.duration("s")}
    pa.ipc.new_stream(str(tmp_path / "t.arrows"), pa.schema(types)).close()
    source, notes = imported("arrow", tmp_path / "t.arrows")
    assert {"a is a string", "b[] is an integer (8 bits, unsigned)", "c is present"} <= promises(source)
    assert "no type for duration" in notes[0]


def test_binary_goes_to_a_pipe_as_it_goes_to_a_file(tmp_path, capsysbinary):
    from contracts_dagster.cli import main

    assert main(["export", "parquet", str(write_contract(tmp_path / "c.odcs.yaml", properties=FLAT))]) == 0
    assert pq.read_schema(pa.BufferReader(capsysbinary.readouterr().out)).names == list(ROW)
