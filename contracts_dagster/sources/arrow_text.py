"""Works on the bytes of all the strings in an Arrow array at once. It avoids what would make Arrow import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa


def translated(strings: Any, table: bytes) -> Any:
    """As `bytes.translate`, at about the speed of a copy. The table must change only ASCII, and into ASCII."""
    valid, offsets, data = strings.buffers()
    mapped = pa.py_buffer(data.to_pybytes().translate(table) if data else b"")
    return pa.Array.from_buffers(strings.type, len(strings), [valid, offsets, mapped], offset=strings.offset)


def string_array(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(pa.string(), len(texts), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))])


def bytes_and_lengths(strings: Any) -> tuple[Any, Any]:
    """As NumPy arrays, from one of the type `string`."""
    _, offsets, data = strings.buffers()
    ends = np.frombuffer(offsets, np.int32, len(strings) + 1, strings.offset * 4)
    return np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], np.diff(ends)
