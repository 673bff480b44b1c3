import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import boto3
import pytest
from botocore.stub import Stubber
from confluent_kafka.schema_registry import SchemaRegistryClient
from moto.backends import get_backend
from moto.server import ThreadedMotoServer

from contracts_dagster.formats.registries import glue as glue_registry
from contracts_dagster.formats.registries.interface import Incompatible
from tests.contract_files import custom, write_contract
from tests.formats.confluent_rules import refusals
from tests.formats.samples import column, enum

A, B = column("a", "string", required=True), column("b", "integer")


@pytest.fixture
def publish(cli, tmp_path):
    def run(registry, *options, properties=(A,), version="1.0.0", mode="forward"):
        top = {"version": version} | custom(compatibility=mode)
        return cli(
            "publish",
            write_contract(tmp_path / "c.odcs.yaml", properties=properties, top=top),
            "--registry",
            registry,
            *options,
        )

    return run


@pytest.fixture
def mock(monkeypatch):
    """The client's own mock registry, kept from one command to the next."""
    client = SchemaRegistryClient.new_client({"url": "mock://registry"})
    monkeypatch.setattr(SchemaRegistryClient, "new_client", lambda settings: client)
    return client


@pytest.mark.parametrize(("format", "type_"), [("avro", "AVRO"), ("jsonschema", "JSON"), ("protobuf", "PROTOBUF")])
def test_confluent_takes_each_schema_once(format, type_, publish, mock):
    assert "would be registered" in publish("mock://registry", "--format", format, "--check").out
    assert mock.get_subjects() == []
    assert "t-value: registered as version 1" in publish("mock://registry", "--format", format).out
    assert publish("mock://registry", "--format", format).code == 0
    assert (mock.get_versions("t-value"), mock.get_latest_version("t-value").schema.schema_type) == ([1], type_)
    assert "version 2" in publish("mock://registry", "--format", format, properties=[A, B], version="1.1.0").out


def test_what_the_registry_holds_is_the_history(publish, mock):
    publish("mock://registry", "--format", "protobuf", properties=[A, B])
    publish("mock://registry", "--format", "protobuf", version="2.0.0")
    assert 'reserved "b";' in mock.get_latest_version("t-value").schema.schema_str
    assert "holds PROTOBUF schemas" in publish("mock://registry").err
    publish("mock://registry", "--subject", "other")
    assert (
        "kept as the earlier string"
        in publish("mock://registry", "--subject", "other", properties=[A | {"enum": enum("x")}]).err
    )
    assert mock.get_versions("other") == [1]


