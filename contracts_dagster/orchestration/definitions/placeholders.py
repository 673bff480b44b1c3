"""Whether the placeholders in a server's path give each of an asset's partitions a path of its own."""

import dagster as dg

from contracts_dagster.model import refusal, suggestion
from contracts_dagster.orchestration.addresses import OnServer
from contracts_dagster.orchestration.internals.assets import asset_name, dimensions_of, first_keys
from contracts_dagster.orchestration.pieces import path_part
from contracts_dagster.sources.location import PLACEHOLDER

_KEYS_TRIED = 3
"""At load. A later clash is an error of the check that reads both."""


def require_paths(address: OnServer) -> None:
    """Raises ContractError."""
    partitions, asset = address.spec.partitions_def, asset_name(address.spec.key)
    dimensions = dimensions_of(partitions) if isinstance(partitions, dg.MultiPartitionsDefinition) else {}
    place, named = address.contract.document.place(address.server.at), set[str]()
    timed: dict[str | None, tuple[dg.TimeWindowPartitionsDefinition, list[str]]] = {}
    whole: set[str | None] = set()
    for found in PLACEHOLDER.finditer(address.path):
        name = found["dimension"]
        named |= {name} if name else dimensions.keys()
        if name and name not in dimensions:
            fix = suggestion(name, dimensions) if dimensions else "Write {partition}."
            raise refusal(place, f"The partitions of {asset} have no dimension `{name}`.", fix)
        if found["format"] and isinstance(own := dimensions.get(name, partitions), dg.TimeWindowPartitionsDefinition):
            timed.setdefault(name, (own, []))[1].append(found["format"])
        elif found["format"]:
            raise refusal(place, f"{found[0]} is no time in the partitions of {asset}.", "Remove its format.")
        else:
            whole |= {name} if name else {None, *dimensions}
    for own, formats in (timed[name] for name in timed.keys() - whole):
        first: dict[str, str] = {}
        for key in first_keys(own, _KEYS_TRIED):
            if (other := first.setdefault(path_part(own, key, None, "/".join(formats)), key)) != key:
                cause = f"The partitions {other} and {key} of {asset} have the same path."
                raise refusal(place, cause, "Give the time in full, or write {partition}.")
    if left := sorted(dimensions.keys() - named):
        cause = f"The path does not tell the partitions of {asset} apart by `{left[0]}`."
        raise refusal(place, cause, f"Put {{partition.{left[0]}}} in it.")
