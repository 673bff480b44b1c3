"""Signing and verifying through `ssh-keygen -Y`, as git does. No cryptography happens here."""

import os
import re
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from contracts_dagster.model import refusal

NAMESPACE = "contracts-dagster"
"""Keeps a signature made for anything else, such as a commit, from counting here."""

_OPTIONS = r'cert-authority(?:,principals="(?P<principals>[^"\s]+)")?'
_KEY = re.compile(
    rf"(?P<authority>@?{_OPTIONS} +)?(?P<type>[a-z][\w@.-]+) +(?P<blob>[A-Za-z0-9+/]+=*)(?P<comment> .*)?"
)


@dataclass(frozen=True, kw_only=True)
class PublicKey:
    """A line of the policy: a key as in `id_ed25519.pub`, or a certificate authority as in `authorized_keys`."""

    type: str
    blob: bytes
    comment: str = ""
    authority: bool = False
    principals: tuple[str, ...] = ()

    @classmethod
    def parse(cls, line: str) -> "PublicKey | None":
        if not (match := _KEY.fullmatch(" ".join(line.split()))):
            return None
        blob = _decoded(match["blob"])
        if _first_string(blob) != match["type"].encode() or "-cert-" in match["type"]:
            return None
        return cls(
            type=match["type"],
            blob=blob,
            comment=(match["comment"] or "").strip(),
            authority=bool(match["authority"]),
            principals=tuple(filter(None, (match["principals"] or "").split(","))),
        )

    def __str__(self) -> str:
        return f"{self.type} {b64encode(self.blob).decode()}"

    def may_have_made(self, armor: str) -> bool:
        """Cheaper than running ssh-keygen: a signature holds its key, and a certificate holds its authority's."""
        key = signing_key(armor)
        return self.blob in key and self.blob != key if self.authority else self.blob == key


def signing_key(armor: str) -> bytes:
    """The public key or certificate that a signature names. It follows the magic word and the version."""
    return _first_string(_decoded("".join(line for line in armor.split("\n") if not line.startswith("-----")))[10:])


def fingerprint(armor: str) -> str:
    key = signing_key(armor)
    if b"-cert-" in _first_string(key):
        return "a certificate"
    return f"the key SHA256:{b64encode(sha256(key).digest()).decode().rstrip('=')}"


def sign(statement: bytes, key: Path) -> str:
    """`key` is a private key, a certificate beside its key, or a public key whose private half is in the agent."""
    if not key.is_file():
        raise refusal(str(key), "There is no such key.", "Name an SSH key, such as ~/.ssh/id_ed25519.")
    with TemporaryDirectory() as scratch:
        # A file, not standard input, which ssh-keygen may need for a passphrase.
        message = Path(scratch, "statement")
        message.write_bytes(statement)
        done = _keygen("-Y", "sign", "-q", "-n", NAMESPACE, "-f", str(key.absolute()), str(message))
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").replace("@", "").split())
            fix = "Name a private key that only you can read, or a public key that `ssh-add -l` lists."
            raise refusal(str(key), f"ssh-keygen could not sign: {said}", fix)
        return message.with_suffix(".sig").read_text(encoding="ascii")


def verifies(
    statement: bytes, armor: str, key: PublicKey, principal: str, at: datetime, revoked: Sequence[PublicKey] = ()
) -> bool:
    """A certificate must list the principal, and have been valid at that time."""
    with TemporaryDirectory() as scratch:
        allowed, signature, revocations = (Path(scratch, name) for name in ("allowed", "signature", "revoked"))
        allowed.write_text(f"* {'cert-authority ' if key.authority else ''}{key}\n", encoding="utf-8")
        signature.write_bytes(armor.encode(errors="replace"))
        identity = principal.replace("\0", "") if key.authority else "key"
        options = ["-f", str(allowed), "-s", str(signature), "-I", identity]
        if key.authority:
            options.append(f"-Overify-time={at.astimezone(UTC):%Y%m%d%H%M%S}")
        if revoked:
            revocations.write_text("".join(f"{entry}\n" for entry in revoked), encoding="utf-8")
            options += ["-r", str(revocations)]
        return _keygen("-Y", "verify", "-n", NAMESPACE, *options, stdin=statement).returncode == 0


def _keygen(*arguments: str, stdin: bytes | None = None) -> subprocess.CompletedProcess[bytes]:
    try:
        # `verify-time` is read in the local zone.
        environment = {**os.environ, "TZ": "UTC"}
        command = ["ssh-keygen", *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, env=environment, check=False)
    except FileNotFoundError:
        raise refusal("ssh-keygen", "The program is not installed, or not on PATH.", "Install OpenSSH.") from None


def _decoded(text: str) -> bytes:
    try:
        return b64decode(text)
    except ValueError:
        return b""


def _first_string(data: bytes) -> bytes:
    return data[4 : 4 + int.from_bytes(data[:4])]
