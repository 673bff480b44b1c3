"""A random table gets the same report from a file in a random dialect as from Parquet."""

import csv
import datetime as dt
import io
import json
import os
import random
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contracts_dagster import check
from tests.contract_files import contract
from tests.sources.reads import write

SEEDS = range(int(os.environ.get("RANDOM_TABLES", "12")))
WORDS = [
    "a",
    "007",
    "7",
    "NA",
    "NULL",
    "Zürich",
    "€ 5",
    "a,b",
    "a;b",
    "a|b",
    "a\tb",
    'say "hi"',
    "a\nb",
    "a\r\nb",
    "1,5",
]
WORDS += ["it's", "a\\", '"', "# no", "x ", "sku", "2030-01-01", "\\N"]
DAY = dt.datetime(2030, 3, 25)

# For each type: how it is stored, a value that leaves no doubt of the spelling, a random one, and its bounds.
TYPES = {
    "string": (pa.string(), "first", lambda r: r.choice(WORDS), {"maxLength": 3}),
    "integer": (pa.int64(), 1_234_567, lambda r: r.randint(-(10 ** r.randint(0, 9)), 10**4), {"minimum": 0}),
    "number": (
        pa.decimal128(15, 3),
        Decimal("0.5"),
        lambda r: Decimal(r.randint(-(10 ** r.randint(0, 10)), 10**7)).scaleb(-r.randint(0, 3)),
        {"maximum": 1000, "multipleOf": 0.01},
    ),
    "boolean": (pa.bool_(), True, lambda r: r.random() < 0.5, {}),
    "date": (
        pa.date32(),
        DAY.date(),
        lambda r: DAY.date() + dt.timedelta(r.randint(-400, 400)),
        {"minimum": "2030-03-04"},
    ),
    "timestamp": (
        pa.timestamp("us"),
        DAY,
        lambda r: DAY + dt.timedelta(seconds=r.randint(-(10**7), 10**7)),
        {"maximum": "2030-04-03T12:00:00Z", "defaultTimezone": "Asia/Tokyo"},
    ),
    "time": (pa.time64("us"), dt.time(13), lambda r: dt.time(r.randrange(24), r.randrange(60), r.randrange(60)), {}),
}


def random_table(r):
    kinds = {f"{kind} {n}": kind for n, kind in enumerate(r.choices(list(TYPES), k=r.randint(2, 6)))}
    rows = [{name: TYPES[kind][1] for name, kind in kinds.items()}]
    rows += [
        {n: TYPES[k][2](r) if r.random() < 0.85 else None for n, k in kinds.items()} for _ in range(r.randint(0, 25))
    ]
    rows = [row for row in rows + r.choices(rows, k=2) if any(value is not None for value in row.values())]
    r.shuffle(rows)
    return kinds, rows


def contract_for(kinds):
    def digest(kind):
        value = "{property}::DECIMAL(18, 3)" if kind == "number" else "{property}"
        return {
            "type": "sql",
            "query": f"SELECT coalesce(sum(hash(({value})::TEXT) % 1000003), 0) FROM {{object}}",
            "mustBe": -1,
        }

    properties = [
        {"name": name, "logicalType": kind, "required": True, "unique": True, "quality": [digest(kind)]}
        | ({"logicalTypeOptions": TYPES[kind][3]} if TYPES[kind][3] else {})
        for name, kind in kinds.items()
    ]
    return contract(properties=properties, quality=[{"metric": "rowCount", "mustBe": 0}])


def random_spelling(r):
    point, gap = r.choice([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u00a0")])
    day = r.choice(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y"])
    time = r.choice(["%H:%M:%S", "%I:%M:%S %p", "%H:%M:%S.000"])
    true, false = r.choice([("true", "false"), ("TRUE", "FALSE"), ("yes", "no"), ("Y", "N"), ("1", "0")])
    null = r.choice(["", "NA", "NULL", "\\N"])

    def spell(value, kind):
        if value is None:
            return "" if kind == "string" else null
        if kind in ("integer", "number"):
            return f"{Decimal(value):,f}".translate({ord(","): gap, ord("."): point})
        if kind == "boolean":
            return true if value else false
        return value if kind == "string" else value.strftime({"date": day, "time": time}.get(kind, f"{day} {time}"))

    return spell


def random_header(r, kinds):
    names = r.sample(list(kinds), len(kinds))
    return names, [r.choice([str, str, str.upper, "{} ".format])(name) for name in names]


def as_csv(r, folder, kinds, rows):
    spell, text, end = random_spelling(r), io.StringIO(newline=""), r.choice(["\n", "\r\n", "\r"])
    separator, quoting = r.choice(",;\t|"), r.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    names, header = random_header(r, kinds)
    lines = [*r.choice([[], [], [["Report, März"], []], [["From", "us"], [""] * len(names)]]), header]
    for row in rows:
        lines += [[spell(row[name], kinds[name]) for name in names], *r.choice([[]] * 20 + [[[]], [[""] * len(names)]])]
    for line in lines:
        csv.writer(one := io.StringIO(newline=""), delimiter=separator, quoting=quoting).writerow(line)
        text.write(one.getvalue()[:-2] + end)
    encoding = r.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    return write(folder / r.choice(["a.csv", "a.tsv", "a.csv.gz"]), text.getvalue(), encoding)


def as_json(r, folder, kinds, rows):
    sparse, spell, escaped = r.random() < 0.5, random_spelling(r), r.random() < 0.5

    def value(row, name):
        if kinds[name] in ("date", "time", "timestamp") and row[name] is not None:
            return json.dumps(spell(row[name], kinds[name]))
        return str(row[name]) if isinstance(row[name], Decimal) else json.dumps(row[name], ensure_ascii=escaped)

    def record(row):
        names = [name for name in r.sample(list(row), len(row)) if not (sparse and row[name] is None)]
        return "{" + ", ".join(f'"{name}": {value(row, name)}' for name in names) + "}"

    records = list(map(record, rows))
    text = r.choice(["\n".join(records), f"[{','.join(records)}]", f'{{"data": [{",".join(records)}]}}'])
    return write(folder / r.choice(["a.json", "a.jsonl.gz"]), text, r.choice(["utf-8", "utf-8-sig", "utf-16"]))


def as_xlsx(r, folder, kinds, rows):
    names, header = random_header(r, kinds)
    book = openpyxl.Workbook()
    for row in [*r.choice([[], [["Report"], []]]), header, *([row[name] for name in names] for row in rows)]:
        # XML reads a line end as LF, so Excel escapes CR; openpyxl does not.
        book.active.append([cell.replace("\r", "_x000D_") if isinstance(cell, str) else cell for cell in row])
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def findings(report):
    return {found.name: (found.status, found.value) for found in report.checks}


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_the_report_is_that_of_parquet(tmp_path, seed):
    r = random.Random(seed)
    kinds, rows = random_table(r)
    schema = pa.schema({name: TYPES[kind][0] for name, kind in kinds.items()})
    pq.write_table(pa.Table.from_pylist(rows, schema), tmp_path / "a.parquet")
    promised = contract_for(kinds)
    expected = findings(check(promised, tmp_path / "a.parquet"))
    assert {status for status, _ in expected.values()} == {"pass", "fail"}
    for save in (as_csv, as_csv, (as_json, as_xlsx)[seed % 2]):
        assert findings(check(promised, save(r, tmp_path, kinds, rows))) == expected
