import os
import signal
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.leaving_out import pytest_addoption, pytest_runtest_setup, pytest_terminal_summary  # noqa: F401
from tests.object_stores import azure, azure_endpoint, s3, s3_endpoint, s3_proxy  # noqa: F401

if os.environ.get("CONFORMANCE_CONTRACT") is None:
    for name in [name for name in os.environ if name.startswith("SNOWFLAKE_")]:
        del os.environ[name]
    os.environ["SNOWFLAKE_HOME"] = str(Path(__file__).parent)  # which has no connections.toml
os.environ.update(
    DAGSTER_DISABLE_TELEMETRY="1",
    GX_ANALYTICS_ENABLED="false",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",
    CONTRACTS_DEBUG="1",
    # A test that forgets its own server must not reach a cloud's.
    **dict.fromkeys(["AWS_ENDPOINT_URL", "AZURE_STORAGE_ENDPOINT", "GOOGLE_BASE_URL"], "http://127.0.0.1:1"),
)
os.environ.pop("DAGSTER_HOME", None)
# A shell starts a background job with interrupts ignored, and some tests send one.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN and threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGINT, signal.default_int_handler)
if not os.environ.get("CONFORMANCE_CONTRACT"):
    # Nor may it find the credentials of whoever runs it.
    os.environ.update(BIGQUERY_EMULATOR_HOST="http://127.0.0.1:1", CLOUDSDK_CONFIG=os.devnull)
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"):
        os.environ.pop(name, None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def said(self):
        return self.out + self.err


@pytest.fixture
def cli(capsys):
    """Runs the `contracts` command in this process: `cli("lint", path).code`."""
    from contracts_dagster.cli import main

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run
