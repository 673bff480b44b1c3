"""Arrow's reading of a large CSV file against that of a small one, on files that are regular or nearly so."""

import random
from collections import Counter

import pytest
from sqlglot import exp

from contracts_dagster import ContractError, check
from contracts_dagster.model.trees import call, cast, column, select
from contracts_dagster.sources.files import csv_survey, delimited, regular_csv
from contracts_dagster.sources.readers import read
from tests.contract_files import contract, custom
from tests.sources.reads import DATABASE, read_all, table_of, write

NUMBERS = ["007", "-0", "+1", " 1", "1 ", "1e3", "0x1F", "1.", ".5", "1,5", "1.234", "0.125", "9" * 19, "1" * 45, "NA"]
DATES = ["2030-02-30", "0001-01-01", "2030-1-2", "03/04/2030", "25.03.2030", "2030-01-01 10:00", "NULL", "infinity"]
TEXTS = ['say "hi"', '"', "a,b;c\td", "two\nlines", "two\r\nlines", "\n", " ", "\xa0", "\f", "\ufeffx", "é", "-", "\\"]
STRAYS = ['"', '""', ' "x"', '"x" ', '"x"y', "\r", "\n", "\r\n", "\n\n", "\n \n", "\n\ufeff", ",", "\x1a", '\\"']


def draw(dice):
    """The text of a file, and its contract's columns."""

    def decimal(scales):
        return lambda: f"{dice.uniform(-50, 900):.{dice.choice(scales)}f}"

    kinds = [
        ({"logicalType": "integer", "unique": True}, lambda: str(dice.randrange(-5, 2000)), NUMBERS),
        ({"logicalType": "integer", "logicalTypeOptions": {"maximum": 1}}, lambda: dice.choice("012"), NUMBERS),
        ({"logicalType": "number", "logicalTypeOptions": {"minimum": 0}}, decimal([2]), NUMBERS),
        ({"logicalType": "number", "logicalTypeOptions": {"multipleOf": 0.5}}, decimal([0, 1, 1, 1, 3]), NUMBERS),
        ({"logicalType": "number", "physicalType": "DECIMAL(6,2)", "unique": True}, decimal([0, 2]), NUMBERS),
        ({"logicalType": "number"}, lambda: f"{dice.randrange(1, 999)}.{dice.randrange(1000):03}", NUMBERS),
        ({"logicalType": "date", "unique": True}, lambda: f"2030-01-{dice.randint(1, 28):02}", DATES),
        ({"logicalType": "number", "unique": True}, lambda: repr(dice.randrange(200) / 7), NUMBERS),
        ({"logicalType": "timestamp", "unique": True}, lambda: f"2030-01-01 10:{dice.randrange(60):02}:00", DATES),
        ({"logicalType": "timestamp"}, lambda: f"2030-01-01T0{dice.randrange(2)}:00:00Z", DATES),
        ({"logicalType": "string", "enum": [{"value": "a"}]}, lambda: dice.choice("ab"), TEXTS),
        ({"logicalType": "string", "logicalTypeOptions": {"maxLength": 4}}, lambda: str(dice.random())[:4], TEXTS),
    ]
    chosen = dice.sample(kinds, dice.randint(1, 4))
    separator, end, quote_all = dice.choice(",,,;\t"), dice.choice(["\n", "\n", "\r\n"]), dice.random() < 0.2

    def written(cell):
        needs_quotes = quote_all or any(mark in cell for mark in f'"\r\n{separator}')
        return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell

    columns = []
    for _, usual, odd in chosen:
        cells = [usual() for _ in range(80)]
        for cell in dice.choices([*odd, "", "", "-"], k=dice.choice([0, 0, 1, 6] if odd is not TEXTS else [0, 9])):
            cells[dice.randrange(80)] = cell
        columns.append(cells)
    rows = [[f"c{i}" for i in range(len(chosen))], *zip(*columns, strict=True)]
    for blank in dice.choices(["", " ", "\xa0", "\f", "\v", "-"], k=dice.choice([0, 0, 3])):
        rows.insert(dice.randint(1, len(rows)), [blank] * len(chosen))
    text = end.join(separator.join(map(written, row)) for row in rows) + dice.choice([end, end, ""])
    if dice.random() < 0.3:
        at = dice.choice([len(text), dice.randrange(20, len(text)), text.rfind("\n", 0, 150) + 1])
        text = text[:at] + dice.choice(STRAYS) + text[at:]
    return text, {f"c{i}": {**declared, "required": True} for i, (declared, _, _) in enumerate(chosen)}


def outcome(data, columns, settings):
    promised = contract(properties=[{"name": name, **keys} for name, keys in columns.items()], **custom(**settings))
    try:
        report = check(promised, data)
    except ContractError as error:
        return str(error)
    checks = [(each.name, each.status, each.value, each.message, each.query) for each in report.checks]
    samples = [each.sample and Counter(each.sample.rows) for each in report.checks if each.kind != "unique"]
    return checks, samples, report.rows, read_all(data, columns, **settings)


def by_both_parsers(seed, folder):
    dice = random.Random(seed)
    text, columns = draw(dice)
    write(folder / "a.csv", text)
    if dice.random() < 0.2:
        write(folder / "b.csv", dice.choice([text, text.replace(".", ".0"), text.replace("c0", "C0")]))
    settings = dice.choice([{}, {}, {}, {"nullMarkers": ["-"]}, {"decimalSeparator": ","}])
    expected = outcome(folder, columns, settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "LARGE_BYTES", 0)
        patch.setattr(regular_csv, "BLOCK_BYTES", dice.choice([150, 400, 10**6]))
        patch.setattr(csv_survey, "MOST_SPELLINGS", dice.choice([3, 100, 100]))
        return outcome(folder, columns, settings), expected


