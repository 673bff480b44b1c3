"""The endpoint, region and credentials with which a client reaches a place in object storage.

Whoever edits a contract chooses its endpoint. So a token goes only to the cloud itself, or to an endpoint that the
environment names too. A client never searches for credentials: where none are found here, it is told to use none.
"""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from contracts_dagster.model import refusal
from contracts_dagster.model.problems import install_extra
from contracts_dagster.sources.location import Location
from contracts_dagster.sources.storage.urls import ObjectUrl, parse_url, without_secrets

_AMAZON = re.compile(r"https://s3(-fips)?(\.dualstack)?([.-][a-z]+(-[a-z]+)+-\d+)?\.amazonaws\.com(\.cn)?")
_IN_HEADERS = ("region", "access_key_id", "session_token", "token", "bearer_token", "account_name")
_GOOGLE = "https://storage.googleapis.com"
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?(/[\w.~/-]*)?")


@dataclass(frozen=True)
class Access:
    url: ObjectUrl
    options: Mapping[str, str] = field(repr=False)
    """By the names of Rust's object_store, which obstore takes, and deltalake as `storage_options`. Holds secrets."""
    anonymous: str | None = None
    """Where no credentials are sent: why, and what to do about it."""
    renewing: Callable[[], Any] | None = field(default=None, repr=False)
    """Gives botocore's current credentials, since those in `options` may expire."""

    @property
    def endpoint(self) -> str | None:
        """As it may be shown. None for Amazon's own."""
        endpoint = self.options.get("endpoint") or self.options.get("base_url")
        return without_secrets(endpoint) if endpoint else None

    @property
    def uri(self) -> str:
        """As s3://, az:// or gs://, then the bucket and the key."""
        scheme = {"s3": "s3", "azure": "az", "gcs": "gs"}[self.url.provider]
        return f"{scheme}://{self.url.bucket}/{self.url.key}"


def access_to(location: Location) -> Access:
    """For a location whose path is a URL. Raises ContractError.

    access = access_to(Location("s3://lake/orders", endpoint="http://minio:9000"))
    DeltaTable(access.uri, storage_options=dict(access.options))
    """
    url = parse_url(os.fspath(location))
    endpoint = location.endpoint.rstrip("/") if location.endpoint else None
    if endpoint and not _ENDPOINT.fullmatch(endpoint):
        cause = "Its server's `endpointUrl` is not a plain http:// or https:// address."
        raise refusal(url.root, cause, "Write it as https://host:port, with no credentials and no query.")
    if location.region and not re.fullmatch(r"[\w-]+", location.region):
        raise refusal(url.root, "Its server's `region` is not the name of one.", "Write it as in eu-west-1.")
    if url.provider == "s3":
        return _well_formed(_s3(url, endpoint, location.region or url.region))
    return _well_formed(_azure(url, endpoint) if url.provider == "azure" else _gcs(url, endpoint))


def _well_formed(access: Access) -> Access:
    """The client panics at what cannot go into a URL or a header."""
    for name, value in access.options.items():
        if name in ("endpoint", "base_url") and not _ENDPOINT.fullmatch(value):
            cause = "The endpoint in the environment is not a plain http:// or https:// address."
            raise refusal(access.url.root, cause, "Write it as https://host:port.")
        if name in _IN_HEADERS and not re.fullmatch(r"[!-~]+", value):
            cause = f"The {name.replace('_', ' ')} in the environment holds a space, a line break or the like."
            raise refusal(access.url.root, cause, "Remove that.")
    return access


def require_extra(url: ObjectUrl, package: str) -> None:
    if find_spec(package) is None:
        cause = f"This needs the extra `{url.provider}`: {package} is not installed."
        raise refusal(url.root, cause, install_extra(url.provider))


