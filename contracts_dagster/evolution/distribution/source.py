"""What a place that holds other teams' contracts must answer, and the names that contracts have there."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from contracts_dagster.evolution.signing.signatures import Signature
from contracts_dagster.model import Contract, ContractError, Version

_PLAIN_NAME = re.compile(r"[a-z0-9]+(?:[._-][a-z0-9]+)*")
_LONGEST_NAME = 64


class Denied(ContractError):
    """The source will not show a contract. Some registries say so too of one that they do not have."""


@dataclass(frozen=True)
class Download:
    contract: Contract
    content: bytes
    signatures: tuple[Signature, ...]
    """Those that claim to approve this text. Nothing has verified them yet."""


class Source(Protocol):
    address: str
    """Without credentials."""
    immutable: bool
    """Whether the text of a version never changes there."""

    def versions(self, contract_id: str) -> Collection[Version]: ...

    def download(self, contract_id: str, version: Version) -> Download: ...


def plain_name(contract_id: str) -> str:
    """The id as the name of a repository or a file. One that has to be respelled gets a hash, to stay distinct."""
    if _PLAIN_NAME.fullmatch(contract_id) and len(contract_id) <= _LONGEST_NAME:
        return contract_id
    words = re.findall("[a-z0-9]+", contract_id.lower()[:48])
    return "-".join([*words, hashlib.sha256(contract_id.encode(errors="surrogatepass")).hexdigest()[:12]])


def file_name(contract: Contract) -> str:
    """The name of a pulled copy. It is made here, so no name in a download decides where anything is written."""
    return f"{plain_name(contract.id)}.v{contract.version.major}.odcs.yaml"
