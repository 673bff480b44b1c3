"""Data contracts that Dagster enforces.

contracts = load_contracts("contracts")
report = check(contracts["order-events"], "orders.parquet")
defs = enforce(dg.Definitions(...), contracts)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from contracts_dagster.importing import without_collections

if TYPE_CHECKING:
    from contracts_dagster.checks.checking import check as check
    from contracts_dagster.checks.splitting import split as split
    from contracts_dagster.engines.postgres.resource import PostgresResource as PostgresResource
    from contracts_dagster.incidents.channels.apprise import Apprise as Apprise
    from contracts_dagster.incidents.channels.pagerduty import PagerDuty as PagerDuty
    from contracts_dagster.incidents.channels.slack import Slack as Slack
    from contracts_dagster.incidents.channels.webhook import Webhook as Webhook
    from contracts_dagster.model.problems import ContractError as ContractError
    from contracts_dagster.model.registry import load_contracts as load_contracts
    from contracts_dagster.orchestration.definitions.component import ContractsComponent as ContractsComponent
    from contracts_dagster.orchestration.definitions.contract_asset import contract_asset as contract_asset
    from contracts_dagster.orchestration.definitions.enforcing import enforce as enforce

# Each name is imported on first use, so that importing the package loads neither Dagster nor pandas.
_HOMES = {
    "Apprise": "incidents.channels.apprise",
    "PagerDuty": "incidents.channels.pagerduty",
    "Slack": "incidents.channels.slack",
    "Webhook": "incidents.channels.webhook",
    "ContractError": "model.problems",
    "check": "checks.checking",
    "split": "checks.splitting",
    "load_contracts": "model.registry",
    "ContractsComponent": "orchestration.definitions.component",
    "contract_asset": "orchestration.definitions.contract_asset",
    "enforce": "orchestration.definitions.enforcing",
    "PostgresResource": "engines.postgres.resource",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with without_collections():
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
