"""Commented contracts to start from, one YAML file each."""

import json
import re
from importlib.resources import files

from contracts_dagster.model import refusal, suggestion
from contracts_dagster.schemas.names import identifier

STARTERS = {"transactions": "transactions", "nested": "orders", "timeseries": "readings"}
"""With the id that each has unless it is given another."""


def starter(kind: str, contract_id: str | None = None, owner: str = "your-team") -> str:
    if kind not in STARTERS:
        raise refusal(kind, "There is no such starter.", suggestion(kind, STARTERS))
    id_ = contract_id or STARTERS[kind]
    table = identifier(id_)
    values = {"CONTRACT_ID": id_, "TABLE_NAME": table, "OWNER": owner, "CHANNEL": f"{owner}-oncall"}
    filled = {key: _scalar(value) for key, value in values.items()} | {"ELEMENT_PREFIX": f"{table}."}
    template = files(__name__).joinpath(f"{kind}.yaml").read_text(encoding="utf-8")
    return re.sub("|".join(filled), lambda found: filled[found[0]], template)


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", text) and text.lower() not in ("null", "true", "false", "no", "yes")
    return text if plain else json.dumps(text, ensure_ascii=False)
