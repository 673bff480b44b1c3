"""AWS Glue Schema Registry. Credentials, region and endpoint come from the environment, as for any boto3 client."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from contracts_dagster.formats.extras import needs
from contracts_dagster.formats.registries.interface import Incompatible, SchemaRegistry
from contracts_dagster.model import Compatibility, Table, refusal
from contracts_dagster.schemas.avro.resolution import expanded, reads

with needs("glue"):
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

PENDING_SECONDS = 60


@contextmanager
def connect(address: str, schema_type: str) -> Iterator[SchemaRegistry]:
    name = address.removeprefix("glue://").strip("/")
    try:
        with closing(boto3.Session().client("glue")) as client:
            client.get_registry(RegistryId={"RegistryName": name})
            yield _Glue(client, name, schema_type)
    except (BotoCoreError, ClientError) as error:
        fix = "Check that the registry exists, and the credentials and AWS_DEFAULT_REGION in the environment."
        raise refusal(address, f"{str(error).rstrip('.')}.", fix) from None


@dataclass(frozen=True)
class _Glue(SchemaRegistry):
    client: Any
    registry: str
    type: str

    def find(self, request: str, subject: str, **arguments: Any) -> Any:
        """The answer to a request about a subject, or None where Glue has no such thing."""
        try:
            return getattr(self.client, request)(SchemaId=self.id(subject), **arguments)
        except self.client.exceptions.EntityNotFoundException:
            return None

    def id(self, subject: str) -> dict[str, str]:
        return {"RegistryName": self.registry, "SchemaName": subject}

    def subject_for(self, table: Table) -> str:
        return re.sub(r"[^A-Za-z0-9_$#.-]", "_", table.physical_name)

    def mode_name(self, compatibility: Compatibility) -> str:
        return compatibility.upper().replace("_TRANSITIVE", "_ALL")

    def available(self, subject: str) -> Iterator[str]:
        """Its schemas, the newest first. One that Glue refused keeps its number, with the status FAILURE."""
        if (found := self.find("get_schema", subject)) is None:
            return
        if found["DataFormat"] != self.type:
            cause = f"The subject holds {found['DataFormat']} schemas."
            raise refusal(subject, cause, "Name that --format, or another --subject.")
        for number in range(found["LatestSchemaVersion"], 0, -1):
            version = self.find("get_schema_version", subject, SchemaVersionNumber={"VersionNumber": number})
            if version and version["Status"] == "AVAILABLE":
                yield version["SchemaDefinition"]

    def latest(self, subject: str) -> str | None:
        return next(self.available(subject), None)

    def version_of(self, subject: str, schema: str) -> int | None:
        found = self.find("get_schema_by_definition", subject, SchemaDefinition=schema)
        if not found or found["Status"] != "AVAILABLE":
            return None
        return int(self.client.get_schema_version(SchemaVersionId=found["SchemaVersionId"])["VersionNumber"])

    def mode(self, subject: str) -> str | None:
        found = self.find("get_schema", subject)
        return found["Compatibility"] if found else None

    def set_mode(self, subject: str, mode: str) -> None:
        if found := self.find("get_schema", subject):
            # Glue wants the checkpoint with it. To move that would exempt the versions before it from the _ALL modes.
            checkpoint = {"VersionNumber": found["SchemaCheckpoint"]}
            self.client.update_schema(SchemaId=self.id(subject), Compatibility=mode, SchemaVersionNumber=checkpoint)

    def test_compatibility(self, subject: str, schema: str, mode: str | None) -> None:
        """Glue judges a schema only as it stores it, so Avro is judged here, and the other formats not at all."""
        if not mode or mode == "NONE":
            return
        if mode == "DISABLED":
            raise Incompatible("its mode is DISABLED, which allows no new version")
        if self.type != "AVRO":
            cause = f"Glue cannot say whether it would take a changed {self.type} schema without storing it."
            raise refusal(subject, cause, "Rely on `contracts gate` before the merge, and publish without --check.")
        new = expanded(json.loads(schema))
        for text in self.available(subject):
            old = expanded(json.loads(text))
            if mode.startswith(("BACKWARD", "FULL")) and not reads(new, old):
                raise Incompatible(f"it cannot read the data of an earlier version, as the mode {mode} demands")
            if mode.startswith(("FORWARD", "FULL")) and not reads(old, new):
                raise Incompatible(f"an earlier version cannot read its data, as the mode {mode} demands")
            if not mode.endswith("_ALL"):
                return

    def add(self, subject: str, schema: str, mode: str) -> int:
        added = self.find("register_schema_version", subject, SchemaDefinition=schema) or self.client.create_schema(
            RegistryId={"RegistryName": self.registry},
            SchemaName=subject,
            DataFormat=self.type,
            Compatibility=mode,
            SchemaDefinition=schema,
        )
        deadline = time.monotonic() + PENDING_SECONDS
        ask = partial(self.client.get_schema_version, SchemaVersionId=added["SchemaVersionId"])
        while (version := ask())["Status"] == "PENDING":
            if time.monotonic() > deadline:
                cause = f"Glue has not judged the schema within {PENDING_SECONDS} seconds."
                raise refusal(subject, cause, "Publish again to learn its answer.")
            time.sleep(1)
        if version["Status"] != "AVAILABLE":
            raise Incompatible(f"Glue gave it the status {version['Status']} under the mode {self.mode(subject)}")
        return int(version["VersionNumber"])
