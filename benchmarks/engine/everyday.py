"""Checks TPC-H's lineitem as CSV, as Parquet and as frames, beside other tools, and rewrites docs/performance.md.

    python benchmarks/engine/everyday.py                 everything; about 15 minutes, 8 GB of memory, 2 GB of disk
    python benchmarks/engine/everyday.py csv polars --scale 0.25 --runs 1         a quick look; rewrites nothing

Each peer is installed from PyPI into an environment of its own. Those and the tables are kept under --cache.
It exits 1 unless every run of every tool gives the same counts.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from run import CACHE, CONTENDERS, CONTRACTS, HERE, Run, environment, found, in_megabytes, rewrite, timed

FRAMES = (f"pandas=={version('pandas')}", f"polars=={version('polars')}", f"pyarrow=={version('pyarrow')}")
PEERS = {
    "soda": CONTENDERS["soda"].install,
    "dataframely": ("dataframely==3.1.2", FRAMES[1]),
    "pandera": ("pandera[pandas,polars]==0.35.0", *FRAMES),
}
TITLES = {
    "ours": "`contracts test`",
    "soda view": "soda-core 4.28.0, on a view",
    "soda table": "soda-core 4.28.0, loaded first",
    "dataframely": "dataframely 3.1.2",
    "pandera": "pandera 0.35.0",
}


@dataclass(frozen=True)
class Workload:
    title: str
    kind: str
    rows: int
    peers: tuple[str, ...]
    library: str | None = None
    most_runs: int = 100


WORKLOADS = {
    "csv": Workload("CSV", "csv", 2_000_000, ("soda view", "soda table")),
    "csv-fine": Workload("CSV with times and long floats", "fine-csv", 2_000_000, ("soda view",)),
    "parquet": Workload("Parquet", "parquet", 6_000_000, ("soda view",)),
    "polars": Workload("Polars", "frame", 10_000_000, ("dataframely", "pandera"), "polars", 3),
    "polars-clean": Workload("Polars, clean", "clean-frame", 10_000_000, ("dataframely", "pandera"), "polars", 3),
    "pandas": Workload("pandas", "frame", 10_000_000, ("pandera",), "pandas", 1),
    "pandas-clean": Workload("pandas, clean", "clean-frame", 10_000_000, ("pandera",), "pandas", 1),
}


def tables(kind: str, rows: int, cache: Path) -> Path:
    folder = cache / f"lineitem-{kind}-{rows}"
    if not (folder / "rules.json").exists():
        generator = Path(environment("tpch", ("tpchgen-cli==4.0.0",), cache)).with_name("tpchgen-cli")
        subprocess.run([sys.executable, HERE / "lineitem.py", generator, kind, str(rows), folder], check=True)
    return folder


def command_for(name: str, workload: Workload, folder: Path, cache: Path) -> list[str]:
    tool, *options = name.split()
    python = environment(tool, PEERS.get(tool, ()), cache)
    if workload.library:
        return [python, str(HERE / "with_frame.py"), str(folder), workload.library, tool]
    if tool == "soda":
        return [python, str(HERE / "with_soda.py"), str(folder), *options]
    data = (f"--data={file.stem}={file}" for file in folder.glob(f"*.{workload.kind.removeprefix('fine-')}"))
    return [CONTRACTS, "test", str(folder / "lineitem.odcs.yaml"), "--format", "json", *data]


def measured(command: list[str], workload: Workload, cache: Path) -> Run:
    run = timed(command, cache)
    if not workload.library or not run.output:
        return run
    own = json.loads(run.output.splitlines()[-2])
    return replace(run, cpu=own["cpu"], wall=own["wall"], megabytes=in_megabytes(own["peak"]))


def warm(folder: Path) -> None:
    """Or the first tool to read a file would pay for bringing it into the system's cache."""
    for file in folder.iterdir():
        with file.open("rb") as stream:
            while stream.read(1 << 20):
                pass


def compare(workload: Workload, rows: int, turns: int, cache: Path) -> tuple[list[str], bool]:
    """The lines of the table, and whether the tools agree."""
    runs: dict[str, list[Run]] = {name: [] for name in ("ours", *workload.peers)}
    for name in runs:
        # Untimed, so that each has its bytecode.
        timed(command_for(name, workload, tables(workload.kind, 60_000, cache), cache), cache)
    folder = tables(workload.kind, rows, cache)
    for _ in range(min(turns, workload.most_runs)):
        for name, own in runs.items():
            warm(folder)
            own.append(measured(command_for(name, workload, folder, cache), workload, cache))
    counts = {name: [found("frame" if workload.library else name, run) for run in own] for name, own in runs.items()}
    expected = counts["ours"][0]
    agree = expected is not None and all(each == expected for own in counts.values() for each in own)
    if not (agree := agree and bool(expected) == (workload.kind != "clean-frame")):
        print(f"{workload.title}: the counts differ: {counts}", file=sys.stderr)
    cpu = {name: statistics.median(run.cpu for run in own) for name, own in runs.items()}
    peak = {name: max(run.megabytes for run in own) for name, own in runs.items()}
    lines = []
    for name in runs:
        title = "`check()`" if name == "ours" and workload.library else TITLES[name]
        ratios = " | " if name == "ours" else f"{cpu['ours'] / cpu[name]:.2f} | {peak['ours'] / peak[name]:.2f}"
        figures = f"{cpu[name]:.2f} | {peak[name]:,.0f} | {ratios}"
        lines.append(f"| {workload.title}, {rows:,} rows | {title} | {figures} |")
    return lines, agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--scale", type=float, default=1, help="of the number of rows")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    table = [
        "| Data | Tool | CPU s | Peak MB | Our CPU ÷ its | Our peak ÷ its |",
        "|---|---|--:|--:|--:|--:|",
    ]
    right = True
    for workload in map(WORKLOADS.__getitem__, options.workloads or WORKLOADS):
        lines, agree = compare(workload, int(workload.rows * options.scale), options.runs, options.cache)
        print("\n".join(lines), flush=True)
        table, right = table + lines, right and agree
    if right and options.scale == 1 and not options.workloads:
        rewrite("everyday", table, options.runs)
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
