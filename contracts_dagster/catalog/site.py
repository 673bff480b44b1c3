"""The files of the site, from the contracts and what is known of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from contracts_dagster.catalog import layout, plots
from contracts_dagster.catalog.addresses import page_path, slug
from contracts_dagster.catalog.clause_status import STATES, counted, promised
from contracts_dagster.catalog.downloads import downloads
from contracts_dagster.catalog.entry import Entry
from contracts_dagster.catalog.health import LABELS, ago, roughly
from contracts_dagster.catalog.history import AssetGraph, History
from contracts_dagster.catalog.lineage import lineage, node_of
from contracts_dagster.catalog.links import is_link, without_password
from contracts_dagster.catalog.provenance import Provenance
from contracts_dagster.catalog.secrecy import holds_secrets
from contracts_dagster.catalog.timeline import days_left, timeline
from contracts_dagster.evolution.history import Revision
from contracts_dagster.model.registry import Registry

_STATIC = ("catalog.css", "catalog.js")


def build_site(
    registry: Registry,
    *,
    now: datetime,
    history: History | None = None,
    assets: AssetGraph | None = None,
    revisions: Sequence[Revision] = (),
    dagster_url: str | None = None,
    tell: Callable[[str], None] | None = None,
) -> dict[str, bytes]:
    """The content of each file, by its path in the site."""
    entries = {c.key: Entry(c, registry, history and history.of(c), now) for c in registry}
    provenance = Provenance(registry)
    graph = lineage(registry, provenance, history, assets or {})
    site = {f"assets/{name}": (files(__package__) / "static" / name).read_bytes() for name in _STATIC}
    templates = _environment(now)
    templates.globals.update(
        entries=entries,
        since=history and history.since,
        dagster_url=dagster_url and dagster_url.rstrip("/"),
        origins=provenance.of_column,
        # So that a browser does not pair new pages with the style sheet that it kept.
        edition=sha256(b"".join(site.values())).hexdigest()[:8],
    )

    def render(path: str, template: str, **values: Any) -> None:
        page = templates.get_template(template).render(root="../" * path.count("/"), **values)
        site[path] = page.encode(errors="replace")

    committed = defaultdict(list)
    for revision in revisions:
        committed[revision.contract.id].append(revision)
    timelines = {name: timeline(registry.versions(name), committed[name]) for name in {c.id for c in registry}}
    for entry in entries.values():
        contract, milestones = entry.contract, timelines[entry.contract.id]
        if tell:
            tell(f"writing {contract.key}")
        earlier = [m.contract for m in reversed(milestones) if m.contract and m.version < contract.version]
        offered = downloads(contract, earlier)
        site |= {download.path: download.content for download in offered if download.path}
        near, left_out = graph.around(node_of(contract))
        sources = provenance.of_contract(contract)
        values = {"milestones": milestones, "downloads": offered, "sources": sources, "left_out": left_out}
        render(entry.path, "contract.html", entry=entry, drawing=layout.draw(near), **values)
    parts = graph.components()
    drawings = [layout.draw(part) for part in parts if part.edges]
    render(
        "lineage.html",
        "lineage.html",
        drawings=drawings,
        alone=[entries[n.name] for p in parts if not p.edges for n in p.nodes],
    )
    render("consumers.html", "consumers.html", registry=registry)
    render("index.html", "index.html", **_front(list(entries.values())))
    return site


def _front(entries: Sequence[Entry]) -> dict[str, Any]:
    def urgency(entry: Entry) -> tuple[bool, int, str, int]:
        state, contract = STATES.index(entry.health.state), entry.contract
        return contract.status == "retired" and state > 0, state, entry.title.casefold(), -contract.version.major

    listed = sorted(entries, key=urgency)
    open_ = [(entry, episode) for entry in entries for episode in entry.open_episodes]
    return {
        "listed": listed,
        "counts": Counter(entry.health.state for entry in entries),
        "owners": sorted({entry.contract.owner for entry in entries if entry.contract.owner}, key=str.casefold),
        "open_episodes": sorted(open_, key=lambda pair: (pair[1].incident.severity, pair[1].incident.opened_at)),
        "findable": [list(entry.findable()) for entry in listed],
    }


def _environment(now: datetime) -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.tests.update(link=is_link, secret=holds_secrets)
    templates.filters.update(
        ago=lambda moment: ago(moment, now),
        roughly=roughly,
        counted=counted,
        promised=promised,
        day=lambda moment: f"{moment.day} {moment:%b %Y}",
        minute=lambda moment: f"{moment.astimezone(UTC).day} {moment.astimezone(UTC):%b %Y, %H:%M} UTC",
        sentence=lambda words: words[:1].upper() + words[1:],
        page=page_path,
        anchor=lambda name: f"at-{slug(name)}",
        days_left=lambda contract: days_left(contract, now),
        without_password=without_password,
        quoted=lambda text: quote(text, errors="replace"),
    )
    templates.globals.update(now=now, labels=LABELS, states=STATES, frame=plots, box=layout)
    return templates
