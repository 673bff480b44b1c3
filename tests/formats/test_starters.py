import json

import pytest

from contracts_dagster.formats.starters import STARTERS
from contracts_dagster.model.registry import load_contract

NOW = "2030-03-01T10:00:00Z"
READING = {"sensor_id": "a", "sequence": 1, "measured_at": "2030-03-01T09:30:00Z", "value": 20.5}
ROWS = {
    "transactions": [
        {"transaction_id": "t", "customer_id": "c", "amount": 9.99, "currency": "EUR", "status": "settled"}
        | {"email": "a@example.com", "created_at": NOW}
    ],
    "nested": [
        {"order_id": "o", "placed_at": NOW, "address": {"street": "x", "country": "DE"}, "labels": {"a": "b"}}
        | {"lines": [{"sku": "s", "quantity": 1, "unit_price": 1.5}]}
    ],
    "timeseries": [READING, READING | {"sequence": 2, "measured_at": NOW}, READING | {"sensor_id": "b", "sequence": 3}],
}


def report_on(cli, folder, kind, rows):
    assert cli("init", kind, "--output", folder / "c.odcs.yaml").code == 0
    (folder / "rows.json").write_text(json.dumps(rows))
    return json.loads(
        cli("test", folder / "c.odcs.yaml", "--data", folder / "rows.json", "--now", NOW, "--format", "json").out
    )


@pytest.mark.parametrize("kind", STARTERS)
def test_a_starter_lints_without_a_warning_and_passes_on_its_kind_of_rows(kind, cli, tmp_path):
    assert report_on(cli, tmp_path, kind, ROWS[kind])["status"] == "pass"
    assert "warning:" not in cli("lint", tmp_path / "c.odcs.yaml").said


def test_a_timestamp_that_goes_back_within_its_key_fails(cli, tmp_path):
    report = report_on(
        cli,
        tmp_path,
        "timeseries",
        [*ROWS["timeseries"], READING | {"sequence": 3, "measured_at": "2030-03-01T09:45:00Z"}],
    )
    assert [(check["name"], check["value"]) for check in report["checks"] if check["status"] == "fail"] == [
        ("time_rises", 1)
    ]


def test_any_id_and_owner_stay_text_and_a_file_is_never_replaced(cli, tmp_path):
    path = tmp_path / "c.odcs.yaml"
    assert cli("init", "--id", "shop: OWNER #1", "--owner", "007", "-o", path).code == 0
    assert (load_contract(path).id, load_contract(path).owner) == ("shop: OWNER #1", "007")
    assert cli("init", "nested", "-o", path).code == 2
    assert load_contract(path).owner == "007"
