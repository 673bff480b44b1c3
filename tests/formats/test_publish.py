import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import boto3
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from moto.backends import get_backend
from moto.server import ThreadedMotoServer

from tests.contract_files import custom, write_contract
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
    """Modes and refusals, which the client's mock lacks. It refuses any schema with the field `refused`."""

    def answer(self):
        state, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}") or {}
        schema, status, reply = body.get("schema", ""), 200, None
        state.authorization = self.headers.get("Authorization")

        def version(text):
            return {"subject": "t-value", "id": 1, "version": state.schemas.index(text) + 1, "schema": text}

        match self.command, path:
            case "PUT", "/config/t-value":
                state.mode, reply = body["compatibility"], body
                state.writes.append(state.mode)
            case "GET", "/config/t-value" if state.mode:
                reply = {"compatibilityLevel": state.mode}
            case "GET", "/subjects/t-value/versions/latest" if state.schemas:
                reply = version(state.schemas[-1])
            case "POST", "/subjects/t-value" if schema in state.schemas:
                reply = version(schema)
            case "POST", "/subjects/t-value/versions" if "refused" in schema:
                status, reply = 409, {"error_code": 409, "message": "Schema being registered is incompatible"}
            case "POST", "/subjects/t-value/versions":
                state.schemas.append(schema)
                state.writes.append("schema")
                reply = {"id": 1}
            case "POST", _ if path.startswith("/compatibility/"):
                reply = {"is_compatible": "refused" not in schema}
            case _ if path.startswith("/locked"):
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
        server.schemas, server.writes, server.mode, server.url = [], [], None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_mode_is_set_once_and_a_change_is_judged_by_the_mode_before_it(publish, server, monkeypatch):
    monkeypatch.setenv("SCHEMA_REGISTRY_USER_INFO", "key:dummy")
    assert publish(server.url, mode="full_transitive").code == 0
    assert "unchanged: it is version 1" in publish(server.url, mode="full_transitive").out
    assert publish(server.url, "--check", properties=[A, B], mode="none").code == 0
    assert (server.writes, server.authorization) == (["FULL_TRANSITIVE", "schema"], "Basic a2V5OmR1bW15")
    for options in (["--check"], []):
        result = publish(server.url, *options, properties=[column("refused", "string")], mode="none")
        assert (result.code, "refused: " in result.out, server.mode) == (1, True, "FULL_TRANSITIVE")
    assert (
        "version 2; its mode is now NONE instead of FULL_TRANSITIVE"
        in publish(server.url, properties=[A, B], mode="none").out
    )
    assert server.writes[2:] == ["schema", "NONE"]


def test_a_registry_that_cannot_be_used_is_exit_2(publish, server):
    for address, words in [
        (f"{server.url}/locked", "401"),
        (server.url.replace("//", "//key:hunter2@"), "SCHEMA_REGISTRY_USER_INFO"),
        ("registry", "glue://NAME"),
    ]:
        result = publish(address)
        assert (result.code, words in result.err, "hunter2" in result.said) == (2, True, False)


@pytest.fixture
def glue(monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "eu-west-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    client = boto3.client("glue")
    client.create_registry(RegistryName="events")
    yield lambda: client.get_schema(SchemaId={"RegistryName": "events", "SchemaName": "t"})
    # Its registries are global to the process.
    get_backend("glue").reset()
    server.stop()


def test_glue_takes_each_schema_once_with_its_mode(publish, glue):
    assert "would be registered" in publish("glue://events", "--check").out
    assert "t: registered as version 1" in publish("glue://events", mode="forward_transitive").out
    assert "unchanged" in publish("glue://events", mode="forward_transitive").out
    assert (glue()["LatestSchemaVersion"], glue()["Compatibility"], glue()["DataFormat"]) == (1, "FORWARD_ALL", "AVRO")
    assert publish("glue://events", "--check", properties=[A, B]).code == 0
    assert publish("glue://events", "--check", properties=[B]).code == 1
    assert glue()["LatestSchemaVersion"] == 1
    assert publish("glue://events", properties=[A, B], mode="full").code == 0
    assert (glue()["LatestSchemaVersion"], glue()["Compatibility"]) == (2, "FULL")


def test_what_glue_cannot_answer_does_not_pass(publish, glue):
    assert publish("glue://missing").code == 2
    assert publish("glue://events", "--format", "jsonschema").code == 0
    assert publish("glue://events", "--format", "jsonschema", "--check").code == 0
    result = publish("glue://events", "--format", "jsonschema", "--check", properties=[A, B])
    assert (result.code, "cannot say" in result.err) == (2, True)
