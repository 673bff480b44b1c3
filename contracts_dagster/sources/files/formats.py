"""Tells a file's format by its first bytes, then by its name, and then by what its server says."""

import re
import zlib
from contextlib import suppress
from pathlib import PurePosixPath

from contracts_dagster.model import refusal

HEAD_BYTES = 1024
SUFFIXES = {
    "CSV": (".csv", ".tsv", ".tab", ".psv"),
    "JSON": (".json", ".jsonl", ".ndjson"),
    "Parquet": (".parquet", ".parq", ".pq"),
    "xlsx": (".xlsx", ".xlsm"),
}
_FORMATS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
_OTHER_WORDS = {"excel": "xlsx", "jsonlines": "JSON"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"Obj\x01": "an Avro file",
    b"ARROW1": "an Arrow IPC file",
    b"SQLite format 3": "a SQLite database",
    b"%PDF-": "a PDF document",
}
_SAVE_AS = "Save it as CSV, JSON, JSON Lines (each also gzipped), xlsx or Parquet."


def format_by_name(name: str) -> str | None:
    return _FORMATS.get(PurePosixPath(re.sub(r"\.gz(ip)?$", "", name.lower())).suffix)


def format_by_word(word: str | None) -> str | None:
    """For a server's `format`."""
    return _OTHER_WORDS.get(word or "") or format_by_name(f"file.{word}")


def format_of(place: str, head: bytes, declared: str | None) -> str:
    if head.startswith(b"PAR1") and not head[4:8].decode("latin-1").isprintable():
        return "Parquet"
    if head.startswith(b"PK\x03\x04"):
        return "xlsx"
    if head[8:12] == b"DUCK" and b"\0" in head[:64]:
        fix = "Give its path alone, not in a glob, and on a local disk."
        raise refusal(place, "It is a DuckDB database, not a data file.", fix)
    if kind := next((kind for magic, kind in _UNREADABLE.items() if head.startswith(magic)), None):
        raise refusal(place, f"It is {kind}, which is not read.", _SAVE_AS)
    if named := format_by_name(place):
        return named
    looks_like_json = re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', head[:64])
    return "JSON" if looks_like_json or (declared == "JSON" and _may_be_json(head)) else "CSV"


def _may_be_json(head: bytes) -> bool:
    """Also when it is gzipped, or in UTF-16 or UTF-32."""
    with suppress(zlib.error):
        head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
    return head.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n")[:1] in (b"[", b"{", b"")
