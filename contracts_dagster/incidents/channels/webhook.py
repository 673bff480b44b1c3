"""Any HTTP endpoint that takes JSON."""

import json
from base64 import b64encode
from urllib.error import HTTPError
from urllib.parse import unquote_to_bytes
from urllib.request import HTTPRedirectHandler, Request, build_opener

from contracts_dagster.incidents import stored
from contracts_dagster.incidents.alert import Alert
from contracts_dagster.incidents.channel import NOT_HTTP, Channel, SendFailure, http_failure, http_url


class Webhook(Channel):
    """Posts each alert as JSON. A user and password in the URL are sent as basic authentication.

    channels={"*": Webhook(dg.EnvVar("ALERTS_URL"))}
    """

    def __init__(self, url: str) -> None:
        super().__init__(url)

    def _send(self, secret: str, alert: Alert) -> SendFailure | None:
        if not (url := http_url(secret)):
            return NOT_HTTP
        headers = {"Content-Type": "application/json", "User-Agent": "contracts-dagster", "Idempotency-Key": alert.id}
        login, _, host = url.netloc.rpartition("@")
        if login:
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(login)).decode()}"
        body = {"format": stored.FORMAT, **stored.plain(alert), "text": f"{alert.summary}\n\n{alert.body()}"}
        # urllib, because the other clients log each URL, and here the URL is the secret.
        request = Request(url._replace(netloc=host).geturl(), json.dumps(body).encode(), headers)
        try:
            build_opener(_NoRedirects).open(request, timeout=self.timeout).close()
        except HTTPError as answer:
            answer.close()
            return http_failure(answer.code, answer.headers.get("Retry-After"))
        return None


class _NoRedirects(HTTPRedirectHandler):
    """A redirect turns the POST into a GET, whose 200 would pass for a delivery."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None
