"""Users' names, as the identifiers and file names that other formats allow."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from hashlib import sha256

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name))


def fingerprint(name: str) -> str:
    return sha256(name.encode(errors="surrogatepass")).hexdigest()


def with_hash(spelling: str, name: str) -> str:
    return f"{spelling}_{fingerprint(name)[:6]}"


def identifier(name: str) -> str:
    """`Größe (cm)` as letters, digits and underscores. Letters that ASCII lacks leave a hash, so names stay apart."""
    if is_identifier(name):
        return name
    letters = "".join(c for c in unicodedata.normalize("NFKD", name.replace("ß", "ss")) if not unicodedata.combining(c))
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", letters).strip("_")
    if not plain or any(c.isalnum() and not c.isascii() for c in letters):
        plain = with_hash(plain or "field", name)
    return f"_{plain}" if plain[0].isdigit() else plain


def type_name(name: str) -> str:
    """`order_lines` as `OrderLines`."""
    joined = "".join(word[:1].upper() + word[1:] for word in identifier(name).split("_"))
    return joined if joined[:1].isalpha() else f"T{joined}"


def distinct(
    names: Iterable[str], spell: Callable[[str], str] = identifier, alike: Callable[[str], str] = str
) -> dict[str, str]:
    """The spelling of each name. Names that would clash in the format get a hash as a suffix."""
    spelled = {name: spell(name) for name in names}
    uses = Counter(map(alike, spelled.values()))
    kept = Counter(alike(name) for name, spelling in spelled.items() if name == spelling)

    def apart(name: str, spelling: str) -> str:
        alone = uses[alike(spelling)] == 1 or (name == spelling and kept[alike(name)] == 1)
        return spelling if alone else with_hash(spelling, name)

    return {name: apart(name, spelling) for name, spelling in spelled.items()}


def package(contract_id: str, major: int) -> str:
    """An Avro namespace or Protobuf package. Each major has its own, since it is a table of its own."""
    return f"{identifier(contract_id).lower()}.v{major}"


def file_stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("._-")[:100] or "contract"
