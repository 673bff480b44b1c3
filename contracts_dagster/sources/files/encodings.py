"""Converts a text file to plain UTF-8, which is all that DuckDB reads without an extension."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from contracts_dagster.model import ContractError, Place, refusal
from contracts_dagster.sources.context import ReadContext

MAX_INFLATION = 900
"""Gzip cannot pack tighter than about 1,030 to 1, and only a file of one repeated byte or line comes near that."""
_CHUNK = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def utf8_file(context: ReadContext, path: Path) -> Path:
    """The file itself where it is UTF-8 already, else a scratch copy. Every byte is looked at, not a sample."""
    try:
        with path.open("rb") as stream:
            zipped = stream.read(2) == b"\x1f\x8b"
        encoding = _marked_encoding(next(_chunks(context, path, zipped)))
        if encoding == "utf-8" and not _is_utf8(context, path, zipped):
            encoding = "cp1252"
        if encoding == "utf-8" and not zipped:
            return path.absolute()
        if not encoding.startswith("utf-8"):
            context.note(f"The encoding is {'Windows-1252' if encoding == 'cp1252' else encoding[:6].upper()}.")
        copy = context.scratch_file(".txt")
        with copy.open("w", encoding="utf-8", newline="") as target:
            target.writelines(_decoded(context, path, zipped, encoding))
        return copy
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise refusal(str(path), "The gzip file is cut off or damaged.", "Have it sent again.") from None
    except OSError as error:
        fix = "Check the file, and the free disk space."
        raise refusal(str(path), f"Cannot read it: {error.strerror}.", fix) from None


def _marked_encoding(head: bytes) -> str:
    if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
        return marked
    even, odd = head[0:200:2], head[1:200:2]
    if odd.count(0) * 2 > len(odd) and even.count(0) * 4 < len(even):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) * 2 > len(even) and odd.count(0) * 4 < len(odd) else "utf-8"


def _chunks(context: ReadContext, path: Path, zipped: bool) -> Iterator[bytes]:
    """The file's bytes, unpacked. The last chunk is empty."""
    size, done = path.stat().st_size, 0
    with path.open("rb") as stored, gzip.open(stored) if zipped else stored as stream:
        while chunk := stream.read(_CHUNK):
            done += len(chunk)
            if done > max(100_000_000, stored.tell() * MAX_INFLATION):
                cause = f"It unpacks to over {MAX_INFLATION} times its size, as no real table does."
                raise refusal(str(path), cause, "If it is one, unpack it first.")
            if done % (64 * _CHUNK) == 0:
                context.progress(f"Decoding {path} ({stored.tell() * 100 // size}%)")
            yield chunk
    yield b""


def _is_utf8(context: ReadContext, path: Path, zipped: bool) -> bool:
    """False for Windows-1252. Text with both is refused: either reading would garble some of it."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    wide = stray = first_stray = offset = 0
    for chunk in _chunks(context, path, zipped):
        if b"\0" in chunk:
            line = _line_at(context, path, zipped, offset + chunk.index(0))
            fix = "Save it as CSV, JSON, xlsx or Parquet, or have it sent again."
            raise refusal(Place(str(path), line), f"It is not text: line {line} holds a NUL byte.", fix)
        if not chunk.isascii() or decoder.getstate()[0]:
            decoded = decoder.decode(chunk, final=not chunk)
            valid = decoded.encode("utf-8", "ignore").decode("utf-8")
            if len(valid) < len(decoded) and not stray:
                first_stray = offset + len(re.split("[\udc80-\udcff]", decoded, maxsplit=1)[0].encode())
            stray += len(decoded) - len(valid)
            wide += len(valid) - len(valid.encode("ascii", "ignore"))
        offset += len(chunk)
    # Two Windows-1252 letters are a UTF-8 one only by rare chance.
    if stray and wide * 20 > stray:
        raise _undecodable(path, _line_at(context, path, zipped, first_stray), "UTF-8, as other lines are")
    return not stray


def _line_at(context: ReadContext, path: Path, zipped: bool, offset: int) -> int:
    line = 1
    for chunk in _chunks(context, path, zipped):
        line += chunk.count(b"\n", 0, offset)
        if (offset := offset - len(chunk)) <= 0:
            break
    return line


def _decoded(context: ReadContext, path: Path, zipped: bool, encoding: str) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for chunk in _chunks(context, path, zipped):
        try:
            decoded = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            line += chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise _undecodable(path, line, "UTF-8, UTF-16 or Windows-1252") from None
        line += decoded.count("\n")
        yield decoded


def _undecodable(path: Path, line: int, expected: str) -> ContractError:
    return refusal(Place(str(path), line), f"The text on line {line} is not in {expected}.", "Save it as UTF-8.")
