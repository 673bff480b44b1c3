"""Protobuf messages. `schemas.protobuf.messages` writes them, and `compiler` imports them."""

from contracts_dagster.formats.protobuf.compiler import read, read_text
from contracts_dagster.model import Contract, ContractError, refusal
from contracts_dagster.schemas.context import ExportContext
from contracts_dagster.schemas.protobuf.messages import proto_file

__all__ = ["read", "write"]


def write(context: ExportContext) -> str:
    return proto_file(context, _published(context))


def _published(context: ExportContext) -> list[Contract]:
    if not (context.published or "").strip():
        return []
    try:
        return [read_text(context.published or "").contract("the schema that this one replaces")]
    except ContractError as error:
        first = error.problems[0]
        cause = f"Cannot keep the field numbers of the schema that this one replaces. {first.cause}"
        raise refusal(context.contract.document.file, cause, f"{first.fix} Or start over with --fresh.") from None
