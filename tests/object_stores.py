"""Object storage on loopback: SeaweedFS, a real S3 server; Azurite, Azure's emulator; and a proxy that makes faults.

Use the fixture `s3` and mark the test `needs("weed")`, or `azure` and `needs("azurite-blob")`. Each gives a new, empty
bucket on a server that the session shares, and puts its endpoint and made-up credentials in the environment.
"""

import base64
import hashlib
import hmac
import http.client
import os
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import pytest

KEY, SECRET = "testkey", "only-for-tests-123"
ACCOUNT, ACCOUNT_KEY = "testaccount", base64.b64encode(b"only-for-tests").decode()
_CLOUD_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "GCE_", "STORAGE_EMULATOR_HOST", "IDENTITY_ENDPOINT")
_AZURE_VERSION = "2021-08-06"


@dataclass(frozen=True)
class Bucket:
    name: str
    url: str
    """With no slash at its end."""
    endpoint: str
    store: Any
    """An obstore store, which goes past any proxy."""

    def put(self, key, content):
        self.store.put(key, content.encode() if isinstance(content, str) else content)
        return f"{self.url}/{key}"

    def keys(self):
        return sorted(each["path"] for page in self.store.list() for each in page)


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def set_cloud_variables(monkeypatch, **variables):
    """These and no others, so that no client finds real credentials or looks for a metadata service."""
    for name in [name for name in os.environ if name.startswith(_CLOUD_VARIABLES)]:
        monkeypatch.delenv(name)
    sealed = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull, "BOTO_CONFIG": os.devnull}
    sealed |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "NO_PROXY": "127.0.0.1"}
    for name, value in (sealed | variables).items():
        monkeypatch.setenv(name, value)


def s3_variables(endpoint):
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    return {**keys, "AWS_REGION": "us-east-1", "AWS_DEFAULT_REGION": "us-east-1", "AWS_ENDPOINT_URL": endpoint}


