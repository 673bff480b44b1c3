import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.engines.enrolment import enrolled
from tests.engines.loads.tables import MODES, has_lists

ONE_MODE = {"delta": ["append"], "iceberg": ["merge"], "clickhouse": ["append"]}
"""A lake takes the same steps in each."""


@pytest.mark.slow
@pytest.mark.parametrize("database", enrolled(has_lists), indirect=True)
def test_a_killed_load_and_its_retry_lose_and_double_nothing(database):
    """CONTRACTS_KILLS=20 kills each mode at 20 points."""
    command = [sys.executable, "-m", "tests.engines.loads.killing", database[0], os.environ.get("CONTRACTS_KILLS", "3")]
    modes = MODES if "CONTRACTS_KILLS" in os.environ else ONE_MODE.get(database[0], MODES)
    ran = subprocess.run(
        [*command, *modes], cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=1800
    )
    lines = ran.stdout.splitlines()
    assert (ran.returncode, [line.split()[0] for line in lines]) == (0, list(modes)), ran.stderr[-3000:]
    assert all("before" in line and "after" in line and "failed" not in line for line in lines), ran.stderr[-3000:]
