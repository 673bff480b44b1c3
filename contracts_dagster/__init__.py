"""Data contracts that Dagster enforces.

contracts = load_contracts("contracts")
report = check(contracts["order-events"], "orders.parquet")
defs = enforce(dg.Definitions(...), contracts)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from contracts_dagster.engine.checking import check as check
    from contracts_dagster.incidents.channels.apprise import Apprise as Apprise
    from contracts_dagster.incidents.channels.pagerduty import PagerDuty as PagerDuty
    from contracts_dagster.incidents.channels.slack import Slack as Slack
    from contracts_dagster.incidents.channels.webhook import Webhook as Webhook
    from contracts_dagster.model.problems import ContractError as ContractError
    from contracts_dagster.model.registry import load_contracts as load_contracts
    from contracts_dagster.orchestration.audited import contract_asset as contract_asset
    from contracts_dagster.orchestration.component import ContractsComponent as ContractsComponent
    from contracts_dagster.orchestration.enforcing import enforce as enforce
    from contracts_dagster.orchestration.warehouses.postgres_resource import PostgresResource as PostgresResource

# Each name is imported on first use, so that importing the package loads neither Dagster nor pandas.
_HOMES = {
    "Apprise": "incidents.channels.apprise",
    "PagerDuty": "incidents.channels.pagerduty",
    "Slack": "incidents.channels.slack",
    "Webhook": "incidents.channels.webhook",
    "ContractError": "model.problems",
    "check": "engine.checking",
    "load_contracts": "model.registry",
    "ContractsComponent": "orchestration.component",
    "contract_asset": "orchestration.audited",
    "enforce": "orchestration.enforcing",
    "PostgresResource": "orchestration.warehouses.postgres_resource",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
