"""Converts a text file to plain UTF-8, which is all that DuckDB reads without an extension."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from contracts_dagster.model import ContractError, Place, refusal
from contracts_dagster.sources.context import ReadContext
from contracts_dagster.sources.files.choosing import DataFile

MAX_INFLATION = 900
"""Gzip cannot pack tighter than about 1,030 to 1, and only a file of one repeated byte or line comes near that."""
_CHUNK = 1 << 20
_SEVEN_BIT = ("iso2022", "utf-7", "hz", "unicode-escape", "raw-unicode-escape")
_WINDOWS_SIGNS = {byte: sign for byte in range(0x80, 0xA0) if (sign := bytes([byte]).decode("cp1252", "ignore"))}
"""Files that are said to be Latin-1 hold these, such as €, where Latin-1 has control characters."""
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def utf8_file(context: ReadContext, file: DataFile) -> Path:
    """The file itself where it is UTF-8 already, else a scratch copy. Every byte is looked at, not a sample."""
    try:
        with file.path.open("rb") as stream:
            zipped = stream.read(2) == b"\x1f\x8b"
        encoding = _encoding(context, file, zipped)
        if encoding == "utf-8" and not zipped:
            return file.path.absolute()
        copy = context.scratch_file(".txt")
        with copy.open("w", encoding="utf-8", newline="") as target:
            target.writelines(_decoded(context, file, zipped, encoding))
        return copy
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise refusal(file.place, "The gzip file is cut off or damaged.", "Have it sent again.") from None
    except OSError as error:
        fix = "Check the file, and the free disk space."
        raise refusal(file.place, f"Cannot read it: {error.strerror}.", fix) from None


def _encoding(context: ReadContext, file: DataFile, zipped: bool) -> str:
    """What the bytes prove comes before what the server says: a byte order mark, or text that is valid UTF-8."""
    said, head = file.location.encoding, next(_chunks(context, file, zipped))
    declared, found = _codec(said) if said else None, _marked_encoding(head)
    if declared and found == "utf-8" and _fits(context, file, zipped, declared, head):
        found = declared
    elif found == "utf-8" and not _is_utf8(context, file, zipped):
        found = "cp1252"
    elif declared and declared.startswith("utf-32") and found.startswith("utf-16-"):
        found = declared
    name = "Windows-1252" if found == "cp1252" else found.removesuffix("-sig").upper()
    name = name[:6] if name.startswith("UTF") else name
    if said and not declared:
        context.note(f"The server's encoding, {said}, is not known. The text is read as {name}.")
    elif declared and not declared.startswith(found[:6].rstrip("-")) and not (found == "utf-8" and head.isascii()):
        context.note(f"The server's encoding is {said}, but the text is {name}, and is read as that.")
    elif name != "UTF-8":
        context.note(f"The encoding is {said if declared else name}.")
    if found in ("utf-16", "utf-32") and not head.startswith(tuple(_MARKS)):
        # Line ends and separators are ASCII, in the right order of bytes only.
        return max(
            f"{found}-le", f"{found}-be", key=lambda order: len(head.decode(order, "ignore").encode("ascii", "ignore"))
        )
    return found


def _codec(name: str) -> str | None:
    """Python's name for an encoding of text."""
    try:
        "a".encode(spelled := re.sub(r"^(?:windows|x-cp|ibm|cp)[-_ ]?(?=\d{3})", "cp", name.strip().lower()))
    except (LookupError, ValueError):
        return None
    return codecs.lookup(spelled).name


def _fits(context: ReadContext, file: DataFile, zipped: bool, declared: str, head: bytes) -> bool:
    """Whether a file with no mark is read in the declared encoding. If not, its own is detected."""
    if declared in ("utf-8", "utf-8-sig", "ascii"):
        return False
    if declared.startswith(("utf-16", "utf-32")):
        return b"\0" in head
    decoder, is_ascii = codecs.getincrementaldecoder("utf-8")(), True
    try:
        for chunk in _chunks(context, file, zipped):
            is_ascii &= decoder.decode(chunk, final=not chunk).isascii()
    except UnicodeError:
        return True
    return is_ascii and declared.startswith(_SEVEN_BIT)


def _marked_encoding(head: bytes) -> str:
    if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
        return marked
    even, odd = head[0:200:2], head[1:200:2]
    if odd.count(0) * 2 > len(odd) and even.count(0) * 4 < len(even):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) * 2 > len(even) and odd.count(0) * 4 < len(odd) else "utf-8"


def _chunks(context: ReadContext, file: DataFile, zipped: bool) -> Iterator[bytes]:
    """The file's bytes, unpacked. The last chunk is empty."""
    size, done = file.path.stat().st_size, 0
    with file.path.open("rb") as stored, gzip.open(stored) if zipped else stored as stream:
        while chunk := stream.read(_CHUNK):
            done += len(chunk)
            if done > max(100_000_000, stored.tell() * MAX_INFLATION):
                cause = f"It unpacks to over {MAX_INFLATION} times its size, as no real table does."
                raise refusal(file.place, cause, "If it is one, unpack it first.")
            if done % (64 * _CHUNK) == 0:
                context.progress(f"Decoding {file.place} ({stored.tell() * 100 // size}%)")
            yield chunk
    yield b""


def _is_utf8(context: ReadContext, file: DataFile, zipped: bool) -> bool:
    """False for Windows-1252. Text with both is refused: either reading would garble some of it."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    wide = stray = first_stray = offset = 0
    for chunk in _chunks(context, file, zipped):
        if b"\0" in chunk:
            line = _line_at(context, file, zipped, offset + chunk.index(0))
            fix = "Save it as CSV, JSON, xlsx or Parquet, or have it sent again."
            raise refusal(Place(file.place, line), f"It is not text: line {line} holds a NUL byte.", fix)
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
        raise _undecodable(file, _line_at(context, file, zipped, first_stray), "UTF-8, as other lines are")
    return not stray


def _line_at(context: ReadContext, file: DataFile, zipped: bool, offset: int) -> int:
    line = 1
    for chunk in _chunks(context, file, zipped):
        line += chunk.count(b"\n", 0, offset)
        if (offset := offset - len(chunk)) <= 0:
            break
    return line


def _decoded(context: ReadContext, file: DataFile, zipped: bool, encoding: str) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    is_declared = encoding == _codec(said := file.location.encoding or "") and not encoding.startswith(
        ("utf-8", "utf-16")
    )
    expected = f"{said}, which is its server's encoding" if is_declared else "UTF-8, UTF-16 or Windows-1252"
    for chunk in _chunks(context, file, zipped):
        try:
            decoded = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            line += chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise _undecodable(file, line, expected) from None
        # Some decoders give half of a surrogate pair, which is no character. NUL is in no table's text.
        if is_declared and (stray := re.search("[\0\ud800-\udfff]", decoded)):
            raise _undecodable(file, line + decoded.count("\n", 0, stray.start()), expected)
        line += decoded.count("\n")
        yield decoded.translate(_WINDOWS_SIGNS) if encoding == "iso8859-1" else decoded


def _undecodable(file: DataFile, line: int, expected: str) -> ContractError:
    return refusal(Place(file.place, line), f"The text on line {line} is not in {expected}.", "Save it as UTF-8.")
