import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.orchestration.killing import MODES, ROWS


@pytest.mark.slow
def test_a_killed_load_leaves_the_old_table_or_the_new_one_and_the_next_succeeds(tmp_path):
    command = [sys.executable, "-m", "tests.orchestration.killing", tmp_path]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0, ran.stderr[-3000:]
    every = [json.loads(line) for line in ran.stdout.splitlines()]
    assert len(every) >= 20
    for mode in MODES:
        kills = [kill for kill in every if kill["mode"] == mode]
        others = [["US", 1, ROWS]] if mode == "partition" else []
        for kill in kills:
            amount, recovered = kill["left"]["newest"], kill["old"] + 2
            assert kill["status"] == -signal.SIGKILL, kill
            assert amount in (kill["old"], kill["old"] + 1), kill
            assert kill["left"]["rows"] == [["EU", amount, ROWS], *others], kill
            whole = {"rows": [["EU", recovered, ROWS], *others], "newest": recovered}
            assert kill["next"] == {**whole, "tables": ["orders"], "files": ["shop.duckdb"]}, kill
        assert {kill["left"]["newest"] - kill["old"] for kill in kills} == {0, 1}
