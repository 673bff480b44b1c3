"""What goes wrong with object storage gets a clear message, and no secret goes astray. Every server is on loopback."""

import base64
import json
import traceback
from dataclasses import replace
from importlib.util import find_spec
from urllib.parse import quote, unquote

import pytest

from contracts_dagster import ContractError, check
from contracts_dagster.sources.location import Location, NoData
from contracts_dagster.sources.storage import access, buckets
from contracts_dagster.sources.storage.urls import parse_url, without_secrets
from tests.contract_files import custom
from tests.object_stores import (
    ACCOUNT,
    ACCOUNT_KEY,
    KEY,
    SECRET,
    free_ports,
    proxy_to,
    s3_variables,
    set_cloud_variables,
    sign_again,
)
from tests.sources.test_object_storage import AMOUNT, amounts, needs_azurite, on_server, parquet, values

needs_weed = pytest.mark.needs("weed")
TOKEN = "TOPSECRET"
AZURE = f"az://{ACCOUNT}.blob.core.windows.net/c/t"
LARGE = range(60_000)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(buckets, "FIRST_PAUSE_SECONDS", 0.00001)


@pytest.fixture
def denying():
    """A server that answers everything with 403."""
    with proxy_to("http://127.0.0.1:1") as server:
        server.intercept = lambda request: (403, "AccessDenied")
        yield server


def refused(data=None, **server):
    with pytest.raises(ContractError) as caught:
        check(on_server(**{"location": "s3://lake/t"} | server), data)
    assert not isinstance(caught.value, NoData)
    # Not the lines of source, which hold this test's own arguments.
    chain = traceback.TracebackException.from_exception(caught.value, limit=0)
    assert [each for each in (TOKEN, SECRET, ACCOUNT_KEY) if each in "".join(chain.format())] == []
    return str(caught.value)


@needs_weed
@pytest.mark.parametrize("fault", [(503, "SlowDown"), (429, "TooManyRequests"), (500, "InternalError")])
def test_a_busy_server_is_asked_again(s3, s3_proxy, fault):
    s3.put("t/0.parquet", parquet(amount=LARGE))
    s3_proxy.intercept = lambda request: fault if len(s3_proxy.requests) % 3 else None
    assert check(on_server(location=f"{s3.url}/t")).rows == {"t": len(LARGE)}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((503, "SlowDown"), "Requests are being throttled by {} (503 SlowDown), also after 8 tries"),
        ((500, "InternalError"), "The answer of {} is 500 InternalError"),
        ((403, "AccessDenied"), "Access to the bucket lake is denied (403 AccessDenied). Fix: Give these credentials"),
        ((400, "ExpiredToken"), "The credentials were refused by {} (400 ExpiredToken)"),
        ((301, "PermanentRedirect"), "The bucket lake is not in the region us-east-1"),
        ((404, "NoSuchBucket"), "There is no bucket lake on {}"),
    ],
)
def test_the_words_for_an_answer(denying, monkeypatch, fault, words):
    set_cloud_variables(monkeypatch, **s3_variables(denying.endpoint), AWS_SESSION_TOKEN=TOKEN)
    denying.intercept = lambda request: fault
    assert words.format(denying.endpoint) in refused("s3://lake/t/*.csv")
    assert len(denying.requests) == (8 if fault[0] >= 500 else 1)


def test_an_objects_name_does_not_pass_for_a_cause(denying, monkeypatch):
    set_cloud_variables(monkeypatch, **s3_variables(denying.endpoint))
    assert "is denied (403 AccessDenied)" in refused("s3://lake/token request/status code: 503")
    denying.intercept = lambda request: (400, "ExpiredToken")
    assert "(400 ExpiredToken)" in refused("s3://lake/credentials.csv")


def test_credentials_that_cannot_be_renewed(denying, monkeypatch):
    def expired():
        raise RuntimeError(TOKEN)

    set_cloud_variables(monkeypatch, **s3_variables(denying.endpoint))
    bucket = buckets.Bucket(replace(access.access_to(Location("s3://lake/t")), renewing=expired))
    with pytest.raises(ContractError, match="The credentials cannot be used to sign in"):
        bucket.descendants("t/")


