"""200 breaches, four flaky channels, and a real daemon that is killed while it sends.

The vendors' rates are lifted, to keep this short. With CONTRACTS_REAL_RATES=1 they stand, and it takes five minutes.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import pytest

from contracts_dagster.orchestration.event_log.incidents import read_incidents
from contracts_dagster.orchestration.event_log.verdicts import record
from tests.incidents.servers import SECRET
from tests.incidents.shop import verdict
from tests.postgres import postgres  # noqa: F401

REAL_RATES = bool(os.environ.get("CONTRACTS_REAL_RATES"))
ASSETS = [f"orders_{i:03}" for i in range(200)]
DEFINITIONS = f"""
import os
import dagster as dg
from contracts_dagster import Apprise, PagerDuty, Slack, Webhook
from contracts_dagster.orchestration.alerts import sensor
from tests.incidents.shop import Sensor, registry

if not {REAL_RATES}:
    sensor.INTERVAL, Slack.pause, PagerDuty.burst = 1, 0, 500
channels = {{
    "hook": Webhook(dg.EnvVar("HOOK")),
    "slack": Slack(dg.EnvVar("SLACK")),
    "pager": PagerDuty(dg.EnvVar("PAGER_KEY"), url=os.environ["PAGER"]),
    "mail": Apprise(dg.EnvVar("MAIL")),
}}
contracts = registry({{"support": [{{"channel": name}} for name in channels]}}, consumers={{}})
defs = dg.Definitions(sensors=[Sensor(None, channels, contracts, {ASSETS}, now=None).sensor])
"""


@contextmanager
def daemon(home, environment):
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-f", home / "definitions.py"]
    with (home / "daemon.log").open("a") as log:
        process = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log, start_new_session=True)

    def until(condition):
        deadline = time.monotonic() + 900
        while not condition():
            assert process.poll() is None and time.monotonic() < deadline, (home / "daemon.log").read_text()[-3000:]
            time.sleep(0.2)

    try:
        yield until
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def pages(server):
    """The asset and the incident of each page that a server took."""
    texts = [json.dumps(m) if isinstance(m, dict) else m.get_body(("plain",)).get_content() for m in [*server.taken]]
    return [(re.search(r"orders_\d+", text)[0], re.search(r"Incident: (\w+)", text)[1]) for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["sqlite", pytest.param("postgres", marks=pytest.mark.needs("postgres"))])
def test_no_page_is_lost(storage, request, tmp_path, hook, slack, pagerduty, mail):
    settings = {"telemetry": {"enabled": False}}
    if storage == "postgres":
        # SQLAlchemy 2.1 would pick psycopg 3, with which dagster-postgres cannot store an event.
        url = request.getfixturevalue("postgres").url.replace("postgresql:", "postgresql+psycopg2:")
        settings["storage"] = {"postgres": {"postgres_url": url}}
    (tmp_path / "dagster.yaml").write_text(json.dumps(settings))
    (tmp_path / "definitions.py").write_text(DEFINITIONS)
    addresses = {"HOOK": hook.url, "SLACK": slack.url, "PAGER": pagerduty.origin, "PAGER_KEY": SECRET, "MAIL": mail.url}
    environment = {**os.environ, **addresses, "DAGSTER_HOME": str(tmp_path), "PYTHONPATH": str(request.config.rootpath)}
    slack.gap, pagerduty.per_minute = (0.95, 120) if REAL_RATES else (0, 10_000)
    for server in (hook, slack, pagerduty):
        server.faults = [None, 500, None, (429, {"Retry-After": 1}), *[None] * 10, "take and hang", 503, None, "hang"]
    mail.faults = [None, "451 try later"]
    servers = (hook, slack, pagerduty, mail)

    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        for asset in ASSETS[:100]:
            record(instance, verdict("amount.range", asset=asset))
        with daemon(tmp_path, environment) as until:
            until(lambda: len(hook.taken) > 12)
        for asset in ASSETS[100:]:
            record(instance, verdict("amount.range", asset=asset))
        with daemon(tmp_path, environment) as until:
            until(lambda: all(len(server.taken) >= 200 and len(set(pages(server))) >= 200 for server in servers))
        expected = sorted((incident.asset, incident.id) for incident in read_incidents(instance))

    assert [asset for asset, _ in expected] == ASSETS
    for server in servers:
        assert list(dict.fromkeys(pages(server))) == expected
    assert len(hook.taken) > 200, "the daemon was killed before it could note what it had sent"
    assert {event["dedup_key"] for event in pagerduty.taken} == {incident for _, incident in expected}
    assert SECRET not in (tmp_path / "daemon.log").read_text()
