"""`check()` and `contracts test` on a topic of JSON."""

import json
import socket

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from contracts_dagster import ContractError, check
from contracts_dagster.model.offsets import Span, newest, oldest
from contracts_dagster.sources.kafka import consumer
from contracts_dagster.sources.kafka.settings import cluster_at
from tests.contract_files import contract, write_contract
from tests.kafka.servers import QUIET

ID = {"name": "id", "logicalType": "integer", "required": True}
AMOUNT = {"name": "amount", "logicalType": "number", "logicalTypeOptions": {"minimum": 0}}
SECRET = "s3cr3t-Passw0rd"


def checked(topic, properties=(ID, AMOUNT), server=None, **table):
    return check(contract(top={"servers": [topic.server(**server or {})]}, properties=list(properties), **table))


def broken(report):
    return {c.name: (c.status, c.value) for c in report.checks if c.status != "pass"}


def named(report, name):
    return next(c.to_json() for c in report.checks if c.name == name)


def test_a_sample_leads_to_its_message_and_the_notes_say_what_was_read(topic):
    topic.send({"id": 1, "amount": 5}, {"id": 2, "amount": 6})
    topic.send({"id": 3}, {"id": 4, "amount": -1}, {"id": 5, "amount": 0}, partition=2)
    report = checked(topic)
    assert (broken(report), report.rows) == ({"amount.range": ("fail", 1)}, {"t": 5})
    assert named(report, "amount.range")["sample"] == [{"partition": 2, "offset": 1, "amount": -1, "id": 4}]
    assert report.notes == (
        f"Read 5 messages of {topic.name}: partition 0, offsets 0 to 1; partition 2, offsets 0 to 2.",
        f"No message of {topic.name} was left out.",
    )


