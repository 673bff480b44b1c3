"""What has been published to an OCI registry must stay readable."""

import json
from pathlib import Path
from types import SimpleNamespace

from contracts_dagster.evolution.distribution.oci import artifacts

STORED = Path(__file__).parents[2] / "stored"


def test_a_stored_contract_is_found_with_the_signature_that_was_added_later(monkeypatch):
    manifests, blobs = (json.loads((STORED / "oci-1" / f"{name}.json").read_text()) for name in ("manifests", "blobs"))
    registry = SimpleNamespace(
        place="sample", tags=lambda: list(manifests), manifest=manifests.get, blob=lambda it: blobs[it].encode()
    )
    monkeypatch.setattr(artifacts, "Client", lambda *_, **__: registry)
    source = artifacts.OciSource("oci://127.0.0.1/contracts")
    (version,) = source.versions("order-events")
    found = source.download("order-events", version)
    assert found.content == (STORED / "governance-1" / "orders.odcs.yaml").read_bytes()
    assert [signature.claim.version for signature in found.signatures] == ["1.0.0"]