def test_a_server_of_something_else_is_no_empty_bucket(denying, monkeypatch):
    set_cloud_variables(monkeypatch, **s3_variables(denying.endpoint))
    denying.intercept = lambda request: (200, "<html><p>Sign in</html>")
    assert "does not answer as object storage does" in refused("s3://lake/t/*.csv")


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:1", "The endpoint in the environment is not a plain"),
        ("AWS_ACCESS_KEY_ID", "lab\nkey", "The access key id in the environment holds"),
        ("AWS_SESSION_TOKEN", f"{TOKEN}\n", "The session token in the environment holds"),
    ],
)
def test_a_variable_that_no_request_can_hold(denying, monkeypatch, name, value, words):
    set_cloud_variables(monkeypatch, **s3_variables(denying.endpoint) | {name: value})
    assert words in refused("s3://lake/t.csv")


@needs_weed
def test_wrong_keys_and_none(s3, monkeypatch):
    url = s3.put("t.csv", "amount\n1\n")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", TOKEN)
    assert "The credentials were refused" in refused(url)
    set_cloud_variables(monkeypatch, AWS_ENDPOINT_URL=s3.endpoint)
    assert "is denied (403 AccessDenied). Fix: No credentials were found. Set AWS_ACCESS_KEY_ID" in refused(url)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "The AWS credentials cannot be loaded (ProfileNotFound)" in refused(url)


@needs_weed
def test_a_profile(s3, monkeypatch, tmp_path):
    keys = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\nendpoint_url = {s3.endpoint}\n"
    (tmp_path / "config").write_text(f"[profile lab]\n{keys}")
    set_cloud_variables(monkeypatch, AWS_CONFIG_FILE=str(tmp_path / "config"), AWS_PROFILE="lab")
    url = s3.put("t.csv", "amount\n1\n")
    assert check(on_server(location=url, endpointUrl=s3.endpoint)).status == "pass"


@needs_azurite
def test_wrong_keys_and_none_on_azure(azure, monkeypatch):
    url = azure.put("t.csv", "amount\n1\n")
    assert f"{url}" in refused(f"{url}?sv=2019-02-02&sp=rl&sig={TOKEN}")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(b"wrong").decode())
    assert "(403 Auth" in refused(url)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", f"{TOKEN}!")
    assert "well formed" in refused(url)
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    assert "No credentials were found. Set AZURE_STORAGE_CONNECTION_STRING" in refused(url)


@needs_weed
def test_one_object_needs_no_right_to_list_and_a_forbidden_one_is_not_left_out(s3, s3_proxy):
    url = s3.put("t/a.csv", "amount\n1\n")
    s3.put("t/b.csv", "amount\n2\n")
    s3_proxy.intercept = lambda request: request.lists and (403, "AccessDenied")
    assert amounts(url) == ["1"]
    s3_proxy.intercept = lambda request: request.reads("b.csv") and (403, "AccessDenied")
    assert refused(f"{s3.url}/t").startswith(f"{s3.url}/t/b.csv: Access to the bucket")


def test_an_endpoint_that_cannot_be_reached(monkeypatch):
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    variables = {"AZURE_STORAGE_ENDPOINT": closed, "STORAGE_EMULATOR_HOST": closed}
    set_cloud_variables(monkeypatch, **s3_variables(closed), **variables)
    for url in ("s3://lake/t", f"{AZURE}?sv=1&sig={TOKEN}", "gs://lake/t/*.csv"):
        assert f"{closed} cannot be reached: the connection failed" in refused(url)


