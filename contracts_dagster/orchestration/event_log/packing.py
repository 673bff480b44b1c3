"""Makes long texts fit in events, since on MySQL an event must fit in 64 KB."""

import base64
import zlib
from typing import Any

import dagster as dg

LEDGER = dg.AssetKey(["contracts_dagster", "ledger"])
LONGEST_EVENT, LONGEST_TEXT = 60_000, 56_000
"""In bytes, once Dagster has serialized it. The rest is left for what is around it."""
LONGEST_MESSAGE = 12_000
"""An event of a run has its message up to three times, and maybe a traceback."""


def size_of(value: Any) -> int:
    """In bytes, as stored. A character may take 12."""
    return len(dg.serialize_value(value).encode())


def cut_to(text: str, size: int = LONGEST_MESSAGE) -> str:
    """Without as much of its middle as it takes to fit."""
    cut, kept = text, len(text) // 2
    while (found := size_of(cut)) > size and kept:
        kept = min(kept - 1, kept * size // found)
        cut = f"{text[:kept]} … {text[len(text) - kept :]}"
    return cut


def compressed(json: str) -> str:
    """As base 64, which cannot start with a brace."""
    return base64.b64encode(zlib.compress(json.encode())).decode()


def unpacked(text: str) -> str:
    """JSON, whether it was compressed or not."""
    try:
        return text if text.startswith("{") else zlib.decompress(base64.b64decode(text)).decode()
    except zlib.error as error:
        raise ValueError("it is damaged") from error


def pieces_of(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(0, len(text), length)]
