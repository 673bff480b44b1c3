"""Changes to the contract as a whole: its identity, mode, life cycle, owner, servers and roles."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, time

from contracts_dagster.evolution.diff.change import Change, Site
from contracts_dagster.evolution.diff.other_keys import remainder
from contracts_dagster.evolution.diff.rules import is_transitive, refused_by
from contracts_dagster.model.contract import Contract

UNPUBLISHED = ("proposed", "draft")
"""The statuses of a contract that promises nothing yet."""

_KEYS = (
    *("apiVersion", "kind", "id", "version", "status"),
    *("schema", "slaProperties", "slaDefaultElement", "servers", "roles"),
)
_ADDRESS = ("host", "port", "account", "endpointUrl", "region", "regionName", "warehouse", "workgroup", "stagingDir")


def term_changes(root: Site) -> Iterator[Change]:
    old, new = root.old, root.new
    if old.id != new.id:
        yield root.key("id").edit("id-changed", old.id, new.id)
    yield from _mode_changes(root)
    yield from _status_changes(root)
    yield from _window_changes(root)
    if old.owner != new.owner:
        yield root.key("team").edit("owner-changed", old.owner, new.owner)
    yield from _changelog_changes(root)
    yield from _entry_changes(root, "server", _server_changes)
    yield from _role_changes(root)
    yield from remainder(root, (*_KEYS, "team") if old.owner != new.owner else _KEYS, ("compatibility", "changelog"))


def day(moment: datetime) -> str:
    return moment.date().isoformat() if moment.time() == time() else f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def end_of_life_at(contract: Contract) -> tuple[str | int, ...]:
    levels = (level for level in contract.service_levels if level.property == "endOfLife")
    return next(((*level.at, "value") for level in levels if level.value == contract.end_of_life), ("status",))


def _mode_changes(root: Site) -> Iterator[Change]:
    was, now = root.old.compatibility, root.new.compatibility
    if was != now:
        # Otherwise two harmless-looking changes, the mode first, would break anything.
        tighter = refused_by(now) >= refused_by(was) and is_transitive(now) >= is_transitive(was)
        site = root.key("customProperties").within("compatibility")
        yield site.edit("mode-tightened" if tighter else "mode-loosened", was, now)


def _status_changes(root: Site) -> Iterator[Change]:
    was, now = root.old.status, root.new.status
    if was == now:
        return
    if now == "deprecated":
        rule = "deprecated" if root.new.end_of_life else "window-missing"
    elif now == "retired":
        rule = "retired"
    else:
        rule = "status-advanced" if now == "active" or was in UNPUBLISHED else "status-changed"
    yield root.key("status").edit(rule, was, now)


def _window_changes(root: Site) -> Iterator[Change]:
    was, now = root.old.end_of_life, root.new.end_of_life
    if was == now:
        return
    if was is None:
        rule = "window-set"
    elif now is None:
        rule = "window-missing" if root.new.status == "deprecated" else "window-extended"
    else:
        rule = "window-extended" if now > was else "window-shortened"
    site = replace(root, new_at=end_of_life_at(root.new), path="slaProperties.endOfLife")
    yield site.edit(rule, was and day(was), now and day(now))


def _changelog_changes(root: Site) -> Iterator[Change]:
    """New entries come with new versions. Only a rewritten past is a change of its own."""
    was, now = (
        {(r.version, r.why, r.migration, r.editorial) for r in side.changelog if r.version <= root.old.version}
        for side in (root.old, root.new)
    )
    if was != now and root.old.version.major == root.new.version.major:
        site = root.key("customProperties").within("changelog")
        yield site.change("wording-changed", f"The changelog up to {root.old.version} was edited.")


def _entry_changes(holder: Site, what: str, compare: Callable[[Site], Iterator[Change]]) -> Iterator[Change]:
    """For the list `servers` or `roles`, whose entries are named by their `server` or `role`."""
    before, after = (
        {str(entry.get(what)): index for index, entry in enumerate(side.get(f"{what}s") or ())}
        for side in (holder.before, holder.after)
    )
    for name in dict.fromkeys([*before, *after]):
        site = holder.key(f"{what}s").within(name, *((side[name],) if name in side else () for side in (before, after)))
        if name not in before:
            yield site.change(f"{what}-added", f"The {what} {name} is new.", None, name)
        elif name not in after:
            yield site.change(f"{what}-removed", f"The {what} {name} is gone.", name)
        else:
            yield from compare(site)


def _server_changes(site: Site) -> Iterator[Change]:
    yield from _role_changes(site)
    settings = {*site.before, *site.after} - {"id", "description", "customProperties"}
    for key in sorted(settings - {"roles"}):
        if (old := site.before.get(key)) != (new := site.after.get(key)):
            # The same tables can move to another machine. Whether they did, only the author can say.
            yield site.key(key).edit("server-changed", old, new, excusable=key in (*_ADDRESS, "environment"))
    yield from remainder(site, settings)


def _role_changes(holder: Site) -> Iterator[Change]:
    return _entry_changes(holder, "role", lambda site: remainder(site, ()))