@pytest.mark.parametrize(("url", "extra"), [("s3://b/t", "s3"), (AZURE, "azure"), ("gs://b/t", "gcs")])
def test_a_missing_extra(monkeypatch, denying, url, extra):
    variables = dict.fromkeys(("AZURE_STORAGE_ENDPOINT", "STORAGE_EMULATOR_HOST"), denying.endpoint)
    set_cloud_variables(monkeypatch, **s3_variables(denying.endpoint), **variables)
    monkeypatch.setattr(access, "find_spec", lambda name: None if name == "obstore" else find_spec(name))
    assert f'obstore is not installed. Fix: Run `pip install ".[{extra}]"`' in refused(url)


def on_read(proxy, key, number, action):
    """Does something just before an object is read for that time."""

    def intercept(request):
        if request.reads(key) and sum(each.reads(key) for each in proxy.requests) == number:
            action()

    proxy.intercept = intercept


@needs_weed
@pytest.mark.parametrize("heeds_if_match", [True, False])
def test_a_file_that_changes_while_it_is_downloaded_is_read_again(s3, s3_proxy, heeds_if_match):
    url = s3.put("t.csv", "amount\n" + "1\n" * 50_000)
    on_read(s3_proxy, "t.csv", 2, lambda: s3.put("t.csv", "amount\n" + "2\n" * 50_000))
    overwrite = s3_proxy.intercept

    def unconditionally(request):
        request.headers.pop("if-match", None)
        return sign_again(request) or overwrite(request)

    s3_proxy.intercept = overwrite if heeds_if_match else unconditionally
    assert set(amounts(url)) == {"2"}


@needs_weed
def test_objects_that_are_replaced_after_the_listing_are_listed_again(s3, s3_proxy):
    s3.put("t/old.parquet", parquet(amount=[1]))
    on_read(s3_proxy, "old.parquet", 1, lambda: s3.store.rename("t/old.parquet", "t/new.parquet"))
    assert amounts(f"{s3.url}/t") == ["1"]


@needs_weed
def test_an_object_that_keeps_changing(s3, s3_proxy):
    url = s3.put("t.csv", "amount\n0\n")
    s3_proxy.intercept = lambda request: request.reads() and not s3.put("t.csv", f"amount\n{len(s3_proxy.requests)}\n")
    assert refused(url).startswith(f"{url}: It was overwritten or deleted while it was read.")


@needs_weed
@pytest.mark.parametrize("how", ["overwritten", "deleted", "throttled"])
def test_parquet_that_fails_between_two_queries_is_an_error(s3, s3_proxy, how):
    url = s3.put("t.parquet", parquet(amount=[-1, *LARGE], other=[0, *LARGE]))
    if how == "throttled":
        s3_proxy.intercept = lambda request: len(s3_proxy.requests) > 2 and (503, "SlowDown")
    else:
        replacement = parquet(amount=[0, *LARGE], other=[-1, *LARGE])
        change = {
            "deleted": lambda: s3.store.delete("t.parquet"),
            "overwritten": lambda: s3.put("t.parquet", replacement),
        }
        on_read(s3_proxy, "t.parquet", 2, change[how])
    report = check(on_server(AMOUNT | {"classification": "restricted"}, AMOUNT | {"name": "other"}, location=url))
    assert (report.status, values(report)["amount.range"][0]) == ("fail", "error")
    (message,) = {each.message for each in report.checks if each.status == "error"}
    assert message.startswith(f"could not be checked: {url}: ") and how in message
    assert len(s3_proxy.requests) < 20


@needs_azurite
def test_a_blob_that_changes_is_read_again(azure, monkeypatch):
    url = azure.put("t.csv", "amount\n" + "1\n" * 50_000)
    with proxy_to(azure.endpoint) as proxy:
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", proxy.endpoint)
        on_read(proxy, "t.csv", 2, lambda: azure.put("t.csv", "amount\n" + "2\n" * 50_000))
        assert set(amounts(url)) == {"2"}


@needs_weed
def test_a_key_pair_signs_for_an_endpoint_that_only_the_contract_names(s3, denying, monkeypatch):
    promised = on_server(location=s3.put("t.csv", "amount\n1\n"), endpointUrl=s3.endpoint)
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, denying.endpoint)
        assert (check(promised).status, denying.requests) == ("pass", [])


@pytest.mark.parametrize(
    ("location", "own", "variables"),
    [
        (
            "s3://b/t",
            "AWS_ENDPOINT_URL",
            {"AWS_ACCESS_KEY_ID": "k", "AWS_SECRET_ACCESS_KEY": "s", "AWS_SESSION_TOKEN": TOKEN},
        ),
        (
            AZURE,
            "AZURE_STORAGE_ENDPOINT",
            {"AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT, "AZURE_STORAGE_SAS_TOKEN": f"?sig={TOKEN}"},
        ),
        (AZURE, "AZURE_STORAGE_ENDPOINT", {"AZURE_STORAGE_TOKEN": TOKEN}),
        ("gs://b/t", "GOOGLE_BASE_URL", {"GOOGLE_BEARER_TOKEN": TOKEN}),
    ],
)
def test_a_token_goes_only_to_an_endpoint_that_the_environment_names(
    denying, monkeypatch, tmp_path, location, own, variables
):
    set_cloud_variables(monkeypatch, **variables, **{own: "http://127.0.0.1:1"}, HOME=str(tmp_path))
    server = {"type": "custom", "location": location, "endpointUrl": denying.endpoint}
    assert f"only the contract names {denying.endpoint}. If you trust it, set {own} to it" in refused(**server)
    assert denying.requests and TOKEN not in str(denying.requests) and "authorization" not in str(denying.requests)
    monkeypatch.setenv(own, f"{denying.endpoint}/")
    assert "Give these credentials the right" in refused(**server)
    assert TOKEN in str(denying.requests[-1])


@pytest.mark.parametrize("location", ["s3://b/t", AZURE])
def test_deltalake_sends_no_token_there_either(denying, monkeypatch, location):
    azure = {"ENDPOINT": "http://127.0.0.1:1", "ACCOUNT_NAME": ACCOUNT, "SAS_TOKEN": f"sig={TOKEN}", "TOKEN": TOKEN}
    variables = {f"AZURE_STORAGE_{name}": value for name, value in azure.items()}
    set_cloud_variables(monkeypatch, **s3_variables("http://127.0.0.1:1"), AWS_SESSION_TOKEN=TOKEN, **variables)
    report = check(on_server(type="custom", format="delta", location=location, endpointUrl=denying.endpoint))
    assert "only the contract names" in report.checks[0].message
    assert denying.requests and TOKEN not in str(denying.requests) and "authorization" not in str(denying.requests)


def test_what_a_client_is_told(monkeypatch, tmp_path):
    """No request is made."""

    def options(path, endpoint=None, **variables):
        set_cloud_variables(monkeypatch, HOME=str(tmp_path), **variables)
        return access.access_to(Location(path, endpoint=endpoint)).options

    for path in ("s3://b/t", AZURE, "gs://b/t"):
        assert options(path)["skip_signature"] == "true"
    session = {"AWS_ACCESS_KEY_ID": "k", "AWS_SECRET_ACCESS_KEY": "s", "AWS_SESSION_TOKEN": TOKEN}
    assert options("s3://b/t", "https://s3.eu-west-1.amazonaws.com", **session)["session_token"] == TOKEN
    for endpoint in ("https://s3.amazonaws.com.example.com", "https://x.execute-api.us-east-1.amazonaws.com"):
        assert options("s3://b/t", endpoint, **session)["skip_signature"] == "true"
    for own in ({}, {"AZURE_STORAGE_ACCOUNT_NAME": "other"}):
        assert options(AZURE, AZURE_STORAGE_SAS_TOKEN=TOKEN, AZURE_CLIENT_ID="me", **own)["skip_signature"] == "true"
    assert options(AZURE, AZURE_CLIENT_ID="me")["client_id"] == "me"
    in_china = AZURE.replace("windows.net", "chinacloudapi.cn")
    assert options(in_china, AZURE_STORAGE_TOKEN=TOKEN)["skip_signature"] == "true"
    string = f"AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};EndpointSuffix=core.chinacloudapi.cn"
    assert options(in_china, AZURE_STORAGE_CONNECTION_STRING=string)["account_key"] == ACCOUNT_KEY
    assert options("gs://b/t", GOOGLE_APPLICATION_CREDENTIALS="f.json")["application_credentials"] == "f.json"


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"location": f"s3://key:{TOKEN}/x@b/t"}, "holds credentials or a signature"),
        ({"location": f"{AZURE}?sv=1&sig={TOKEN}"}, "holds credentials or a signature"),
        ({"location": "s3://b/${AWS_SECRET_ACCESS_KEY}"}, "which may hold a credential"),
        ({"endpointUrl": f"http://me:{TOKEN}@127.0.0.1:1"}, "not a plain http:// or https:// address"),
        (custom(region="example.com/"), "`region` is not the name of one"),
        ({"location": "s3:///t"}, "It names no bucket"),
        ({"location": "az://c/t"}, "It names no storage account"),
        ({"location": "abfss://c@example.com/t"}, "is not a host of Azure Storage"),
        ({"location": "lake/t"}, "is not a URL"),
    ],
)
def test_a_server_that_is_refused(denying, monkeypatch, server, words):
    set_cloud_variables(monkeypatch, **s3_variables(denying.endpoint), AZURE_STORAGE_ENDPOINT=denying.endpoint)
    assert words in refused(**server)
    assert denying.requests == []


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (
            f"https://b.s3.amazonaws.com/t.csv?X-Amz-Credential=a/b&X-Amz-Signature={TOKEN}",
            "https://b.s3.amazonaws.com/t.csv",
        ),
        (f"s3://b/t.csv?X-Amz-Credential=a/b&X-Amz-Signature={TOKEN}", "s3://b/t.csv"),
        (f"https://a.blob.core.windows.net/c/t?sp=r&sig=a/{TOKEN}", "https://a.blob.core.windows.net/c/t"),
        (f"s3://key:a/{TOKEN}@b/t", "s3://b/t"),
        (f"abfss://c:{TOKEN}@a.dfs.core.windows.net/t", "abfss://a.dfs.core.windows.net/t"),
        *((same, same) for same in ("abfss://c@a.dfs.core.windows.net/t", "s3://b/a@b:c/d@e/p-?/x=1/?.csv", "a?b=c")),
    ],
)
def test_how_a_url_is_shown(written, shown):
    assert without_secrets(written) == shown


