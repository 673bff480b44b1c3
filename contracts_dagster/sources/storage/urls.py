"""The ways in which people write a place in object storage, and how it is shown without its secrets."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from contracts_dagster.model import refusal

Provider = Literal["s3", "azure", "gcs"]

_SCHEMES: dict[str, Provider] = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "s3"),
    **dict.fromkeys(("az", "azure", "abfs", "abfss", "wasb", "wasbs"), "azure"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
}
_URL = re.compile(r"(?P<scheme>[a-zA-Z][a-zA-Z0-9+]+)://(?P<authority>[^/]*)/?(?P<key>.*)", re.DOTALL)
_QUERY = re.compile(r"\?(?=[\w.%-]+=)(?=[^/]*$|.*(?:sig|signature|credential|token)=)", re.IGNORECASE)
"""Any other `?` is a glob's."""
_AZURE_HOST = re.compile(
    r"(?P<account>[a-z0-9]+)\.(?:blob|dfs)\.(?P<cloud>core\.(?:windows\.net|chinacloudapi\.cn|usgovcloudapi\.net))"
)
_S3_HOST = re.compile(r"(?:(?P<bucket>.+)\.)?s3(?:[.-](?P<region>[a-z]+(?:-[a-z]+)+-\d+))?\.amazonaws\.com")
_CONTAINER_AT_HOST = re.compile(r"(?:abfs|wasb|az)\w*://[a-z0-9$-]+@[^/@]*(?:/|$)", re.IGNORECASE)
_BUCKET = re.compile(r"[A-Za-z0-9$][A-Za-z0-9._-]*")


@dataclass(frozen=True)
class ObjectUrl:
    provider: Provider
    bucket: str
    """On Azure, the container."""
    key: str
    """An object, a folder or a glob."""
    root: str
    """What stands before the key, as it was written and with its last slash."""
    account: str | None = None
    azure_cloud: str = "core.windows.net"
    region: str | None = None
    query: str = field(default="", repr=False)
    """A SAS token, or a presigned URL's signature."""


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def in_object_storage(path: str) -> bool:
    url = _URL.match(path)
    return url is not None and url["scheme"].lower() in (*_SCHEMES, "https")


def without_secrets(path: str) -> str:
    """A URL without its user, password and query. Any other path stays as it is."""
    if not (url := _URL.match(path)):
        return path
    if url["scheme"].lower() not in _SCHEMES and not _AZURE_HOST.fullmatch(url["authority"]):
        return re.sub(r"(?<=//).*@|\?.*", "", path, flags=re.DOTALL)
    path = _QUERY.split(path, maxsplit=1)[0]
    # A secret key may hold a slash, and an object's name an `@`. Only a password has a colon before it.
    return path if _CONTAINER_AT_HOST.match(path) else re.sub(r"(?<=://)(?:[^/]*:[^@]*|[^/]*)@", "", path, count=1)


def has_secret(path: str) -> bool:
    return without_secrets(path) != path


def parse_url(path: str) -> ObjectUrl:
    """Raises ContractError for a URL that is not one of object storage."""
    plain, query = [*_QUERY.split(path, maxsplit=1), ""][:2]
    url, shown = _URL.match(plain), without_secrets(path)
    assert url
    scheme, host, key = url["scheme"].lower(), url["authority"], url["key"]
    provider, bucket = _SCHEMES.get(scheme), host
    container, _, azure_host = host.rpartition("@")
    azure = _AZURE_HOST.fullmatch(azure_host.lower()) if provider == "azure" or scheme == "https" else None
    amazon = _S3_HOST.fullmatch(host.lower()) if scheme == "https" else None
    if azure:
        provider, bucket = "azure", container
    elif amazon:
        provider, bucket = "s3", amazon["bucket"]
    elif scheme == "https" and host.lower() == "storage.googleapis.com":
        provider, bucket = "gcs", ""
    if provider is None:
        fix = "Give a path, or an s3://, az://, abfss:// or gs:// URL; download anything else first."
        raise refusal(shown, "Only local files and object storage are read.", fix)
    if has_secret(plain) or (query and provider != "azure"):
        fix = "Leave them out, and set the credentials in the environment."
        raise refusal(shown, "The URL holds credentials or a signature, which are not used.", fix)
    if provider == "azure" and not azure and re.search("[.@]", host):
        fix = "Write ACCOUNT.blob.core.windows.net, and give any other endpoint in AZURE_STORAGE_ENDPOINT."
        raise refusal(shown, f"{azure_host} is not a host of Azure Storage.", fix)
    if not bucket and (azure or scheme == "https"):
        bucket, _, key = key.partition("/")
    if not _BUCKET.fullmatch(bucket):
        examples = {"s3": "s3://bucket", "gcs": "gs://bucket", "azure": "az://account.blob.core.windows.net/container"}
        raise refusal(shown, "It names no bucket or container.", f"Write it as {examples[provider]}/path.")
    return ObjectUrl(
        provider,
        bucket,
        unquote(key) if scheme == "https" else key,
        root=plain.removesuffix(key).rstrip("/") + "/",
        account=azure["account"] if azure else None,
        azure_cloud=azure["cloud"] if azure else ObjectUrl.azure_cloud,
        region=amazon["region"] if amazon else None,
        query=query,
    )
