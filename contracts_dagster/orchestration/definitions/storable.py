"""Refuses a `contract_asset` whose promises no IO manager could keep."""

from contracts_dagster.engines.writing import Mode
from contracts_dagster.model import refusal
from contracts_dagster.model.clauses import Diverted
from contracts_dagster.orchestration.addresses import InIOManager
from contracts_dagster.orchestration.internals.assets import asset_name, metadata_text

_ADDING = ("append", "merge", "upsert")
_INSTEAD = "leave out the IO manager, and publish to a database"


def require_storable(mode: Mode, resource: str | None, address: InIOManager, manager: object) -> None:
    """`manager` is its definition, where that is at hand."""
    asset = asset_name(address.spec.key)
    if resource is not None:
        cause = f"It names both the resource `{resource}` and an IO manager, and its data can be in only one."
        raise refusal(asset, cause, "Remove `resource`, or the IO manager.")
    if mode != "replace":
        cause = f"It cannot {mode} through an IO manager, as nothing would keep a retry from adding its rows twice."
        raise refusal(asset, cause, f"Return the whole table or partition and remove `mode`, or {_INSTEAD}.")
    if any(isinstance(clause, Diverted) for clause in address.contract.clauses_of(address.table)):
        cause = (
            "Its contract has `divertUpTo`, and an IO manager cannot store good and diverted rows in one transaction."
        )
        fix = f"Remove `divertUpTo` and return the good rows of split(contract, frame), or {_INSTEAD}."
        raise refusal(asset, cause, fix)
    # The Delta managers take it from the asset's metadata, or else from their own configuration.
    own = metadata_text(address.spec, "mode") or getattr(manager, "mode", None)
    if (own := getattr(own, "value", own)) in _ADDING:
        cause = f"Its IO manager is set to {own}, so what it stores would not be what was audited."
        raise refusal(asset, cause, f'Pass metadata={{"mode": "overwrite"}}, or {_INSTEAD} with `mode`.')