def azure_variables(endpoint):
    names = {"AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT, "AZURE_STORAGE_ACCOUNT_KEY": ACCOUNT_KEY}
    return {**names, "AZURE_STORAGE_ENDPOINT": endpoint}


@contextmanager
def _running(command, environment, first_use):
    with tempfile.TemporaryDirectory(prefix="contracts-storage-") as folder, tempfile.TemporaryFile() as log:
        environment = {"PATH": os.environ["PATH"], "HOME": folder, **environment}
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process:
            try:
                for _ in range(1200):
                    with suppress(Exception):
                        first_use()
                        break
                    assert process.poll() is None, (log.seek(0), log.read()[-2000:])
                    time.sleep(0.1)
                else:
                    first_use()
                yield
            finally:
                process.kill()


def _s3_signature(method, url):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(request := AWSRequest(method, url))
    return {name.lower(): value for name, value in request.headers.items()}


def sign_again(request):
    """For a request that a proxy has changed."""
    request.headers |= _s3_signature(request.method, f"http://{request.headers['host']}{request.path}")


def new_s3_bucket(endpoint):
    from obstore.store import S3Store

    name = f"test-{uuid.uuid4().hex[:12]}"
    _create(f"{endpoint}/{name}", _s3_signature("PUT", f"{endpoint}/{name}"))
    keys = {"access_key_id": KEY, "secret_access_key": SECRET, "token": None, "expires_at": None}
    store = S3Store(name, endpoint=endpoint, client_options={"allow_http": True}, credential_provider=lambda: keys)
    return Bucket(name, f"s3://{name}", endpoint, store)


def new_container(endpoint):
    from obstore.store import AzureStore

    name, date = f"test-{uuid.uuid4().hex[:12]}", formatdate(usegmt=True)
    lines = ["PUT", *[""] * 11, f"x-ms-date:{date}", f"x-ms-version:{_AZURE_VERSION}"]
    signature = _signed([*lines, f"/{ACCOUNT}/{ACCOUNT}/{name}", "restype:container"])
    headers = {"x-ms-date": date, "x-ms-version": _AZURE_VERSION, "Authorization": f"SharedKey {ACCOUNT}:{signature}"}
    _create(f"{endpoint}/{name}?restype=container", headers)
    config = {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY, "endpoint": endpoint}
    store = AzureStore(name, config=config, client_options={"allow_http": True})
    return Bucket(name, f"az://{ACCOUNT}.blob.core.windows.net/{name}", endpoint, store)


def sas_token():
    """To read and list all of the account."""
    fields = {"sp": "rl", "ss": "b", "srt": "sco", "st": "", "se": "2099-01-01T00:00:00Z", "sip": "", "spr": ""}
    fields["sv"] = "2019-02-02"
    signature = _signed([ACCOUNT, *fields.values(), ""])
    return urlencode({**{name: value for name, value in fields.items() if value}, "sig": signature})


def _signed(lines):
    digest = hmac.digest(base64.b64decode(ACCOUNT_KEY), "\n".join(lines).encode(), hashlib.sha256)
    return base64.b64encode(digest).decode()


def _create(url, headers):
    status, _, body = _send(url, "PUT", url.removeprefix(f"http://{urlsplit(url).netloc}"), headers, b"")
    assert status in (200, 201), body


def _send(server, method, path, headers, body):
    connection = http.client.HTTPConnection(urlsplit(server).netloc, timeout=60)
    try:
        connection.request(method, path, body, headers)
        answer = connection.getresponse()
        return answer.status, dict(answer.getheaders()), answer.read()
    finally:
        connection.close()


@contextmanager
def seaweedfs():
    """Gives its S3 endpoint."""
    names = ["s3.port", "s3.port.grpc", "s3.port.iceberg"]
    names += [f"{part}.port{grpc}" for part in ("master", "volume", "filer") for grpc in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = ["weed", "server", "-dir=.", "-filer", "-s3", "-master.telemetry=false", "-volume.max=10000"]
    command += ["-master.volumeSizeLimitMB=64", *(f"-{name}=127.0.0.1" for name in ("ip", "ip.bind", "s3.ip.bind"))]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_EC2_METADATA_DISABLED": "true"}
    with _running(command, keys, lambda: new_s3_bucket(endpoint).put("ready", "yes")):
        yield endpoint


@contextmanager
def azurite():
    """Gives the endpoint of its account."""
    (port,) = free_ports(1)
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--silent", "--skipApiVersionCheck"]
    endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"
    with _running(command, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}, lambda: new_container(endpoint)):
        yield endpoint


@pytest.fixture(scope="session")
def s3_endpoint():
    with seaweedfs() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def azure_endpoint():
    with azurite() as endpoint:
        yield endpoint


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    set_cloud_variables(monkeypatch, **s3_variables(s3_endpoint))
    return new_s3_bucket(s3_endpoint)


@pytest.fixture
def azure(azure_endpoint, monkeypatch):
    set_cloud_variables(monkeypatch, **azure_variables(azure_endpoint))
    return new_container(azure_endpoint)


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    """With names in lower case."""
    received: int = 0
    """The size of the answer's body."""

    @property
    def lists(self):
        return "list-type=" in self.path or "comp=list" in self.path

    def reads(self, key=""):
        return self.method == "GET" and not self.lists and unquote(self.path.partition("?")[0]).endswith(key)


class Proxy(ThreadingHTTPServer):
    """Records requests, and passes them on. `intercept(request)` may answer with a status, and a code or XML."""

    request_queue_size = 64

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Passing)
        self.upstream, self.requests, self.intercept = upstream, [], lambda request: None
        self.endpoint = f"http://127.0.0.1:{self.server_port}{urlsplit(upstream).path}"


class _Passing(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()})
        self.server.requests.append(request)
        sent = self.rfile.read(int(request.headers.get("content-length", 0)))
        if fault := self.server.intercept(request):
            status, headers, text = fault[0], {}, fault[1]
            body = (text if text.startswith("<") else f"<Error><Code>{text}</Code></Error>").encode()
        else:
            status, headers, body = _send(
                self.server.upstream, self.command, request.path, request.headers, sent or None
            )
        headers = {name.lower(): value for name, value in headers.items() if name.lower() != "transfer-encoding"}
        request.received = len(body)
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET


@contextmanager
def proxy_to(upstream):
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@pytest.fixture
def s3_proxy(s3, monkeypatch):
    """What the environment now names in place of the server of `s3`."""
    with proxy_to(s3.endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy
