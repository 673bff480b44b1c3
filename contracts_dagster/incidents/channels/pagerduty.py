"""PagerDuty's Events API v2."""

from typing import TYPE_CHECKING, Any

from contracts_dagster.incidents.alert import Alert, clipped
from contracts_dagster.incidents.channel import Channel, SendFailure, http_failure, http_url
from contracts_dagster.model import refusal

if TYPE_CHECKING:
    from httpx2 import Response


class PagerDuty(Channel):
    """Triggers and resolves an alert whose dedup key is the incident's id. What must not page is a change event.

    channels={"orders-oncall": PagerDuty(dg.EnvVar("ORDERS_PD_KEY"))}
    PagerDuty(key, url="https://events.eu.pagerduty.com")
    """

    # PagerDuty takes about 120 events a minute for a key, and there are four ticks in a minute.
    burst = 25

    def __init__(self, routing_key: str, *, url: str = "https://events.pagerduty.com") -> None:
        super().__init__(routing_key)
        if not (isinstance(url, str) and url.startswith("https://") and http_url(url)):
            raise refusal("PagerDuty(url=...)", "It is not an https:// URL.", "Write https://events.eu.pagerduty.com.")
        self._url = url.rstrip("/")

    @property
    def destination(self) -> tuple[object, ...]:
        return *super().destination, self._url

    def _send(self, secret: str, alert: Alert) -> SendFailure | None:
        from pagerduty import EventsApiV2Client

        # Left to itself the client sleeps and retries, on a 429 without end. A tick cannot wait for that.
        with EventsApiV2Client(secret, base_url=self._url, event_hooks={"response": [_give_up]}) as client:
            client.timeout, client.max_network_attempts = self.timeout, 0
            try:
                client.post("/v2/enqueue" if alert.page else "/v2/change/enqueue", json=_event(alert))
            except _Answered as answered:
                return answered.failure
        return None


class _Answered(Exception):
    def __init__(self, failure: SendFailure) -> None:
        self.failure = failure


def _give_up(response: "Response") -> None:
    if failure := http_failure(response.status_code, response.headers.get("Retry-After")):
        raise _Answered(failure)


def _event(alert: Alert) -> dict[str, Any]:
    if alert.page and alert.event == "resolved":
        return {"event_action": "resolve", "dedup_key": alert.incident}
    payload = {
        "summary": clipped(alert.summary, 1024),
        "source": clipped(alert.asset or alert.contract or "contract_alerts", 255),
        "timestamp": alert.at.isoformat(),
        "custom_details": {"details": alert.body()},
    }
    links = [{"href": url, "text": label} for label, url in alert.links().items()]
    if not alert.page:
        return {"payload": payload, "links": links}
    # A service that sets urgency by severity wakes someone for both of these.
    payload |= {"severity": "critical" if alert.overdue else "error", "class": "data contract"}
    names = {"component": alert.contract, "group": alert.owner}
    payload |= {key: clipped(name, 255) for key, name in names.items() if name}
    return {"event_action": "trigger", "dedup_key": alert.incident, "payload": payload, "links": links}
