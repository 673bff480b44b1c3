"""Email, Teams, Opsgenie and every other service that Apprise reaches."""

import logging
from contextvars import ContextVar

from contracts_dagster.incidents.alert import Alert, clipped
from contracts_dagster.incidents.channel import Channel, SendFailure

_sending = ContextVar("sending", default=False)


class Apprise(Channel):
    """Sends each alert, as plain text, to an Apprise URL.

    channels={"finance": Apprise("mailtos://alerts:password@example.com?to=finance@example.com")}
    """

    def __init__(self, url: str) -> None:
        super().__init__(url)

    def _send(self, secret: str, alert: Alert) -> SendFailure | None:
        import apprise
        from apprise.logger import quiet_logs

        # Apprise does not fold a subject that needs encoding, and a mail server refuses a line of 1,000 bytes.
        title = clipped(alert.summary, 200 if alert.summary.isascii() else 70)
        body = f"{alert.summary}\n\n{alert.body()}"
        level = _notify_type(alert)
        # Both libraries log addresses, which here are secrets.
        logging.getLogger("urllib3.connectionpool").addFilter(_unless_sending)
        token = _sending.set(True)
        try:
            with quiet_logs():
                client = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, interpret_emojis=False))
                if not client.add(secret):
                    return SendFailure("misconfigured", "Apprise does not understand its URL")
                sent = client.notify(body, title, level, apprise.NotifyFormat.TEXT, timeout=2 * self.timeout)
        finally:
            _sending.reset(token)
        # Apprise does not tell a refusal from an outage, so the alert is kept and tried again.
        return None if sent else SendFailure("down", "Apprise could not send it")


def _notify_type(alert: Alert) -> str:
    if alert.event == "resolved":
        return "success"
    return "failure" if alert.page else "info" if alert.severity == "info" else "warning"


def _unless_sending(_: logging.LogRecord) -> bool:
    return not _sending.get()