def _s3(url: ObjectUrl, endpoint: str | None, region: str | None) -> Access:
    require_extra(url, "botocore")
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session()
        profile = session.get_scoped_config()
        own = _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT") or profile.get("endpoint_url")
        region = region or _variable("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        options = {"region": region, **_at(endpoint or own)}
        if endpoint and not _same(endpoint, own) and not _AMAZON.fullmatch(endpoint):
            return _s3_elsewhere(url, options)
        credentials = session.get_credentials()
        frozen = credentials.get_frozen_credentials() if credentials else None
    except (BotoCoreError, ClientError) as error:
        # Its message may hold what a credential process printed.
        cause = f"The AWS credentials cannot be loaded ({type(error).__name__})."
        raise refusal(url.root, cause, "Check AWS_PROFILE and the AWS_* variables, or sign in again.") from None
    if frozen is None:
        return _anonymous(url, options, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
    options |= {"access_key_id": frozen.access_key, "secret_access_key": frozen.secret_key}
    options |= {"session_token": frozen.token} if frozen.token else {}
    return Access(url, options, renewing=credentials.get_frozen_credentials)


def _s3_elsewhere(url: ObjectUrl, options: dict[str, str]) -> Access:
    """A key pair's secret never travels, and its signature holds for that host alone. A session token does travel."""
    key, secret = _variable("AWS_ACCESS_KEY_ID"), _variable("AWS_SECRET_ACCESS_KEY")
    if key and secret and not _variable("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_TOKEN"):
        return Access(url, {**options, "access_key_id": key, "secret_access_key": secret})
    return _withheld(url, options, "AWS_ENDPOINT_URL to it, or set a key pair with no session token")


def _azure(url: ObjectUrl, endpoint: str | None) -> Access:
    pairs = (part.partition("=") for part in (_variable("AZURE_STORAGE_CONNECTION_STRING") or "").split(";"))
    string = {name.strip().lower(): value.strip() for name, _, value in pairs}
    own = string.get("blobendpoint") or _variable("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT")
    own_account = string.get("accountname") or _variable("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT")
    if not own_account and (in_endpoint := re.match(r"https://(\w+)\.blob\.|https?://[^/]+/(\w+)/?$", own or "")):
        own_account = in_endpoint[1] or in_endpoint[2]
    if not (account := url.account or own_account):
        fix = f"Write az://ACCOUNT.blob.core.windows.net/{url.bucket}/..., or set AZURE_STORAGE_ACCOUNT_NAME."
        raise refusal(url.root, "It names no storage account.", fix)
    # A key, a SAS token and an endpoint are those of one account. An identity is good for any.
    is_own = own_account in (None, account)
    own, cloud = own if is_own else None, string.get("endpointsuffix") or ObjectUrl.azure_cloud
    usual = f"https://{account}.blob.{cloud}"
    if url.account and url.azure_cloud != cloud:
        endpoint = endpoint or f"https://{account}.blob.{url.azure_cloud}"
    options = {"account_name": account, **_at(endpoint or own or usual)}
    if url.query:
        return Access(url, {**options, "sas_key": url.query})
    if endpoint and not _same(endpoint, own) and not _same(endpoint, usual):
        return _withheld(url, options, "AZURE_STORAGE_ENDPOINT to it")
    key = string.get("accountkey") or _variable(*(f"AZURE_STORAGE_{it}KEY" for it in ("ACCOUNT_", "ACCESS_", "")))
    sas = string.get("sharedaccesssignature") or _variable("AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY")
    if key and is_own:
        return Access(url, {**options, "account_key": key})
    if sas and account == own_account:
        return Access(url, {**options, "sas_key": sas.lstrip("?")})
    if token := _variable("AZURE_STORAGE_TOKEN"):
        return Access(url, {**options, "token": token})
    names = ("client_id", "client_secret", "tenant_id", "federated_token_file", "msi_endpoint", "use_azure_cli")
    identity = {it: value for it in names if (value := _variable(f"AZURE_{it.upper()}", f"AZURE_STORAGE_{it.upper()}"))}
    if identity.get("use_azure_cli", "").lower() not in ("1", "true", "yes", "on"):
        identity.pop("use_azure_cli", None)
    # The client would send a SAS token that it finds in the environment in place of some identities.
    if sas:
        why = f"The SAS token was not sent. If it is for {account}, set AZURE_STORAGE_ACCOUNT_NAME to that."
        return Access(url, {**options, "skip_signature": "true"}, why)
    if identity.keys() - {"tenant_id"} or _variable("IDENTITY_ENDPOINT"):
        return Access(url, options | identity)
    variables = f"AZURE_STORAGE_CONNECTION_STRING for the account {account}, or AZURE_CLIENT_ID for an identity"
    return _anonymous(url, options, variables)


def _gcs(url: ObjectUrl, endpoint: str | None) -> Access:
    own = _variable("GOOGLE_BASE_URL", "STORAGE_EMULATOR_HOST")
    own = own if own is None or "://" in own else f"http://{own}"
    options = _at(endpoint or own or _GOOGLE, "base_url")
    if endpoint and not _same(endpoint, own) and not _same(endpoint, _GOOGLE):
        return _withheld(url, options, "GOOGLE_BASE_URL to it")
    if _variable("STORAGE_EMULATOR_HOST") and not _variable("GOOGLE_BASE_URL") and options["base_url"] != _GOOGLE:
        why = "No credentials are sent to an emulator. Unset STORAGE_EMULATOR_HOST."
        return Access(url, {**options, "skip_signature": "true"}, why)
    of_gcloud = Path(os.path.expanduser("~/.config/gcloud/application_default_credentials.json"))  # noqa: PTH111
    found = {
        "bearer_token": _variable("GOOGLE_BEARER_TOKEN"),
        "service_account_key": _variable("GOOGLE_SERVICE_ACCOUNT_KEY"),
        "service_account": _variable("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH"),
        "application_credentials": _variable("GOOGLE_APPLICATION_CREDENTIALS")
        or (str(of_gcloud) if of_gcloud.is_file() else None),
    }
    if first := next(({name: value} for name, value in found.items() if value), None):
        return Access(url, options | first)
    return Access(url, options) if _on_google_cloud() else _anonymous(url, options, "GOOGLE_APPLICATION_CREDENTIALS")


def _on_google_cloud() -> bool:
    """Whether there is a metadata server to ask. Elsewhere a request to it would hang."""
    if os.environ.get("NO_GCE_CHECK", "").lower() == "true":
        return False
    product = Path("/sys/class/dmi/id/product_name")
    is_machine = os.access(product, os.R_OK) and product.read_text().startswith("Google")
    return is_machine or bool(_variable("GCE_METADATA_HOST", "CLOUD_RUN_JOB", "K_REVISION"))


def _anonymous(url: ObjectUrl, options: Mapping[str, str], variables: str) -> Access:
    return Access(url, {**options, "skip_signature": "true"}, f"No credentials were found. Set {variables}.")


def _withheld(url: ObjectUrl, options: Mapping[str, str], fix: str) -> Access:
    endpoint = Access(url, options).endpoint
    why = f"No credentials were sent, since only the contract names {endpoint}. If you trust it, set {fix}."
    return Access(url, {**options, "skip_signature": "true"}, why)


def _at(endpoint: str | None, key: str = "endpoint") -> dict[str, str]:
    if not endpoint:
        return {}
    return {key: endpoint.rstrip("/"), **({"allow_http": "true"} if endpoint.startswith("http://") else {})}


def _same(endpoint: str, other: str | None) -> bool:
    return other is not None and endpoint.lower() == other.rstrip("/").lower()


def _variable(*names: str) -> str | None:
    # One that was read from a file often ends in a newline.
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)