def test_a_presigned_url_is_refused():
    with pytest.raises(ContractError, match=r"^https://b\.s3\.amazonaws\.com/t: The URL holds credentials"):
        parse_url(f"https://b.s3.amazonaws.com/t?X-Amz-Signature={TOKEN}")


@needs_weed
def test_google_cloud_storage_on_a_stand_in(s3, monkeypatch, tmp_path):
    """Its XML API is that of S3, so SeaweedFS answers, behind a proxy that signs for it."""
    s3.put("t/day=1/0.parquet", parquet(amount=[-1, *LARGE]))
    with proxy_to(s3.endpoint) as proxy:

        def sign(request):
            if request.headers.pop("authorization", None) != f"Bearer {TOKEN}":
                return 401, "AuthenticationRequired"
            path, mark, query = request.path.partition("?")
            request.path = quote(unquote(path)) + mark + query
            return sign_again(request)

        proxy.intercept = sign
        set_cloud_variables(monkeypatch, GOOGLE_BASE_URL=proxy.endpoint, HOME=str(tmp_path))
        assert "No credentials were found. Set GOOGLE_APPLICATION_CREDENTIALS" in refused(f"gs://{s3.name}/t")
        monkeypatch.setenv("GOOGLE_BEARER_TOKEN", TOKEN)
        for type_ in ("custom", "s3"):
            assert values(check(on_server(type=type_, location=f"gs://{s3.name}/t")))["amount.range"] == ("fail", 1)
        monkeypatch.delenv("GOOGLE_BEARER_TOKEN")
        monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps({"private_key": TOKEN}))
        assert "are not well formed" in refused(f"gs://{s3.name}/t")
