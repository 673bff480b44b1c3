"""A server's `format`, `delimiter` and `encoding`, and the variables and placeholders in its path."""

import gzip

import pytest

from contracts_dagster import ContractError, check
from contracts_dagster.sources.location import Location
from tests.contract_files import contract, custom, write_contract
from tests.sources.reads import read_all, refusal_of, write

COLUMNS = {"id": "integer", "name": "string"}


def names(path, **server):
    found = read_all(Location(str(path), **server), COLUMNS)
    return found.values["name"], found.notes


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("Shift_JIS", "東京ソ表"),
        ("windows-1251", "Привет"),
        ("KOI8-R", "Привет"),
        ("GB18030", "北京市"),
        ("Big5", "許功蓋"),
        ("EUC-KR", "서울"),
        ("ISO-2022-JP", "東京"),
        ("ISO-8859-2", "Łódź"),
        ("ISO-8859-15", "€ œ"),
        ("IBM037", "Müller"),
        ("cp850", "Müller"),
        ("mac-roman", "Müller"),
        ("UTF-7", "Müller"),
        ("UTF-16BE", "東京"),
        ("UTF-32LE", "東京"),
        ("UTF-32BE", "東京"),
    ],
)
def test_encodings(tmp_path, encoding, name):
    for file, text in {"a.csv.gz": f"id,name\n1,{name}\n", "a.json": f'{{"id": 1, "name": "{name}"}}'}.items():
        assert names(write(tmp_path / file, text, encoding), encoding=encoding)[0] == [name]


@pytest.mark.parametrize(
    ("declared", "real"), [("UTF-32", "utf-32-le"), ("UTF-32", "utf-32-be"), ("UTF-16", "utf-16-be")]
)
def test_the_order_of_bytes_without_a_mark(tmp_path, declared, real):
    long = "東京" * 100
    path = write(tmp_path / "a.csv", f"{long},name\r\n1,{long}\r\n", real)
    assert names(path, encoding=declared)[0] == [long]


@pytest.mark.parametrize(
    ("declared", "real", "note"),
    [
        ("ISO-8859-1", "cp1252", "The encoding is ISO-8859-1."),
        ("ISO-8859-1", "utf-8", "The server's encoding is ISO-8859-1, but the text is UTF-8, and is read as that."),
        ("UTF-16", "utf-8", "The server's encoding is UTF-16, but the text is UTF-8, and is read as that."),
        ("UTF-8", "cp1252", "The server's encoding is UTF-8, but the text is Windows-1252, and is read as that."),
        ("UTF-8", "utf-8-sig", ""),
        ("Shift_JIS", "utf-16", "The server's encoding is Shift_JIS, but the text is UTF-16, and is read as that."),
        ("ANSI", "cp1252", "The server's encoding, ANSI, is not known. The text is read as Windows-1252."),
        ("base64", "utf-8", "The server's encoding, base64, is not known. The text is read as UTF-8."),
    ],
)
def test_what_is_read_rightly_without_an_encoding_is_with_one(tmp_path, declared, real, note):
    assert names(write(tmp_path / "a.csv", "id,name\n1,5 € ü\n", real), encoding=declared) == (["5 € ü"], note)


def test_text_that_is_not_in_the_servers_encoding(tmp_path):
    path = write(tmp_path / "a.csv", "id,name\n1,東京\n".encode("shift_jis") + b"2,\x82\n")
    said = refusal_of(Location(str(path), encoding="Shift_JIS"), COLUMNS)
    assert said.startswith(f"{path}:3: The text on line 3 is not in Shift_JIS, which is its server's encoding.")


@pytest.mark.parametrize(
    ("delimiter", "mark"), [("#", "#"), ("§", "§"), ("│", "│"), ("\\t", "\t"), ("tab", "\t"), ("\\u0002", "\x02")]
)
def test_delimiters(tmp_path, delimiter, mark):
    path = write(tmp_path / "a.csv", f'id{mark}name\n1{mark}a,b;c\n2{mark}"x{mark}y"\n')
    assert names(path, delimiter=delimiter)[0] == ["a,b;c", f"x{mark}y"]