def test_the_topic_is_the_objects_physical_name_and_rules_read_other_topics(cluster, cli, tmp_path):
    orders, customers = cluster.topic(), cluster.topic()
    orders.send({"id": 1, "offset": 7}, {"id": 2, "offset": 8})
    customers.send({"id": 1})
    rule = {"id": "both", "type": "sql", "query": "SELECT count(*) FROM orders JOIN customers USING (id)", "mustBe": 1}
    key = [ID | {"relationships": [{"to": "customers.id"}]}, {"name": "offset"}]
    tables = {
        "orders": {"physicalName": orders.name, "properties": key, "quality": [rule]},
        "customers": {"physicalName": customers.name, "properties": [ID]},
    }
    server = {"server": "events", "type": "kafka", "host": cluster.host}
    result = cli("test", write_contract(tmp_path / "c.yaml", tables, {"servers": [server]}), "--format", "json")
    (failed,) = (c for c in json.loads(result.out)["checks"] if c["status"] != "pass")
    assert (result.code, failed["name"]) == (1, "id.foreign_key")
    assert failed["sample"] == [{"partition": 0, "message offset": 1, "id": 2, "offset": 8}]


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (b'{"id": 2', "not valid JSON"),
        (b"", "not valid JSON"),
        (b'{"id": 2} {"id": 3}', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"id": 2, "x": "\xff"}', "not valid UTF-8"),
        (b'{"id": 2, "x": "\\ud800"}', "not valid UTF-8"),
        (b'[{"id": 2}]', "not an object"),
        (b"null", "not an object"),
        (b'{"id": 2, "id": 3}', "a key twice"),
        (b'{"id": 2, "a\\u0000": 3}', "NUL"),
        (None, "neither a value nor a key"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_message_that_does_not_decode_is_a_row_that_breaks_type(topic, value, fault):
    topic.send({"id": 1}, value)
    report = checked(topic, [ID, {"name": "note"}])
    assert (broken(report), report.rows) == ({"id.type": ("fail", 1), "note.type": ("fail", 1)}, {"t": 2})
    (row,) = (found := named(report, "id.type"))["sample"]
    assert (row["partition"], row["offset"]) == (0, 1) and fault in row["fault"] and fault in found["message"]


@pytest.mark.slow
def test_odd_messages_that_are_json_stop_nothing(topic):
    wide = {"id": 3} | {f"k{n}": n for n in range(300)}
    odd = {"id": 4, "": 1, "ID": 2, "contracts: offset": "x", "a\"'/~": [], "text": "\0\N{GRINNING FACE}"}
    topic.send(b'\n {"id": 1, "amount": 1e999}\n', b'{"id": 2, "amount": ' + b"9" * 5000 + b"}", odd, wide)
    report = checked(topic)
    assert broken(report).keys() == {"amount.type", "columns"} and named(report, "amount.type")["value"] == 2


def test_each_value_is_judged_by_its_own_type_and_dates_are_not_guessed(topic):
    day = {"name": "day", "logicalType": "date"}
    topic.send({"id": "1", "day": "01/02/2024"}, {"id": None, "day": "13/02/2024"})
    assert broken(checked(topic, [ID, day])) == {
        "id.type": ("fail", 1),
        "id.required": ("fail", 1),
        "day.type": ("fail", 2),
    }
    assert broken(checked(topic, [{"name": "id"}, day | {"logicalTypeOptions": {"format": "dd/MM/yyyy"}}])) == {}


def test_a_tombstone_is_no_row_and_an_absent_field_is_null(topic):
    topic.send({"id": 1}, None, key=b"1")
    report = checked(topic)
    assert (report.status, report.rows) == ("pass", {"t": 1})
    assert "1 tombstone" in " ".join(report.notes) and "No message has `amount`" in " ".join(report.notes)


@pytest.mark.parametrize("beside", [0, 1])
def test_names_are_matched_in_each_message_by_itself(topic, beside):
    inner = {"logicalType": "object", "properties": [AMOUNT]}
    most = {"name": "big", "logicalType": "number", "logicalTypeOptions": {"maximum": 10**20}}
    lists = {"name": "lines", "logicalType": "array", "items": inner}
    good, bad = {"amount": 5}, {"Amount": -1}
    topic.send(*[good | {"total": good, "lines": [good]}] * beside)
    topic.send(bad | {"TOTAL": bad, "lines": [good, bad], "big": 10**20 + 1})
    report = checked(topic, [AMOUNT, inner | {"name": "total"}, lists, most])
    assert {(c.column, c.kind, c.value) for c in report.checks if c.status != "pass"} == {
        (path, "range", 1) for path in ("amount", "total.amount", "lines[].amount", "big")
    }


def test_an_empty_topic_is_an_empty_table(topic):
    assert broken(checked(topic, quality=[{"id": "some", "metric": "rowCount", "mustBeGreaterThan": 0}])) == {
        "some": ("fail", 0)
    }


def test_without_properties_nothing_passes_beside_an_undecoded_message(topic):
    topic.send(b"junk")
    some = {"id": "some", "metric": "rowCount", "mustBeGreaterThan": 0}
    assert broken(checked(topic, [], quality=[some])) == {"some": ("error", None)}


@pytest.mark.parametrize(
    ("encoding", "prefix"),
    [("UTF-16BE", b""), ("ISO-8859-1", b""), *(("UTF-8", it) for it in (b"\0\0\0\0\7", b"\1" * 17, b"\xef\xbb\xbf"))],
)
def test_the_servers_encoding_and_a_registrys_framing(topic, encoding, prefix):
    topic.send(prefix + '{"city": "Köln"}'.encode(encoding))
    city = {"name": "city", "logicalType": "string", "required": True, "enum": [{"value": "Köln"}]}
    assert checked(topic, [city], {"encoding": encoding}).status == "pass"


def test_classified_values_stay_hidden(topic):
    topic.send({"mail": SECRET}, {"mail": [SECRET]}, f'{{"mail": "{SECRET}'.encode(), key=SECRET.encode())
    mail = {"name": "mail", "logicalType": "string", "classification": "pii", "logicalTypeOptions": {"pattern": "@"}}
    report = checked(topic, [mail])
    assert broken(report) == {"mail.type": ("fail", 2), "mail.pattern": ("fail", 1)}
    assert named(report, "mail.pattern")["sample"] == [{"partition": 0, "offset": 0, "fault": None}]
    assert SECRET not in json.dumps(report.to_json())


def test_what_is_left_unread_never_passes(topic, monkeypatch):
    monkeypatch.setenv("CONTRACTS_KAFKA_MESSAGES", "4")
    topic.send({"id": None, "amount": 1}, *({"id": n, "amount": 1} for n in range(5)))
    topic.send({"id": 9, "amount": -1}, partition=1)
    counts = {"few": {"mustBeLessThan": 6}, "many": {"mustBeGreaterThan": 6}, "some": {"mustBeGreaterThan": 0}}
    report = checked(topic, quality=[{"id": name, "metric": "rowCount", **limit} for name, limit in counts.items()])
    assert {c.name: c.status for c in report.checks if c.status != "error"} == {"amount.range": "fail", "some": "pass"}
    assert "3 of the 7 offsets" in named(report, "id.required")["message"]
    assert report.notes == (
        f"Read 4 messages of {topic.name}: partition 0, offsets 3 to 5; partition 1, offset 0.",
        f"Left out 3 older offsets of {topic.name}, beyond CONTRACTS_KAFKA_MESSAGES=4: partition 0, offsets 0 to 2.",
    )


def test_the_limit_is_shared_among_the_partitions_that_need_it():
    spans = (Span(0, 100), Span(5, 6), Span(7, 7), Span(10, 110))
    assert oldest(spans, 11) == ((0, 5), (5, 6), (7, 7), (10, 15))
    assert newest(spans, 1) == ((100, 100), (6, 6), (7, 7), (109, 110))


def test_it_ends_where_the_topic_did_and_leaves_no_trace(topic, cluster, monkeypatch):
    settings = {}

    class Watched(Consumer):
        def __init__(self, given):
            super().__init__(settings.update(given) or given)

        def incremental_assign(self, partitions):
            topic.send(b"later")
            super().incremental_assign(partitions)

    monkeypatch.setattr(consumer, "Consumer", Watched)
    topic.send({"id": 1})
    assert checked(topic).rows == {"t": 1}
    # The mock cluster hands out aborted messages too, so only the request can be seen.
    assert settings["isolation.level"] == "read_committed"
    same_group = Consumer({"bootstrap.servers": cluster.host, "group.id": settings["group.id"], **QUIET})
    assert same_group.committed([TopicPartition(topic.name, 0)], 30)[0].offset < 0
    same_group.close()


def test_a_transactions_marker_is_no_message(topic, cluster):
    producer = Producer({"bootstrap.servers": cluster.host, "transactional.id": topic.name, **QUIET})
    producer.init_transactions(30)
    for n in range(2):
        producer.begin_transaction()
        producer.produce(topic.name, json.dumps({"id": n}), partition=0)
        producer.commit_transaction(30)
    assert (report := checked(topic)).rows == {"t": 2} and report.status == "pass"


def refusal(capfd, server):
    server = {"server": "events", "type": "kafka", **server}
    with pytest.raises(ContractError) as raised:
        check(contract(top={"servers": [server]}, properties=[ID]))
    assert capfd.readouterr().err == "" and SECRET not in str(raised.value)
    return str(raised.value)


def test_a_missing_topic_is_not_created(cluster, capfd):
    assert f"the topic t does not exist on {cluster.host}" in refusal(capfd, {"host": cluster.host})
    assert "t" not in cluster.producer.list_topics(timeout=30).topics


@pytest.mark.parametrize("listening", [False, True])
def test_a_broker_that_is_down_or_silent(capfd, monkeypatch, listening):
    monkeypatch.setenv("CONTRACTS_KAFKA_SECONDS", "0.3")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        port.listen() if listening else None
        assert "gave no answer in 0.3 seconds" in refusal(capfd, {"host": f"127.0.0.1:{port.getsockname()[1]}"})


def sasl(monkeypatch, prefix="KAFKA_"):
    settings = {"SECURITY_PROTOCOL": "SASL_PLAINTEXT", "SASL_MECHANISM": "PLAIN", "SASL_USERNAME": "me"}
    for name, value in (settings | {"SASL_PASSWORD": SECRET}).items():
        monkeypatch.setenv(prefix + name, value)


def test_refused_credentials_and_unusable_settings(cluster, capfd, monkeypatch):
    sasl(monkeypatch)
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", cluster.host)
    assert "refused the credentials" in refusal(capfd, {"host": "${KAFKA_BOOTSTRAP_SERVERS}"})
    monkeypatch.setenv("KAFKA_SECURITY_PROTOCOL", SECRET)
    assert "the settings in KAFKA_* cannot be used" in refusal(capfd, {"host": cluster.host})


def test_credentials_go_only_to_the_brokers_that_they_are_for(topic, capfd, monkeypatch):
    sasl(monkeypatch)
    assert "does not say for which brokers" in refusal(capfd, topic.server())
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", "a.test:9092, b.test:9092")
    monkeypatch.setenv("KAFKA_EU_BOOTSTRAP_SERVERS", "eu.test:9092")
    monkeypatch.setenv("KAFKA_EU_SSL_CA_LOCATION", "ca.pem")
    assert cluster_at("B.test:9092").security["sasl.password"] == SECRET
    assert cluster_at("eu.test:9092").security == {"ssl.ca.location": "ca.pem"}
    strangers = ("a.test:9092,x.test:9092", "a.test:9093", "a.test:9092.x.test", "plaintext://a.test:9092")
    assert [cluster_at(host).security for host in strangers] == [{}] * 4
    # The mock cluster would refuse SASL.
    assert checked(topic).status == "pass"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"format": "xml"}, "Use one of: json, avro, protobuf"),
        ({"encoding": "hex"}, "no encoding `hex`"),
        ({"topic": "^orders.*"}, "cannot be a topic's name"),
        ({"host": " "}, "has no `host`"),
        ({"host": f"me:{SECRET}@127.0.0.1"}, "holds credentials"),
        ({"host": "${KAFKA_SASL_PASSWORD}"}, "may hold a credential"),
    ],
)
def test_a_server_that_cannot_be_used(topic, capfd, settings, words):
    assert words in refusal(capfd, topic.server(**settings))
