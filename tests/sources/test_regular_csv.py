"""Arrow's reading of a large CSV file against that of a small one, on files that are regular or nearly so."""

import random
from collections import Counter

import pytest

from contracts_dagster import ContractError, check
from contracts_dagster.sources.files import delimited, regular_csv
from tests.contract_files import contract, custom
from tests.sources.reads import read_all, write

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
        patch.setattr(regular_csv, "MOST_SPELLINGS", dice.choice([3, 100, 100]))
        return outcome(folder, columns, settings), expected


def test_a_file_gets_the_same_values_notes_and_verdicts_from_either_parser(tmp_path, monkeypatch):
    surveys, copy = [], regular_csv.copy_regular
    monkeypatch.setattr(regular_csv, "copy_regular", lambda *given: surveys.append(copy(*given)) or surveys[-1])
    for seed in range(30):
        found, expected = by_both_parsers(seed, tmp_path / str(seed))
        assert found == expected, seed
    taken = [each for each in surveys if each]
    assert len(surveys) > len(taken) > len(surveys) / 2
    assert any(each.numbers for each in taken)


def test_a_file_with_a_nul_is_left_to_duckdb(tmp_path, monkeypatch):
    """Without a byte order mark it would be refused."""
    surveys, copy = [], regular_csv.copy_regular
    monkeypatch.setattr(regular_csv, "copy_regular", lambda *given: surveys.append(copy(*given)) or surveys[-1])
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    cells = ["x" * (20 + i % 13) + "\0" * (i > 80_000) for i in range(81_000)]
    path = write(tmp_path / "a.csv", "\n".join(["a", *cells, ""]), "utf-8-sig")
    assert check(contract(properties=[{"name": "a", "logicalType": "string"}]), path).rows == {"t": len(cells)}
    assert surveys == [None]
