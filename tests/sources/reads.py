"""What a reader makes of some data, before any clause looks at it."""

import gzip
from dataclasses import dataclass

import duckdb
import pytest
from sqlglot import exp

from contracts_dagster.model.names import match_names
from contracts_dagster.model.problems import ContractError
from contracts_dagster.sources.readers import read
from tests.contract_files import contract, custom

DATABASE = duckdb.connect(config={"threads": 2})


@dataclass
class Read:
    values: dict
    """By stored column name, as DuckDB writes them as text."""
    types: dict
    misfits: dict
    """By path, for those that have any: how many rows."""
    notes: str


def declare(name, declared):
    """A property from its logical type, or from a dict of its keys."""
    return {"name": name, **({"logicalType": declared} if isinstance(declared, str) else declared)}


def table_of(columns, **settings):
    properties = [declare(name, declared) for name, declared in columns.items()]
    return contract(properties=properties, **custom(**settings)).tables[0]


def write(path, content, encoding="utf-8"):
    content = content.encode(encoding) if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def read_all(data, columns, **settings):
    table = table_of(columns, **settings)
    with DATABASE.cursor() as connection:
        connection.execute("SET TimeZone = 'America/Los_Angeles'")
        with read(connection, data, table, "data") as source:
            connection.execute("SET TimeZone = 'UTC'")
            relation = connection.sql("FROM data")
            assert set(source.conversions) <= set(match_names(list(columns), relation.columns).values())
            values, types, misfits = {}, {}, {}
            for name in relation.columns:
                conversion = source.conversions.get(name)
                value = (conversion.value if conversion else exp.column(name, quoted=True)).sql("duckdb")
                types[name] = str(connection.sql(f"SELECT {value} FROM data").types[0])
                values[name] = [row[0] for row in connection.execute(f"SELECT ({value})::TEXT FROM data").fetchall()]
                for path, misfit in conversion.misfits.items() if conversion else ():
                    (count,) = connection.execute(f"SELECT count(*) FROM data WHERE {misfit.sql('duckdb')}").fetchone()
                    misfits |= {path: count} if count else {}
            return Read(values, types, misfits, "\n".join(source.notes))


def refusal_of(data, columns, **settings):
    with pytest.raises(ContractError) as caught:
        read_all(data, columns, **settings)
    return str(caught.value)
