"""Signs a file of a contracts folder."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from contracts_dagster.evolution.git import Repository
from contracts_dagster.evolution.signing.signatures import SUFFIX, Claim, Signature, sign, store
from contracts_dagster.evolution.signing.verification import Signer, Signers, repository_policy
from contracts_dagster.model import ContractError, Policy, RegistryFile, file_role, read_consumer, read_policy, refusal
from contracts_dagster.model.document import parse_document, read_bytes
from contracts_dagster.model.odcs.contracts import read_contract


@dataclass(frozen=True)
class Signed:
    signature: Signature
    file: Path
    signers: list[Signer]
    """The signers whose key this is, according to the policy."""


def sign_file(file: Path, key: Path, now: datetime, *, removal: bool = False) -> Signed:
    """Adds the signature to the file's `.sig`. To sign a removal, the file itself may be gone already."""
    subject = _read(file, _last_committed(file) if removal and not file.exists() else read_bytes(file))
    claim = Claim.of(subject, removal=removal)
    signers = Signers(_policy_before(file, subject) if isinstance(subject, Policy) else repository_policy(file))
    # As ssh does, use the certificate that lies beside a key, unless the policy lists the key itself.
    certificate = key.with_name(f"{key.name.removesuffix('.pub')}-cert.pub") if key.name else key
    signature = sign(claim, key, now)
    if not signers.of(signature) and certificate.is_file():
        certified = sign(claim, certificate, now)
        signature = certified if signers.of(certified) else signature
    target = file.with_name(file.name + SUFFIX)
    store(signature, target)
    return Signed(signature, target, [signer for signer in signers.of(signature) if not signer.revoked])


def _read(file: Path, content: bytes) -> RegistryFile:
    document, kind = parse_document(content, str(file)), file_role(file.name, content)
    if kind is None:
        raise refusal(str(file), "This is no contract, consumer or policy.", "Name a file such as orders.odcs.yaml.")
    if kind == "policy":
        return read_policy(document)
    return read_consumer(document) if kind == "consumer" else read_contract(document)


def _last_committed(file: Path) -> bytes:
    repository = Repository.containing(file)
    head = repository.find("HEAD") if repository else None
    if repository and head and (states := repository.states_of(head, repository.relative(file))):
        return states[0]
    raise refusal(str(file), "There is no such file, here or in git history.", "Check the path.")


def _policy_before(file: Path, policy: Policy) -> Policy:
    """A change to the policy needs a signer of the policy that it replaces."""
    try:
        committed = read_policy(parse_document(_last_committed(file), str(file)))
    except ContractError:
        return policy
    return committed if committed.signers else policy