def test_a_delimiter_settles_what_the_header_leaves_open(tmp_path):
    assert names(write(tmp_path / "a.csv", "name\nSmith, Jo\n"), delimiter=";")[0] == ["Smith, Jo"]
    path = write(tmp_path / "b.csv", "a,b;c\n1,2;3\n")
    assert list(read_all(Location(str(path), delimiter=";"), {}).values) == ["a,b", "c"]


@pytest.mark.parametrize(
    ("delimiter", "note"),
    [
        ("new_line", ""),
        (";", "The server's delimiter, ';', is not used: the header shows another."),
        ("<>", "The server's delimiter, '<>', is not used: it is not one character."),
    ],
)
def test_a_delimiter_that_is_not_the_files(tmp_path, delimiter, note):
    assert names(write(tmp_path / "a.csv", "id,name\n1,a;b\n"), delimiter=delimiter) == (["a;b"], note)


def test_the_format_chooses_among_a_folders_files(tmp_path):
    write(tmp_path / "mixed" / "a.csv", "id,name\n1,a\n")
    write(tmp_path / "mixed" / "manifest.json", '{"files": 1}')
    note = f"{tmp_path}/mixed/manifest.json is left out: the server's format is csv."
    assert names(tmp_path / "mixed", format="csv") == (["a"], note)
    write(tmp_path / "bare" / "part-0", gzip.compress(b'{"id": 1, "name": "a"}\n'))
    write(tmp_path / "bare" / "part-1", '[{"id": 2, "name": "b"}]', "utf-16")
    assert names(tmp_path / "bare", format="json")[0] == ["a", "b"]
    note = "The server's format is parquet, but the data is CSV, and is read as that."
    assert names(tmp_path / "mixed" / "a.csv", format="parquet") == (["a"], note)


def promising(**server):
    properties = [{"name": "id", "logicalType": "integer"}, {"name": "name", "enum": [{"value": "ж"}]}]
    servers = [{"server": "drop", "type": "local", "format": "csv", **server}]
    return {"top": {"servers": servers}, "properties": properties}


@pytest.mark.parametrize("how", [custom(delimiter="#"), {"delimiter": "#"}, {"type": "custom", "delimiter": "#"}])
def test_the_command_heeds_the_server_also_for_files_that_take_its_place(cli, tmp_path, monkeypatch, how):
    monkeypatch.setenv("DROP", str(tmp_path))
    for name in ("t.txt", "next.txt"):
        write(tmp_path / name, "id#name\n1#ж\n", "cp1251")
    keys = promising(path="${DROP}/${SUB:-.}/{object}.txt", encoding="windows-1251", **how)
    file = write_contract(tmp_path / "c.odcs.yaml", **keys)
    assert cli("test", file).code == cli("test", file, "--data", tmp_path / "next.txt").code == 0
    assert ("ODCS gives a local server no `delimiter`" in cli("lint", file).said) == (how == {"delimiter": "#"})
    monkeypatch.delenv("DROP")
    with pytest.raises(ContractError, match="reads DROP, which is not set"):
        check(contract(**keys))


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("{partition}.csv", ["eu.csv", "us.csv"]),
        ("{partition}.csv", ["2030-01-01/eu.csv", "2030-01-02/eu.csv"]),
        ("{partition}/a.csv", ["2030-01-01/eu/a.csv", "2030-01-01/us/a.csv"]),
        ("{partition:%Y/%-m}/{partition.region}.csv", ["2030/1/eu.csv", "2030/12/us.csv"]),
    ],
)
def test_placeholders_stand_for_all_partitions(tmp_path, path, files):
    for file in files:
        write(tmp_path / file, "id,name\n1,ж\n")
    assert check(contract(**promising(path=f"{tmp_path}/{path}"))).rows == {"t": 2}


def test_files_given_to_check_keep_their_braces(tmp_path):
    write(tmp_path / "{partition}.csv", "id,name\n1,ж\n")
    write(tmp_path / "other.csv", "id,name\n1,ж\n")
    assert check(contract(**promising(path="x.csv")), tmp_path / "{partition}.csv").rows == {"t": 1}
