"""The incidents of a whole Dagster instance, as `contracts incidents` and the catalog sum them up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from contracts_dagster.incidents.alert import time_text
from contracts_dagster.incidents.incident import Incident
from contracts_dagster.model.problems import refusal, suggestion


@dataclass(frozen=True)
class Overview:
    incidents: list[Incident]
    """Newest first."""
    sensor_seen: datetime | None
    """When a sensor last wrote to its journal."""
    down_since: Mapping[str, datetime]
    """For the channels that were failing then."""

    def open_incident(self, prefix: str) -> Incident:
        """The one whose id starts with `prefix`."""
        open_ = {incident.id: incident for incident in self.incidents if not incident.resolved_at}
        found = [id_ for id_ in open_ if prefix and id_.startswith(prefix)]
        if len(found) == 1:
            return open_[found[0]]
        if found:
            raise refusal(prefix, "Several open incidents start with it.", f"Use one of: {', '.join(found)}.")
        resolved = prefix and any(incident.id.startswith(prefix) for incident in self.incidents)
        cause = "That incident is already resolved." if resolved else "No incident has this id."
        raise refusal(prefix, cause, suggestion(prefix, open_) if open_ else "Nothing to do: no incident is open.")

    def warnings(self, now: datetime) -> list[str]:
        if self.sensor_seen is None or now - self.sensor_seen > timedelta(hours=2):
            since = f"since {time_text(self.sensor_seen)}" if self.sensor_seen else "on this instance"
            return [f"The sensor contract_alerts has not run {since}: nobody is paged, and late data is not listed."]
        return [f"The channel {name} has taken no alert since {time_text(at)}." for name, at in self.down_since.items()]


def median_time_to_repair(incidents: Iterable[Incident]) -> timedelta | None:
    """Of the errors that were repaired, and not closed in another way."""
    repaired = (incident for incident in incidents if incident.severity == "error" and not incident.resolution)
    times = sorted(incident.time_to_repair for incident in repaired if incident.time_to_repair is not None)
    return (times[len(times) // 2] + times[~(len(times) // 2)]) / 2 if times else None
