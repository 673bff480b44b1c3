"""How contracts lie in a registry: a repository for each id, and a tag for each version.

No tag is ever moved. So signatures that come after a version was published get tags of their own.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from contracts_dagster.evolution.distribution.oci.client import MANIFEST, Client, digest_of
from contracts_dagster.evolution.distribution.source import Download, file_name, plain_name
from contracts_dagster.evolution.signing.signatures import (
    SUFFIX,
    Claim,
    Signature,
    is_signature_file,
    parse_signatures,
    signature_file,
)
from contracts_dagster.model import Contract, Version, file_role, parse_document, refusal
from contracts_dagster.model.discovery import is_registry_file
from contracts_dagster.model.odcs.contracts import read_contract

SCHEME = "oci://"
FORMAT = 1
_OURS = "application/vnd.contracts-dagster"
_CONTRACT, _SIGNATURES = f"{_OURS}.contract.v{FORMAT}", f"{_OURS}.signatures.v{FORMAT}"
_TITLE = "org.opencontainers.image.title"
_MOST_LAYERS = 100
_LONGEST_TAG = 128
_ADDRESS = re.compile(
    r"oci://((?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])(?::[0-9]{1,5})?)((?:/[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*)*)/?"
)


class OciSource:
    immutable = True

    def __init__(self, address: str, *, pushing: bool = False) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            # The address is not shown, since it may hold a password.
            fix = "Write oci://HOST/PATH, with the path in lower case, and with no login, contract or tag."
            raise refusal(SCHEME, "This is not the address of a registry.", fix)
        self.address, self._pushing = address.removesuffix("/"), pushing
        self._host, self._path = match[1].lower(), match[2]
        self._clients: dict[str, Client] = {}
        self._tags: dict[str, list[str]] = {}

    def versions(self, contract_id: str) -> dict[Version, str]:
        """Each with its tag. Tags such as `latest` and `1` are left out, since they move."""
        found: dict[Version, str] = {}
        for tag in sorted(self._tags_of(contract_id)):
            with suppress(ValueError):
                if re.match(r"v?\d+\.\d+\.\d", tag):
                    # A tag cannot hold the `+` of build metadata, and other tools write `_` for it.
                    found.setdefault(Version.parse(tag.replace("_", "+", 1)), tag)
        return found

    def download(self, contract_id: str, version: Version) -> Download:
        if not (found := self.find(contract_id, version)):
            cause = f"The registry lists {version}, and has no manifest for it."
            raise refusal(self._client(contract_id).place, cause, "Try again, or ask its owner to publish it again.")
        return found

    def find(self, contract_id: str, version: Version) -> Download | None:
        client = self._client(contract_id)
        tag = self.versions(contract_id).get(version) or _tag(version)
        if (manifest := client.manifest(tag)) is None:
            return None
        place = f"{client.place}:{tag}"
        files = list(_files(client, manifest, place))
        texts = [content for name, content in files if file_role(name, content) == "contract"]
        if len(texts) != 1:
            raise refusal(place, f"It holds {len(texts)} contracts, and should hold one.", "Tell its publisher.")
        contract = read_contract(parse_document(texts[0], place), resolve=False)
        if (contract.id, contract.version) != (contract_id, version):
            cause = f"It should hold {contract_id} {version}, and holds {contract.id} {contract.version}."
            raise refusal(place, cause, "Tell its publisher: the tag was made by hand, or tampered with.")
        claim = Claim.of(contract)
        for later in sorted(tag for tag in self._tags_of(contract_id) if tag.startswith(_signature_prefix(claim))):
            files += _files(client, client.manifest(later) or {}, f"{client.place}:{later}")
        signed = (s for name, content in files if is_signature_file(name) for s in parse_signatures(content, place))
        return Download(contract, texts[0], tuple(dict.fromkeys(s for s in signed if s.claim == claim)))

    def reference(self, contract: Contract) -> str:
        return f"{self._client(contract.id).place}:{_tag(contract.version)}"

    def upload(self, contract: Contract, content: bytes, signatures: Sequence[Signature]) -> dict[str, Any]:
        """Sends the files of a version, and returns the manifest that would make them one."""
        layers = [(f"{_CONTRACT}+yaml", file_name(contract), content)]
        layers += [_signature_layer(contract, signatures)] if signatures else []
        return self._upload(contract, _CONTRACT, layers)

    def tag(self, contract: Contract, manifest: Mapping[str, Any]) -> None:
        self._client(contract.id).push_manifest(_tag(contract.version), manifest)

    def add_signatures(self, contract: Contract, signatures: Sequence[Signature]) -> None:
        layer = _signature_layer(contract, signatures)
        tag = _signature_prefix(Claim.of(contract)) + digest_of(layer[2])[-16:]
        self._client(contract.id).push_manifest(tag, self._upload(contract, _SIGNATURES, [layer]))

    def _upload(self, contract: Contract, kind: str, layers: Sequence[tuple[str, str, bytes]]) -> dict[str, Any]:
        def pushed(media_type: str, content: bytes) -> dict[str, Any]:
            self._client(contract.id).push_blob(content)
            return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}

        return {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "artifactType": kind,
            "config": pushed("application/vnd.oci.empty.v1+json", b"{}"),
            "layers": [pushed(type_, content) | {"annotations": {_TITLE: name}} for type_, name, content in layers],
            "annotations": {_TITLE: contract.id, "org.opencontainers.image.version": str(contract.version)},
        }

    def _tags_of(self, contract_id: str) -> list[str]:
        if contract_id not in self._tags:
            self._tags[contract_id] = self._client(contract_id).tags()
        return self._tags[contract_id]

    def _client(self, contract_id: str) -> Client:
        if contract_id not in self._clients:
            name = f"{self._path}/{plain_name(contract_id)}".removeprefix("/")
            self._clients[contract_id] = Client(self._host, name, pushing=self._pushing)
        return self._clients[contract_id]


def _tag(version: Version) -> str:
    """One for all spellings of a version: `v1.2`, `1.2.0` and `1.2.0+build.5` are the same to a pin."""
    labels = ".".join(word if is_word else str(number) for is_word, number, word in version.prerelease)
    tag = f"{version.major}.{version.minor}.{version.patch}{'' if version.released else f'-{labels}'}"
    if len(tag) > _LONGEST_TAG:
        raise refusal(str(version), f"A tag has at most {_LONGEST_TAG} characters.", "Shorten the version.")
    return tag


def _signature_prefix(claim: Claim) -> str:
    return f"sig-{claim.sha256}-"


def _signature_layer(contract: Contract, signatures: Sequence[Signature]) -> tuple[str, str, bytes]:
    return f"{_SIGNATURES}+json", file_name(contract) + SUFFIX, signature_file(signatures)


def _files(client: Client, manifest: Mapping[str, Any], place: str) -> Iterator[tuple[str, bytes]]:
    """The layers that may be contracts or signatures. They go by their titles, as `oras push` gives them too."""
    if (kind := str(manifest.get("artifactType"))).startswith(_OURS) and kind not in (_CONTRACT, _SIGNATURES):
        raise refusal(place, f"It is a {kind}, and this release reads format {FORMAT}.", "Upgrade contracts_dagster.")
    try:
        layers = [(str(it.get("annotations", {}).get(_TITLE)), str(it["digest"])) for it in manifest["layers"]]
    except (LookupError, TypeError, AttributeError):
        layers = []
    if not 0 < len(layers) <= _MOST_LAYERS:
        raise refusal(place, "This is not the artifact of a contract.", "Check the address, or tell its publisher.")
    for name, digest in layers:
        if is_signature_file(name) or is_registry_file(name):
            yield name, client.blob(digest)
