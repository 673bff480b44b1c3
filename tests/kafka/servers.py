"""librdkafka's mock cluster, and a stand-in for the schema registry, both on loopback."""

import base64
import json
import struct
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import fastavro
from confluent_kafka import Producer

from tests.contract_files import custom

QUIET = {"enable.metrics.push": False, "log_level": 0, "linger.ms": 0}


class Cluster:
    """It lives as long as its producer. A topic has four partitions, each of which keeps its last 5 MB."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, **QUIET})
        (broker,) = self.producer.list_topics(timeout=30).brokers.values()
        self.host = f"{broker.host}:{broker.port}"

    def topic(self, name=None):
        name = name or f"orders-{uuid.uuid4().hex[:8]}"
        self.producer.list_topics(name, timeout=30)
        return Topic(self, name)


class Topic:
    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name

    def server(self, topic=None, **settings):
        return {
            "server": "events",
            "type": "kafka",
            "host": self.cluster.host,
            **custom(topic=topic or self.name),
            **settings,
        }

    def send(self, *values, partition=0, **options):
        for value in values:
            data = json.dumps(value).encode() if isinstance(value, dict) else value
            self.cluster.producer.produce(self.name, data, partition=partition, **options)
        assert self.cluster.producer.flush(30) == 0

    def expire(self, partition=0):
        """Pushes all that the partition holds out of it, with six tombstones, of which the first goes too."""
        for _ in range(6):
            self.send(None, partition=partition, key=b"k" * 900_000)


class Registry:
    """Answers for schemas by id, by GUID, and by subject and version."""

    def __init__(self):
        self.answers, self.asked, self.password = {}, [], None
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path, given = self.path.partition("?")[0], self.headers.get("Authorization")
                outer.asked.append(path)
                status, body = (200, outer.answers[path]) if path in outer.answers else (404, {"error_code": 40403})
                if outer.password and given != f"Basic {base64.b64encode(outer.password.encode()).decode()}":
                    status, body = 401, {"error_code": 401, "message": f"{given} is wrong"}
                self.send_response(status)
                self.send_header("Content-Length", str(len(text := json.dumps({"message": ""} | body).encode())))
                self.end_headers()
                self.wfile.write(text)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add(self, schema, type_="AVRO", references=None):
        """Gives its id. `references` has the ids of other schemas by name."""
        id_ = len(self.answers) // 3 + 1
        named = [{"name": name, "subject": f"s{it}", "version": 1} for name, it in (references or {}).items()]
        body = {"schema": schema if isinstance(schema, str) else json.dumps(schema), "references": named}
        body |= {} if type_ == "AVRO" else {"schemaType": type_}
        self.answers[f"/schemas/ids/{id_}"] = self.answers[f"/schemas/guids/{uuid.UUID(int=id_)}"] = body
        self.answers[f"/subjects/s{id_}/versions/1"] = body | {"id": id_, "subject": f"s{id_}", "version": 1}
        return id_


def framed(id_, payload):
    return struct.pack(">bI", 0, id_) + payload


def avro(schema, record):
    fastavro.schemaless_writer(stream := BytesIO(), schema, record)
    return stream.getvalue()
