"""Lists a bucket, reads ranges of its objects as they were when they were listed, and writes small ones."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from contracts_dagster.model import Place, Problem
from contracts_dagster.sources.storage.access import Access, require_extra
from contracts_dagster.sources.storage.faults import Changed, Denied, changed, explained

TRIES = 8
FIRST_PAUSE_SECONDS = 0.2
AT_ONCE = 16
"""The most requests in flight while many objects are listed or opened."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class StoredObject:
    bucket: "Bucket"
    key: str
    size: int
    etag: str | None
    modified: datetime

    @property
    def url(self) -> str:
        return self.bucket.access.url.root + self.key


class Bucket:
    """Every method raises StorageError. A folder is written with its last slash, and the top one is empty."""

    def __init__(self, access: Access) -> None:
        for package in ("obstore", "fsspec"):
            require_extra(access.url, package)
        self.access = access
        try:
            self._store = _store(access)
        except Exception:  # noqa: BLE001 - its words may quote a key
            cause = "The credentials in the environment are not well formed, or their file cannot be read."
            raise Denied(Problem(Place(access.url.root), cause, "Check them.")) from None

    def head(self, key: str) -> StoredObject | None:
        try:
            with self._request(key):
                return self._object(self._store.head(key))
        except Changed:
            return None

    def children(self, folder: str) -> tuple[list[StoredObject], list[str]]:
        """The objects and the folders that lie directly in a folder."""
        with self._request(folder, listing=True):
            found = self._store.list_with_delimiter(folder.removesuffix("/") or None)
        return list(map(self._object, found["objects"])), [f"{each}/" for each in found["common_prefixes"]]

    def descendants(self, folder: str) -> list[StoredObject]:
        with self._request(folder, listing=True):
            pages = self._store.list(folder.removesuffix("/") or None, chunk_size=1000)
            return [self._object(each) for page in pages for each in page]

    def read(self, stored: StoredObject, start: int, end: int) -> bytes:
        """Raises Changed, so that no two ranges come from different versions."""
        condition = {"if_match": f'"{stored.etag}"'} if stored.etag else {}
        with self._request(stored.key):
            answer = self._store.get(stored.key, options={"range": (start, end), **condition})
            now, content = self._object(answer.meta), bytes(answer.bytes())
        # Not every server heeds If-Match. A listing may give the time more exactly than a header can.
        same = now.etag == stored.etag if stored.etag else abs(now.modified - stored.modified) < timedelta(seconds=1)
        if not same or now.size != stored.size or len(content) != end - start:
            raise changed(stored.url)
        return content

    def write(self, key: str, content: bytes) -> None:
        with self._request(key):
            self._store.put(key, content)

    def delete(self, key: str) -> None:
        """It need not be there."""
        with suppress(Changed), self._request(key):
            self._store.delete(key)

    def _object(self, meta: Any) -> StoredObject:
        etag = (meta["e_tag"] or "").removeprefix("W/").strip('"') or None
        return StoredObject(self, meta["path"], meta["size"], etag, meta["last_modified"])

    @contextmanager
    def _request(self, key: str, *, listing: bool = False) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise explained(error, self.access, key, listing=listing, tries=TRIES) from None
        except BaseException as error:
            # Rust's panic is no Exception, and would end the step with no verdict.
            if type(error).__name__ != "PanicException":
                raise
            cause = "The client cannot make a request of the endpoint and the credentials in the environment."
            raise Denied(Problem(Place(self.access.url.root), cause, "Check that they are well formed.")) from None


def in_parallel(action: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """The first failure cancels what has not begun."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(action, items))


def _store(access: Access) -> Any:
    from obstore.store import AzureStore, GCSStore, S3Store

    config = dict(access.options)
    client = {"allow_http": bool(config.pop("allow_http", None)), "connect_timeout": "5s"}
    if access.url.provider == "s3" and "endpoint" in config:
        config["aws_endpoint_url_s3"] = config["endpoint"]  # Or the variable of this name would win.
    pauses = {"init_backoff": timedelta(seconds=FIRST_PAUSE_SECONDS), "max_backoff": timedelta(seconds=10), "base": 3}
    kind: Any = {"s3": S3Store, "azure": AzureStore, "gcs": GCSStore}[access.url.provider]
    return kind(
        access.url.bucket,
        config=config,
        client_options={**client, "read_timeout": "30s", "timeout": "10m"},
        retry_config={"max_retries": TRIES - 1, "backoff": pauses, "retry_timeout": timedelta(seconds=60)},
        credential_provider=_provider(access),
    )


def _provider(access: Access) -> Callable[[], dict[str, Any]] | None:
    """The client reads the environment too, and would prefer some of what it finds there to its options."""
    options, renewing = access.options, access.renewing

    def renewed() -> dict[str, Any]:
        assert renewing
        try:
            key, secret, token = renewing()[:3]
        except Exception:  # noqa: BLE001 - botocore has no one class for it, and its words may quote a secret
            raise ValueError("The credentials could not be renewed") from None
        # botocore renews them a quarter of an hour before they expire, and the client asks five minutes before this.
        expires = datetime.now().astimezone() + timedelta(minutes=10)
        return {"access_key_id": key, "secret_access_key": secret, "token": token, "expires_at": expires}

    if renewing:
        return renewed
    names = {"account_key": "access_key", "sas_key": "sas_token", "bearer_token": "token", "token": "token"}
    names |= {name: name for name in ("access_key_id", "secret_access_key")}
    fixed = {names[name]: value for name, value in options.items() if name in names}
    return (lambda: {"token": None, **fixed, "expires_at": None}) if fixed else None
