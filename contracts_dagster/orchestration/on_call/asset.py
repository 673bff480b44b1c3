"""The asset whose page lists the incidents. It has no data: the sensor writes the page as its observations."""

import dagster as dg

from contracts_dagster.incidents.links import ON_CALL
from contracts_dagster.orchestration.internals.assets import as_assets
from contracts_dagster.orchestration.internals.selections import select_only_by_key

KEY = dg.AssetKey(ON_CALL)
_ABOUT = (
    "**Incidents of data contracts:** what is broken, who was told, and what it holds back. "
    "The sensor `contract_alerts` rewrites the metadata below within a tick of each change, and at least once an hour. "
    "If its time is older than that, the sensor is not running, and nobody is paged."
)
select_only_by_key(KEY)


def on_call_asset() -> dg.AssetsDefinition:
    return as_assets(dg.AssetSpec(KEY, description=_ABOUT, group_name=ON_CALL[0]))
