"""Short ways to write a contract in a test."""

import json

from contracts_dagster.model.document import parse_document
from contracts_dagster.model.odcs.contracts import read_contract

HEAD = {"apiVersion": "v3.2.0", "kind": "DataContract", "id": "c", "version": "1.0.0", "status": "active"}


def contract_text(tables=None, top=None, **table):
    """One table `t` from `properties`, `quality` and so on, or several as `tables={name: {...}}`. `top` adds keys."""
    schema = [{"name": name, **keys} for name, keys in (tables or {"t": table}).items()]
    return json.dumps({**HEAD, "schema": schema, **(top or {})}, indent=1)


def contract(tables=None, top=None, **table):
    return read_contract(parse_document(contract_text(tables, top, **table), "c.odcs.yaml"))


def write_contract(path, tables=None, top=None, **table):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(contract_text(tables, top, **table), encoding="utf-8")
    return path


def custom(**values):
    """`customProperties`, to be spread into a contract, table, property or rule."""
    return {"customProperties": [{"property": name, "value": value} for name, value in values.items()]}