class Confluent(BaseHTTPRequestHandler):
    """A stand-in with what the client's mock lacks: modes, the global one too, and Confluent's rules."""

    def answer(self):
        state, path = self.server, self.path.partition("?")[0].split("/")[1:]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}") or {}
        schema, type_, status, reply = body.get("schema", ""), body.get("schemaType", "AVRO"), 200, None
        state.authorization = self.headers.get("Authorization")
        subject = next((step for step in path if step.endswith("-value")), None)
        held, mode = state.schemas.setdefault(subject, []), state.modes.get(subject, state.modes[None])

        def version(text):
            number = held.index(text) + 1
            return {"subject": subject, "id": 1, "version": number, "schema": text, "schemaType": state.type}

        match self.command, *path:
            case "PUT", "config", _:
                state.modes[subject], reply = body["compatibility"], body
                state.writes.append(body["compatibility"])
            case "GET", "config" if state.private:
                status, reply = 403, {"error_code": 40301, "message": "Denied"}
            case "GET", "config", *_ if subject in state.modes:
                reply = {"compatibilityLevel": mode}
            case "GET", "subjects", _, "versions" if held:
                reply = list(range(1, len(held) + 1))
            case "GET", "subjects", _, "versions", number if held:
                reply = version(held[-1 if number == "latest" else int(number) - 1])
            case "POST", "subjects", _ if schema in held:
                reply = version(schema)
            case "POST", "subjects", _, "versions" if refusals(type_, schema, held, mode):
                status, reply = 409, {"error_code": 409, "message": "Schema being registered is incompatible"}
            case "POST", "subjects", _, "versions":
                held.append(schema)
                state.writes.append("schema")
                state.type, reply = type_, {"id": 1}
            case "POST", "compatibility", *_:
                reply = {"is_compatible": not refusals(type_, schema, held[-1:] if "latest" in path else held, mode)}
            case _, "locked", *_:
                status, reply = 401, {"error_code": 401, "message": "Unauthorized"}
            case _:
                status, reply = 404, {"error_code": 40401, "message": "Not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Confluent) as server:
        server.schemas, server.writes, server.modes, server.private = {}, [], {None: "BACKWARD"}, False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_mode_is_set_once_and_a_change_is_judged_by_the_mode_before_it(publish, server, monkeypatch):
    monkeypatch.setenv("SCHEMA_REGISTRY_USER_INFO", "key:dummy")
    assert publish(server.url, mode="full_transitive").code == 0
    assert "unchanged: it is version 1" in publish(server.url, mode="full_transitive").out
    assert publish(server.url, "--check", properties=[A, B], mode="none").code == 0
    assert (server.writes, server.authorization) == (["schema", "FULL_TRANSITIVE"], "Basic a2V5OmR1bW15")
    for options in (["--check"], [], ["--loosen-mode"]):
        result = publish(server.url, *options, properties=[B], mode="none")
        assert (result.code, "refused: " in result.out, len(server.writes)) == (1, True, 2)
    assert "version 2; its mode stays FULL_TRANSITIVE" in publish(server.url, properties=[A, B], mode="none").out
    assert (
        "is now NONE instead of FULL_TRANS" in publish(server.url, "--loosen-mode", properties=[A, B], mode="none").out
    )
    assert server.writes[2:] == ["schema", "NONE"]


REQUIRED = column("c", "string", required=True)


@pytest.mark.parametrize("format", ["avro", "jsonschema"])
@pytest.mark.parametrize(
    ("inherited", "mode", "properties", "writes"),
    [
        ("BACKWARD", "forward", [A, REQUIRED], []),
        ("FULL", "none", [B], []),
        ("NONE", "forward", [B], []),
        ("BACKWARD", "full", [A, B], ["schema", "FULL"]),
        ("BACKWARD", "backward", [A, B], ["schema", "BACKWARD"]),
        ("FULL_TRANSITIVE", "full", [A, B], ["schema"]),
        ("private", "full", [A, B], ["schema"]),
    ],
)
def test_an_inherited_mode_judges_and_is_never_loosened(format, inherited, mode, properties, writes, publish, server):
    publish(server.url, "--format", format)
    server.modes, server.writes = {None: inherited.replace("private", "FULL")}, []
    server.private = inherited == "private"
    for options, expected in ((["--check"], []), ([], writes)):
        result = publish(server.url, "--format", format, *options, properties=properties, mode=mode)
        assert (result.code, server.writes) == (0 if writes else 1, expected), result.said


@pytest.mark.parametrize(
    ("inherited", "mode", "own"),
    [("BACKWARD", "forward", "FORWARD"), ("BACKWARD", "none", None), ("FULL", "forward", None)],
)
def test_a_new_subject_keeps_a_default_that_someone_chose(inherited, mode, own, publish, server):
    server.modes[None] = inherited
    result = publish(server.url, mode=mode)
    assert (result.code, server.modes.get("t-value"), "--loosen-mode" in result.out) == (0, own, not own)


def test_one_refused_object_keeps_the_others_out(cli, server, tmp_path):
    def publish(t, u):
        path = write_contract(tmp_path / "c.odcs.yaml", {"t": {"properties": t}, "u": {"properties": u}})
        return cli("publish", path, "--registry", server.url)

    assert publish([A], [A]).code == 0
    result = publish([A, B], [B])
    assert (result.code, "t-value: left as it is" in result.out, len(server.writes)) == (1, True, 4)


def test_a_registry_that_never_answers_is_given_up(publish, monkeypatch, aws):
    monkeypatch.setattr("contracts_dagster.schemas.confluent.REQUEST_SECONDS", 0.05)
    monkeypatch.setattr(glue_registry, "REQUEST_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url := f"http://127.0.0.1:{silent.getsockname()[1]}")
        for address in (url, "glue://events"):
            result = publish(address)
            assert (result.code, "timeout" in result.err.lower()) == (2, True)


def test_a_registry_that_cannot_be_used_is_exit_2(publish, server):
    for address, words in [
        (f"{server.url}/locked", "401"),
        (server.url.replace("//", "//key:hunter2@"), "SCHEMA_REGISTRY_USER_INFO"),
        ("registry", "glue://NAME"),
    ]:
        result = publish(address)
        assert (result.code, words in result.err, "hunter2" in result.said) == (2, True, False)


@pytest.fixture
def aws(monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "eu-west-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture
def glue(monkeypatch, aws):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    client = boto3.client("glue")
    client.create_registry(RegistryName="events")
    yield lambda: client.get_schema(SchemaId={"RegistryName": "events", "SchemaName": "t"})
    # Its registries are global to the process.
    get_backend("glue").reset()
    server.stop()


@pytest.mark.slow
def test_glue_takes_each_schema_once_with_its_mode(publish, glue):
    assert "would be registered" in publish("glue://events", "--check").out
    assert "t: registered as version 1" in publish("glue://events", mode="forward_transitive").out
    assert "unchanged" in publish("glue://events", mode="forward_transitive").out
    assert (glue()["LatestSchemaVersion"], glue()["Compatibility"], glue()["DataFormat"]) == (1, "FORWARD_ALL", "AVRO")
    assert publish("glue://events", "--check", properties=[A, B]).code == 0
    assert publish("glue://events", "--check", properties=[B]).code == 1
    assert publish("glue://events", properties=[B], mode="none").code == 1
    assert glue()["LatestSchemaVersion"] == 1
    assert publish("glue://events", properties=[A, B], mode="full").code == 0
    assert (glue()["LatestSchemaVersion"], glue()["Compatibility"]) == (2, "FORWARD_ALL")
    assert publish("glue://events", "--loosen-mode", properties=[A, B], mode="full").code == 0
    assert (glue()["LatestSchemaVersion"], glue()["Compatibility"]) == (2, "FULL")


@pytest.mark.parametrize("may_delete", [True, False])
def test_a_version_that_glue_refuses_is_deleted(may_delete, aws):
    client = boto3.client("glue", endpoint_url="http://127.0.0.1:1")
    with Stubber(client) as stub:
        stub.add_response("register_schema_version", {"SchemaVersionId": "0" * 36})
        stub.add_response("get_schema_version", {"Status": "FAILURE", "VersionNumber": 2})
        stub.add_response("get_schema", {"Compatibility": "FULL"})
        stub.add_response("delete_schema_versions", {}) if may_delete else stub.add_client_error(
            "delete_schema_versions"
        )
        with pytest.raises(Incompatible, match="FULL$" if may_delete else "keeps it as the version 2"):
            glue_registry._Glue(client, "events", "JSON").add("t", "{}", "FULL")
        stub.assert_no_pending_responses()


@pytest.mark.slow
def test_what_glue_cannot_answer_does_not_pass(publish, glue):
    assert publish("glue://missing").code == 2
    assert publish("glue://events", "--format", "jsonschema").code == 0
    assert publish("glue://events", "--format", "jsonschema", "--check").code == 0
    result = publish("glue://events", "--format", "jsonschema", "--check", properties=[A, B])
    assert (result.code, "cannot say" in result.err) == (2, True)