@pytest.mark.slow
def test_a_file_gets_the_same_values_notes_and_verdicts_from_either_parser(tmp_path, monkeypatch):
    surveys, copy = [], regular_csv.copy_regular
    monkeypatch.setattr(regular_csv, "copy_regular", lambda *given: surveys.append(copy(*given)) or surveys[-1])
    for seed in range(30):
        found, expected = by_both_parsers(seed, tmp_path / str(seed))
        assert found == expected, seed
    taken = [each for each in surveys if each]
    assert len(surveys) > len(taken) > len(surveys) / 2
    assert any(survey.values for _, each in taken for survey in each.values())


INTEGER = {"logicalType": "integer", "logicalTypeOptions": {"maximum": 1020}}
NUMBER = {"logicalType": "number", "logicalTypeOptions": {"minimum": 0}}
FLOAT = {**NUMBER, "physicalType": "DOUBLE"}
TIME = {"logicalType": "timestamp", "logicalTypeOptions": {"maximum": "2030-01-01T10:00:20"}}
ZONED = {"logicalType": "timestamp", "logicalTypeOptions": {"timezone": True, "defaultTimezone": "Asia/Tokyo"}}
NAIVE, UTC, OFFSET = "2030-01-01 10:00:{:02}", "2030-01-01T10:00:{:02}.120Z", "2030-01-01 10:00:{:02}.000001+05:30"
THIRDS = "{}.333333333333"
ONE_ODD_CELL = [
    # The declared column, how its cells are written, those after which it has parsed values, and those after which not.
    (INTEGER, "10{:02}", ["", "0", "007", "-0", "-5", "NA", "9" * 18], ["0x1F", "+1", "1 ", "1.0", "9" * 19]),
    (NUMBER, "{}.25", ["-0.00", "01.5", "NaN", "1.2500000"], ["1.255", "1e3", "0." + "0" * 25 + "1"]),
    (NUMBER, THIRDS, ["", "-0", "1.5e-07", "1E+22", "NA", "0.30000000000000004", "1234567890123456.0"], []),
    (NUMBER, THIRDS, [], ["0.10000000000000001", "9007199254740993", "NaN", "nan", "inf", "1e999", "1e-999", "1,5"]),
    (NUMBER, THIRDS, ["1" * 29 + ".5"], ["0" * 29 + "1.10000000000000001" + "0" * 13]),
    (NUMBER, "{}.5" + "0" * 29, [], [""]),
    (FLOAT, "{}.5", ["0.10000000000000001", "\\N"], ["NaN", "-Infinity", "1e-400", ".5"]),
    (TIME, NAIVE, ["", "NULL", "2030-01-01T10:00:01", "2030-01-01 10:00:01.5", "9999-12-31 23:59:59"], [" "]),
    (TIME, NAIVE, [], ["2030-02-30 10:00:00", "2030-01-01 24:00:00", "2030-01-01 23:59:60", "0999-12-31 10:00:00"]),
    (TIME, NAIVE, [], ["2030-01-01", "2030-01-01 10", "2030-01-01 10:00:01Z", "2030-01-01 10:00:01.123456789"]),
    (TIME, UTC, ["1969-12-31T23:59:59.999Z", "2030-01-01T10:00:01-14:00"], ["2030-01-01T10:00:01.120"]),
    (ZONED, OFFSET, ["2030-01-01 10:00:01-08"], ["2030-01-01 10:00:01+15:00", "2030-01-01 10:00:01-23"]),
    (ZONED, NAIVE, [], [""]),
]


@pytest.mark.parametrize(("declared", "usual", "parsed", "unparsed"), ONE_ODD_CELL)
def test_what_arrow_parses_has_the_values_and_the_text_that_duckdb_gives(declared, usual, parsed, unparsed, tmp_path):
    def rows(path, *, is_large):
        with pytest.MonkeyPatch.context() as patch, DATABASE.cursor() as connection:
            patch.setattr(delimited, "LARGE_BYTES", 0 if is_large else 10**9)
            patch.setattr(regular_csv, "BLOCK_BYTES", 12 * len(usual))
            patch.setattr(csv_survey, "_SLICE_BYTES", 30)
            connection.execute("SET TimeZone = 'America/Los_Angeles'")
            with read(connection, path, table_of({"x": declared}), "data") as source:
                conversion, held = source.conversions["x"], source.parsed
                value = column(held.columns["x"]) if held else conversion.value
                misfit = exp.false() if held else conversion.misfits["x"]
                parts = [column("x"), call("typeof", value), cast(value, "TEXT"), misfit]
                query = select(parts, held.relation if held else source.relation).sql("duckdb")
                return bool(held), connection.execute(query).fetchall(), source.notes

    for odd in [*parsed, *unparsed]:
        cells = [*map(usual.format, range(30)), odd, *map(usual.format, range(30, 60))]
        path = write(tmp_path / "a.csv", "x,y\n" + "".join(f'"{cell}",a\n' for cell in cells))
        assert rows(path, is_large=True) == (odd in parsed, *rows(path, is_large=False)[1:]), odd


def test_a_file_with_a_nul_is_left_to_duckdb(tmp_path, monkeypatch):
    """Without a byte order mark it would be refused."""
    surveys, copy = [], regular_csv.copy_regular
    monkeypatch.setattr(regular_csv, "copy_regular", lambda *given: surveys.append(copy(*given)) or surveys[-1])
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    cells = ["x" * (20 + i % 13) + "\0" * (i > 80_000) for i in range(81_000)]
    path = write(tmp_path / "a.csv", "\n".join(["a", *cells, ""]), "utf-8-sig")
    assert check(contract(properties=[{"name": "a", "logicalType": "string"}]), path).rows == {"t": len(cells)}
    assert surveys == [None]
