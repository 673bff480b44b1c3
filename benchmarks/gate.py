"""How long `contracts gate` takes on a large folder in which one contract changed.

    python benchmarks/gate.py [--contracts 500] [--runs 5]

Each contract is the example's order-events 2.0.0 under another id, with 20 more columns. Every fifth has a consumer.
The time is the whole process's. With signers, every contract carries a signature.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from contracts_dagster.evolution.signing.sign import sign_file

EXAMPLE = Path(__file__).parents[1] / "contracts" / "order-events.v2.odcs.yaml"
COLUMN = "      - name: {0}\n        description: Filler {0}.\n        logicalType: string\n"
GIT = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "commit.gpgsign=false"]


def contract(number: int, columns: int = 20, version: str = "2.0.0") -> str:
    extra = "".join(COLUMN.format(f"extra_{index}") for index in range(columns))
    text = EXAMPLE.read_text(encoding="utf-8").replace("    properties:\n", f"    properties:\n{extra}", 1)
    text = text.replace("id: order-events", f"id: c{number}").replace("orders_v2", f"orders_{number}")
    return text.replace("\nversion: 2.0.0", f"\nversion: {version}")


def prepare(root: Path, count: int, *, signed: bool) -> None:
    folder, key = root / "contracts", root / "key"
    folder.mkdir()
    if signed:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        (folder / "policy.yaml").write_text(f"signers:\n  orders-team:\n    - {(root / 'key.pub').read_text()}")

    def write(number: int, text: str) -> None:
        (file := folder / f"c{number}.odcs.yaml").write_text(text, encoding="utf-8")
        if signed:
            sign_file(file, key, datetime.now(UTC))

    for number in range(count):
        write(number, contract(number))
        if number % 5 == 0:
            uses = f'[{{contract: c{number}, version: "^2.0", columns: [orders.net_cents]}}]'
            (folder / f"u{number}.consumer.yaml").write_text(f"consumer: u{number}\nuses: {uses}\n")
    for step in (["init", "-q"], ["add", "contracts"], ["commit", "-qm", "Base"]):
        subprocess.run([*GIT, *step], cwd=root, check=True)
    write(0, contract(0, columns=21, version="2.1.0"))


def timed(root: Path) -> tuple[float, float]:
    command = [Path(sys.executable).with_name("contracts"), "gate", "--base", "HEAD"]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode or "1 contract changed" not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--contracts", type=int, default=500)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    for signed in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            prepare(Path(scratch), options.contracts, signed=signed)
            wall, cpu = (
                median(times) for times in zip(*(timed(Path(scratch)) for _ in range(options.runs)), strict=True)
            )
        print(
            f"{options.contracts} contracts, {'with' if signed else 'no'} signers: {wall:.2f} s wall, {cpu:.2f} s CPU"
        )


if __name__ == "__main__":
    main()
