"""Signatures as they are stored: what each one says, and the `.sig` file that holds them."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.signing import openssh
from contracts_dagster.model import Consumer, Contract, RegistryFile, parse_moment, read_bytes
from contracts_dagster.model.document import text_sha256
from contracts_dagster.model.problems import ContractError, Problem, refusal, require_format

FORMAT = 1
SUFFIX = ".sig"


@dataclass(frozen=True, kw_only=True)
class Claim:
    """What a signature approves: one exact text of a contract, consumer or policy, or its removal."""

    subject: str
    """`contract order-events@1`, `consumer bi-mart` or `policy`."""
    version: str
    sha256: str
    action: Literal["approve", "remove"]

    @classmethod
    def of(cls, signed: RegistryFile, *, removal: bool = False) -> "Claim":
        if isinstance(signed, Contract):
            subject, version = f"contract {signed.key}", str(signed.version)
        else:
            subject, version = f"consumer {signed.name}" if isinstance(signed, Consumer) else "policy", ""
        digest = text_sha256(signed.document.text if signed.document else "")
        return cls(subject=subject, version=version, sha256=digest, action="remove" if removal else "approve")


@dataclass(frozen=True, kw_only=True)
class Signature:
    claim: Claim
    at: datetime
    armor: str
    """As `ssh-keygen -Y sign` wrote it."""

    @property
    def fields(self) -> dict[str, str]:
        return {**asdict(self.claim), "at": self.at.astimezone(UTC).isoformat()}

    @property
    def statement(self) -> bytes:
        """The bytes that are signed."""
        return json.dumps({"format": FORMAT, **self.fields}, sort_keys=True, separators=(",", ":")).encode()


def sign(claim: Claim, key: Path, now: datetime) -> Signature:
    unsigned = Signature(claim=claim, at=now, armor="")
    return replace(unsigned, armor=openssh.sign(unsigned.statement, key))


def store(signature: Signature, file: Path) -> None:
    """Keeps other signers' signatures of the same claim. Those of earlier texts remain only in git history."""
    try:
        present = parse_signatures(read_bytes(file), str(file)) if file.exists() else []
    except _DamagedError:
        present = []
    signer = openssh.signing_key(signature.armor)
    kept = [s for s in present if s.claim == signature.claim and openssh.signing_key(s.armor) != signer]
    # If the file now holds another contract or consumer, the signed removal of the old one is still needed.
    kept += [s for s in present if s.claim.action == "remove" and s.claim.subject != signature.claim.subject]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(signature_file([*kept, signature]))
    except OSError as error:
        raise refusal(str(file), f"Cannot write the file: {error.strerror}.", "Check its permissions.") from None


def signature_file(signatures: Iterable[Signature]) -> bytes:
    entries = [entry.fields | {"signature": entry.armor} for entry in signatures]
    return (json.dumps({"format": FORMAT, "signatures": entries}, indent=2) + "\n").encode()


class _DamagedError(ContractError):
    """A signature file that cannot be parsed. Unlike one in a later format, it may be overwritten."""


def parse_signatures(content: bytes, file: str) -> list[Signature]:
    try:
        stored = json.loads(content)
        require_format(stored["format"], FORMAT, file)
        return [_signature(entry) for entry in stored["signatures"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        damage = refusal(file, "The signature file is damaged.", "Restore it, or run `contracts sign` again.")
        raise _DamagedError(*damage.problems) from None


def _signature(entry: Mapping[str, Any]) -> Signature:
    texts = [entry[key] for key in ("subject", "version", "sha256", "at", "signature")]
    if not all(isinstance(text, str) for text in texts) or entry["action"] not in ("approve", "remove"):
        raise ValueError
    claim = Claim(subject=texts[0], version=texts[1], sha256=texts[2], action=entry["action"])
    return Signature(claim=claim, at=parse_moment(texts[3]), armor=texts[4])


def is_signature_file(name: str) -> bool:
    return bool(re.search(r"\.(ya?ml|json)\.sig$", name, re.IGNORECASE))


class Signatures:
    """The signatures of a folder. They are found by subject, so one still counts after its contract has moved."""

    def __init__(self, files: Iterable[tuple[str, bytes]] = ()) -> None:
        self.problems: list[Problem] = []
        self._by_subject: dict[str, dict[Signature, None]] = {}
        for name, content in files:
            try:
                for signature in parse_signatures(content, name) if is_signature_file(name) else ():
                    self._by_subject.setdefault(signature.claim.subject, {})[signature] = None
            except ContractError as error:
                self.problems += error.problems

    def about(self, subject: str) -> list[Signature]:
        return list(self._by_subject.get(subject, ()))

    def of(self, claim: Claim) -> list[Signature]:
        return [signature for signature in self.about(claim.subject) if signature.claim == claim]


def signatures_in_history(repository: Repository, commit: str) -> Signatures:
    edits = (edit for step in repository.log(commit, f"*{SUFFIX}") for edit in step.blobs.items())
    paths = {blob: path for path, blob in edits if blob and is_signature_file(path)}
    return Signatures((paths[blob], content) for blob, content in repository.contents(paths).items())
