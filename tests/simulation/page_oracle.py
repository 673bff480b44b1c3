"""Says which incidents must be open and which closed, what their pages may claim, and what the Checks tab shows."""

from math import inf

import dagster as dg

from tests.simulation.pipeline import RANGE, RULE
from tests.simulation.warehouse import BAD, LARGE

DIED = "run:died"


class PageOracle:
    def __init__(self, world):
        self.world, self.shape, self.diary, self.report = world, world.shape, world.diary, world.report
        self.guard, self.latest, self.seen, self.last_tick = world.guard_oracle, {}, set(), 0

    def after_tick(self, messages, quiet):
        """`quiet` says that no run stands still in a step."""
        news = [message for message in messages if message["page"] and message["id"] not in self.seen]
        self.seen.update(message["id"] for message in news)
        self.latest.update((message["incident"], message) for message in news)
        for page in news:
            if wrong := set(page["failed"]) - self.may_fail(page["asset"], ever=True):
                self.report("paged for nothing", f"{page['asset']} for {sorted(wrong)}: {page['summary']}")
        for name in self.shape.where(contract=True) if quiet else ():
            pages = [page for page in self.latest.values() if page["asset"] == name and page["event"] != "resolved"]
            failed = {check for page in pages for check in page["failed"]}
            if len(pages) > 1:
                self.report("two incidents", f"{name} has {[page['incident'] for page in pages]} open")
            if missing := self.must_fail(name) - failed:
                self.report("no incident", f"{name} has none open for {sorted(missing)}")
            if over := failed - self.may_fail(name):
                self.report("incident left open", f"{name} has one open for {sorted(over)}")
            for page in pages:
                if page in news:
                    self.check_lists(page)
        self.last_tick = self.diary.now()

    def standing(self, name, check, part):
        """The last judgement that had to count, if nothing has been written since."""
        last = next(reversed(self.diary.judged(name, check, part)), None)
        return last if last and all(w.ended <= last.step.ended for w in self.diary.writes_to(name, part)) else None

    def must_fail(self, name):
        diary, asset, found = self.diary, self.shape[name], set()

        def kept(step):
            """A wipe may take a verdict with it before the sensor has read it."""
            return not any(step.began < at for at in diary.wipes if not step.ended < self.last_tick < at)

        for check, amount, parts in ((RANGE, BAD, asset.scopes()), (RULE, LARGE, [""])):
            for part in parts:
                failures = [each.step for each in diary.judged(name, check, part) if not each.passed]
                if any(diary.always(amount, name, part, step.ended) and kept(step) for step in failures):
                    found.add(check)
        for part in asset.scopes():
            writes = diary.writes_to(name, part)
            step = writes[-1].step if writes else None
            if not step or any(write.ended > step.began for write in writes[:-1]) or not kept(step):
                continue
            launch, alone = step.run.launch, not step.run.paused or step.killed
            if asset.kind == "audited" and name in launch.bad and part in ("", launch.partitions[-1]):
                found |= {RANGE} if not (step.died or step.killed or step.retry) and step.error and alone else set()
            gone = (step.died or step.killed) and not step.retried and name not in step.materialized
            # Of a multi-asset, only the first is sure to page: the rest may count as held back by it.
            if gone and step.run.state == "failed" and alone and step.building[0] == name:
                found |= set() if any(at > step.run.began for at in diary.renames) else {DIED}
        return found

    def may_fail(self, name, ever=False):
        """With `ever`, also what has been repaired."""
        diary, asset, found = self.diary, self.shape[name], set()

        def last_pass(check, part, load=False):
            steps = [each.step for each in diary.judged(name, check, part) if each.passed and not ever]
            if load:
                # A load, and then its checks.
                loads = [write.step for write in diary.writes_to(name, part) if write.finished]
                return max((w.began for w in loads if any(step.ended >= w.ended for step in steps)), default=0)
            return max((step.ended for step in steps), default=0)

        def audited(amount, part, since):
            """Bad rows that nothing has looked at cannot be known."""
            return any(at > since and amount in diary.amounts(name, part, at, at + 0.5) for at in diary.audits)

        if diary.rule_runs and audited(LARGE, "", last_pass(RULE, "")):
            found.add(RULE)
        for part in asset.scopes():
            if audited(BAD, part, last_pass(RANGE, part)):
                found.add(RANGE)
            loaded = last_pass(RANGE, part, load=True)
            for run in self.world.runs.values():
                launch = run.launch
                if name not in launch.assets or part not in ("", *launch.partitions) or not run.steps:
                    continue
                if asset.kind == "audited" and (run.ended or inf) > loaded:
                    found |= {RANGE} if name in launch.bad else set()
                    found |= {RULE} if asset.rule and diary.rule_runs and launch.large else set()
                crashed = any(step.killed or (step.died and not step.retried) for step in run.steps)
                # A step that is overtaken by data which nothing has found bad pages for itself.
                crashed |= any("came to light" in step.error and "may have broken" in step.error for step in run.steps)
                if crashed and run.ended and run.ended > loaded:
                    found |= {DIED, RULE} if asset.rule and launch.checks == "alone" else {DIED}
        # Nothing but its own next run tells that a scheduled rule, whose run was killed, is running again.
        lost = [run.ended for run in self.world.runs.values() if run.scheduled and run.ended and run.step.killed]
        return found | ({RULE} if asset.rule and lost else set())

    def check_lists(self, page):
        name, shape, now = page["asset"], self.shape, self.diary.now()
        held, affected = set(page["held_back"]), set(page.get("affected", ()))
        below = [child for child in shape.downstream(name) if shape[child].location == "owner"]
        rows = {child: self.world.warehouse.read(child) for child in [name, *below] if not shape[child].view}
        judged = [
            part for part in shape[name].scopes() if (last := self.standing(name, RANGE, part)) and not last.passed
        ]
        breach = {row.load for row in rows[name] if row.origin == name and row.loaded == BAD and row.part in judged}
        built = {c for c in below if any(row.load in breach and not row.excused for row in rows.get(c, ()))}

        def suspect(child):
            """It may have been built from bad data, be it under an override."""
            writes = [w for p in shape[child].scopes() for w in self.guard.visible_writes(child, p, now, inf, None)]
            return any(self.guard.maybe_affected(w) or self.guard.doubted(w.step, child) for w in writes)

        def stopped(child):
            """It would be refused now, or a run has failed without building it."""
            runs = [run for run in self.world.runs.values() if run.ended and child in run.launch.assets]
            skipped = any(all(child not in step.materialized for step in run.steps) for run in runs)
            return skipped or any(self.guard.in_doubt(*read, now, inf) for read in shape.tables_read(child))

        readers = {
            c for c in rows if breach and any(read == (name, p) for read in shape.tables_read(c) for p in judged)
        }
        faults = {
            "affected leaves out": built - affected,
            "affected wrongly lists": {c for c in affected if c not in shape.downstream(name) or not suspect(c)},
            "held_back leaves out": readers - held - affected,
            "held_back wrongly lists": {c for c in held if c not in shape.downstream(name) or not stopped(c)}
            | {child for child in held & built if not shape[child].partitioned},
        }
        for fault, names in faults.items():
            if names:
                self.report(fault, f"{sorted(names)}: {name} holds back {sorted(held)} and affects {sorted(affected)}")

    def check_tab(self):
        """What the UI shows as each check's latest result, while no run is queued or under way."""
        diary, log = self.diary, self.world.instance.event_log_storage
        for name in self.shape.where(contract=True):
            for check, part in [(RULE, ""), *((RANGE, part) for part in self.shape[name].scopes())]:
                last = self.standing(name, check, part)
                # Dagster itself drops the results of a deleted run, and of a wiped asset.
                if not last or any(at > last.step.run.began for at in diary.deletions + diary.wipes):
                    continue
                # A run that was to check it, and did not get to, shows as that. So does a rejected load.
                later = [
                    run
                    for run in self.world.runs.values()
                    if name in run.launch.assets and run.created > last.step.run.created
                ]
                if any(
                    run.launch.checks != "without"
                    and run is not last.step.run
                    and not any((name, check, part) in s.results for s in run.steps)
                    for run in later
                ):
                    continue
                key = dg.AssetCheckKey(dg.AssetKey(name), check)
                if part:
                    found = log.get_asset_check_partition_info([key], partition_keys=[part])
                    shown = [each.latest_execution_status.value for each in found if each.partition_key == part]
                else:
                    shown = [each.status.value for each in log.get_latest_asset_check_execution_by_key([key]).values()]
                if shown != [truth := "SUCCEEDED" if last.passed else "FAILED"]:
                    self.report("checks tab", f"{name} {check} {part} shows {shown}, and {last.step} found {truth}")
