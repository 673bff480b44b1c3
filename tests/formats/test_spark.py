from contracts_dagster.formats import export
from tests.contract_files import contract
from tests.formats.samples import FLAT, NESTED, column
from tests.spark import on_spark, spark  # noqa: F401

pytestmark = on_spark
ODD = "it's \\ `odd`; \n-- ${x}"


def test_spark_runs_the_ddl(spark):  # noqa: F811
    more = [
        column("local", "timestamp", options={"timezone": False}),
        column("a `b`", "integer", "UBIGINT", description=ODD),
    ]
    exported = export(contract(properties=[*FLAT, *NESTED, *more], description="Orders."), "sql", dialect="spark")
    spark.sql("CREATE DATABASE exported")
    spark.sql(exported.content.decode().replace("`t`", "exported.t", 1))
    columns = {found.name: found for found in spark.catalog.listColumns("exported.t")}
    assert {name: columns[name].dataType for name in ("amount", "at", "local", "lines", "counts", "a `b`")} == {
        "amount": "decimal(7,2)",
        "at": "timestamp",
        "local": "timestamp_ntz",
        "lines": "array<struct<sku:string>>",
        "counts": "map<string,bigint>",
        "a `b`": "decimal(20,0)",
    }
    assert columns["a `b`"].description == ODD
    assert any("status is one of" in line for line in exported.lost)
