"""Drafts a contract from the top level of a DCS file."""

import re
from dataclasses import replace

from contracts_dagster.formats.dcs.models import Models
from contracts_dagster.formats.dcs.nodes import Node, filled, links
from contracts_dagster.formats.dcs.quality import add_contract_rules
from contracts_dagster.formats.dcs.servers import server
from contracts_dagster.formats.dcs.service_levels import add_service_levels
from contracts_dagster.formats.importing.draft import Draft, ImportRequest, contract_id
from contracts_dagster.formats.importing.properties import Property
from contracts_dagster.model import ContractError, parse_document, refusal
from contracts_dagster.model.document import read_bytes
from contracts_dagster.model.versions import Version


def read(request: ImportRequest) -> Draft:
    document = parse_document(read_bytes(request.path), request.source)
    if "dataContractSpecification" not in document.mapping(()):
        if "apiVersion" in document.mapping(()):
            raise refusal(request.source, "This is an ODCS contract already.", "Use it as it is.")
        raise request.unreadable("This is not the Data Contract Specification: it has no `dataContractSpecification`.")
    draft = Draft("")
    contract = Node({}, "", draft.notes).at(document, (), "")
    if not re.match(r"0\.9|1\.[012]\b", written := contract.take("dataContractSpecification", str) or ""):
        contract.note(f"its version {written} of the specification is not known, and is read as 1.2")
    draft.id = (contract.take("id", str) or "").strip() or contract_id(request.stem)
    info = contract.child("info")
    _describe(contract, info, draft)
    draft.top["servers"] = servers = [server(name, node) for name, node in contract.children("servers")]
    types = {each["type"] for each in servers}
    _add_models(contract, request, Models(draft, request.source, types.pop() if len(types) == 1 else None))
    add_contract_rules(contract.child("quality"), draft)
    add_service_levels(contract, draft)
    # Each field has taken in its definition.
    contract.take("definitions")
    contract.values |= {f"info.{key}" if key in contract else key: it for key, it in info.values.items()}
    draft.top |= contract.custom()
    if contract.kept:
        contract.note(f"kept as custom properties, which nothing checks: {', '.join(dict.fromkeys(contract.kept))}")
    return draft


def _describe(contract: Node, info: Node, draft: Draft) -> None:
    if written := info.take("version", str):
        try:
            Version.parse(written)
            draft.version = written
        except ValueError:
            info.note(f"its version `{written}` is not major.minor.patch, so it is {draft.version}")
    draft.owner = info.take("owner", str)
    terms = contract.child("terms")
    about = filled(purpose=info.take("description", str), usage=terms.take("usage", str))
    about |= filled(limitations=terms.take("limitations", str)) | terms.custom()
    draft.top |= filled(name=info.take("title", str), status=info.take("status", str), domain=info.take("domain", str))
    draft.top |= filled(
        description=about, tags=contract.texts("tags"), authoritativeDefinitions=links(contract) + links(info)
    )
    draft.top["support"] = _contact(info.child("contact"))


def _contact(node: Node) -> list[Property]:
    name, url, email = (node.take(key, str) for key in ("name", "url", "email"))
    ways = [{"channel": name or url, "url": url}] if url else []
    ways += [filled(channel=email, url=f"mailto:{email}", tool="email", description=name)] if email else []
    custom = node.custom()
    return [way | custom for way in ways or ([{"channel": name or "contact"}] if name or custom else [])]


def _add_models(contract: Node, request: ImportRequest, models: Models) -> None:
    listed = dict(contract.children("models", ""))
    for name in request.choose(list(listed), "model") if listed else ():
        models.add(name, listed[name])
    models.link(listed)
    # Before `models`, a contract had its schema in another format.
    schema = contract.peek("schema")
    if not isinstance(schema, dict):
        return
    if not listed and schema.get("type") == "sql-ddl" and isinstance(script := schema.get("specification"), str):
        from contracts_dagster.formats.sql.reader import read_script

        try:
            tables = read_script(script, replace(request, dialect="postgres"))
        except ContractError as error:
            contract.note(f"schema: {error.problems[0].cause}")
        else:
            contract.take("schema")
            models.draft.objects += tables.objects
            models.draft.notes += tables.notes
            return
    contract.note(f"schema: the {schema.get('type')} schema is kept as a custom property, and is not enforced")
