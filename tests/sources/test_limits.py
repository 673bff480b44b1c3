"""Input past a limit is refused in a process whose memory and CPU time are capped; input below it is read."""

import gzip
import json
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from tests.contract_files import contract_text, write_contract
from tests.sources.reads import read_all, write

# CPU time, unlike a clock, does not run out on a busy machine.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, ({megabytes} << 20,) * 2)
from contracts_dagster.cli import main
sys.exit(main(sys.argv[1:]))
"""
HEAD = "apiVersion: v3.2.0\nkind: DataContract\nid: c\nversion: 1.0.0\nstatus: active\n"


def capped(megabytes, *arguments):
    command = [sys.executable, "-c", CAPPED.format(megabytes=megabytes), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    said = " ".join((done.stdout + done.stderr).split())
    assert "Traceback" not in said and len(said) < 5_000
    return done.returncode, said


def laughs(level):
    return (
        HEAD + "a0: &a0 {k: v}\n" + "".join(f"a{n}: &a{n} {level.replace('*', f'*a{n - 1}')}\n" for n in range(1, 40))
    )


def one_property(**keys):
    return contract_text(properties=[{"name": "x", "logicalType": "string", **keys}])


CONTRACTS = {
    "size": (lambda: HEAD + "# " + "x" * 21_000_000, "over 20 MB"),
    "nesting": (lambda: HEAD + "a: " + "[" * 1_000_000, "nest"),
    "nesting by aliases": (lambda: laughs("[[[[*]]]]"), "levels deep"),
    "alias expansion": (lambda: laughs("[*, *, *, *, *, *, *, *, *]"), "aliases"),
    "merge expansion": (lambda: laughs("{a: {<<: *}, b: {<<: *}, c: {<<: *}}"), "aliases"),
    "pattern length": (lambda: one_property(logicalTypeOptions={"pattern": "(a)" * 100_000}), "characters long"),
    "query nesting": (
        lambda: one_property(quality=[{"type": "sql", "mustBe": 1, "query": f"SELECT {'(' * 9_000}1{')' * 9_000}"}]),
        "cannot run",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "cause"), CONTRACTS.values(), ids=CONTRACTS)
def test_a_contract_past_a_limit(tmp_path, make, cause):
    code, said = capped(700, "lint", write(tmp_path / "c.odcs.yaml", make()))
    assert code == 1 and cause in said


def gzip_bomb(folder):
    return write(folder / "a.csv", gzip.compress(b"x\n") + gzip.compress(b"\n" * 10_000_000) * 2_000)


def workbook_bomb(folder):
    openpyxl.Workbook().save(folder / "a.xlsx")
    with zipfile.ZipFile(folder / "a.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 60_000_000)
    return folder / "a.xlsx"


DATA = {
    "line length": (lambda folder: write(folder / "a.csv", "x\n" + "a" * 17_000_000), "line 2 is over 16,000,000"),
    "an open quote": (
        lambda folder: write(folder / "a.csv", "x\n" + "a\n" * 20_000 + '"' + ("a" * 999 + "\n") * 17_000),
        "line 20002 is over 16,000,000",
    ),
    "columns": (lambda folder: write(folder / "a.csv", ("x," * 3_000_000 + "\n") * 2), "over the limit of 20,000"),
    "keys": (
        lambda folder: write(folder / "a.jsonl", "".join(f'{{"{n}": 1}}\n' for n in range(50_000))),
        "over the limit of 20,000",
    ),
    "record length": (lambda folder: write(folder / "a.jsonl", f'{{}}\n{{"x": "{"a" * 140_000_000}"}}'), "over 64 MB"),
    "gzip": (gzip_bomb, "times its size"),
    "xlsx": (workbook_bomb, "over the limit"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "cause"), DATA.values(), ids=DATA)
def test_data_past_a_limit(tmp_path, make, cause):
    contract = write_contract(tmp_path / "c.odcs.yaml", properties=[{"name": "x", "logicalType": "string"}])
    code, said = capped(3_000, "test", contract, "--data", data := make(tmp_path))
    data.unlink()
    assert code == 2 and cause in said


@pytest.mark.slow
def test_deep_json_is_judged_as_far_as_the_contract_goes(tmp_path):
    kinds = {"s": "string", "a": "array", "o": "object"}
    deep = {"a": "[" * 200_000 + "]" * 200_000, "o": '{"k":' * 200_000 + "1" + "}" * 200_000}
    record = ", ".join(f'"{name}": {deep.get(name, deep["a"])}' for name in [*kinds, "undeclared"])
    properties = [{"name": name, "logicalType": kind} for name, kind in kinds.items()]
    contract = write_contract(tmp_path / "c.odcs.yaml", properties=properties)
    code, said = capped(3_000, "test", contract, "--data", write(tmp_path / "a.json", f"{{{record}}}"))
    assert code == 1 and "s.type" in said


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_long_row_below_the_limit_is_read(tmp_path, name):
    long = "é" * 5_000_000
    content = f"x,y\n1,{long}\n" if name == "a.csv" else json.dumps({"y": long}, ensure_ascii=False)
    assert read_all(write(tmp_path / name, content), {"y": "string"}).values["y"] == [long]
