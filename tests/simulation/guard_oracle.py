"""Says which steps must be refused, and which must not. Between the two lies what the guard cannot know."""

from itertools import permutations
from math import inf

from tests.simulation.pipeline import RANGE, RULE
from tests.simulation.warehouse import BAD, LARGE


class GuardOracle:
    def __init__(self, shape, diary, report, counts):
        self.shape, self.diary, self.report, self.counts = shape, diary, report, counts

    def materialized(self, step, name, part, metadata):
        rows = [row for row in step.read[name] if not (part and row.part) or row.part == part]
        bad = [row for row in rows if self.is_bad(row, step, name)]
        if not bad:
            if not step.run.launch.override and (parents := self.overtaken_by(step, name, part)):
                self.report("overtaken", f"{step} built {name}, though {parents[0]} was bad while it ran")
            return
        what = f"{step} built {name} from {bad[0]}"
        # Of one step that cannot be split, the bad rows may be its own.
        own = {write.began for write in self.diary.writes if write.step is step}
        together = self.shape[name].step == "whole" and all(row.load in own for row in bad)
        if not together and not step.run.launch.override:
            self.report("built from bad data", what)
        elif not any(key.startswith("contracts/") for key in metadata):
            self.report("not marked", f"{what}, and its metadata does not say so")

    def overtaken_by(self, step, name, part):
        """The parents that another step made bad during the body. For an argument only what was loaded counts."""
        began = self.diary.write_of(step, name, part).began
        return [
            write.asset
            for read in (() if self.shape[name].arguments else self.shape.tables_read(name, [part]))
            for write in self.diary.writes_to(*read)
            if write.amount == BAD and write.step is not step and began < write.landed < step.computed[name]
        ]

    def is_bad(self, row, step, reader):
        if row.excused or row.loaded not in (BAD, LARGE):
            return False
        if row.loaded == BAD:
            return True
        # Until the scheduled rule has run on it, a large amount is as good as any.
        diary = self.diary
        failures = [each.step for each in diary.judged(row.origin, RULE) if not each.passed]
        if row.moment > 0 and any(diary.moment(row.origin, s.ended, s.ended + 0.5) == row.moment for s in failures):
            return True
        direct = all(name == row.origin for name, _ in self.shape.tables_read(reader))
        return direct and diary.failing(row.origin) and min(each.ended for each in failures) < step.began

    def step_ended(self, step):
        left = [name for name in step.building if name not in step.materialized]
        launch = step.run.launch
        rejected = step.entered and any(self.may_be_rejected(name, launch) for name in left)
        if not left or step.died or rejected:
            return
        self.counts["refusals"] += 1
        doubted = [name for name in step.building if not launch.override and self.doubted(step, name)]
        if doubted and self.shape[doubted[0]].step == "subsettable" and not step.run.paused:
            # What is left out is not built, so neither is what follows it in the same step.
            doubted += [child for name in doubted for child in self.shape.downstream(name)]
        elif doubted:
            return
        if wronged := [name for name in left if name not in doubted]:
            self.report("refused good data", f"{step} did not build {', '.join(wronged)}: {step.error}")

    def may_be_rejected(self, name, launch):
        asset = self.shape[name]
        large = asset.rule and self.diary.rule_runs and (launch.large or LARGE in self.diary.amounts(name, "", 0))
        return asset.kind == "audited" and (name in launch.bad or bool(large))

    def run_ended(self, run):
        """Checks that fail on good data stop children too."""
        if run.state == "succeeded" or any(step.died or (step.building and step.error) for step in run.steps):
            return
        if any(set(step.building) - step.materialized for step in run.steps):
            return
        checked = [name for name in run.launch.assets if self.shape[name].contract]
        if all(not self.diary.amounts(name, "", run.began) & {BAD, LARGE} for name in checked):
            errors = " ".join(step.error for step in run.steps if step.error)
            self.report("failed good data", f"run {run.launch.run} failed: {errors}")

    def doubted(self, step, name, completed=True):
        """Whether the guard has a reason to hold what this step read for an asset, as far as the step has got."""
        asset = self.shape[name]
        judges = completed and asset.location != "blind"
        end = step.entered if asset.arguments and step.entered else step.ended
        for table, part in self.shape.tables_read(name, step.run.launch.partitions):
            own = [w.landed for w in self.diary.writes_to(table, part) if w.step is step and w.landed < inf]
            # Of two steps that write one table at once, nothing tells whose rows either has gone on to read.
            if own and any(
                w.step is not step and w.touches(step.began, end) for w in self.diary.writes_to(table, part)
            ):
                return True
            if self.in_doubt(table, part, max([step.began, *own]), end, step, judges, asset.arguments):
                return True
        return False

    def in_doubt(self, table, part, start, end, reader=None, judges=True, loads_first=False):
        """`judges` says whether the reader can judge the table on the spot. `loads_first` says that it has the data
        before the guard can."""
        asset, writes = self.shape[table], self.visible_writes(table, part, start, end, reader)
        if asset.parents and any(map(self.maybe_affected, writes)):
            return True
        if not asset.contract:
            return False
        if BAD in self.diary.amounts(table, part, start, end) or self.rule_may_fail(table, start, end):
            return True
        live = [write for write in writes if write.ended > start]
        others = [write for write in live if write.step is not reader]
        if others and any(write.amount == BAD or write.step.killed for write in writes):
            return True
        # Data that was replaced before anything judged it may have been bad.
        if any(b.ended > a.step.began and not self.was_judged(a, b.step.began) for a, b in permutations(live, 2)):
            return True
        forgotten = max((at for at in self.diary.renames + self.diary.wipes if at < end), default=0)
        if not judges or (others and loads_first):
            earlier = [each.step for each in self.diary.judged(table, RANGE, part) if each.step.began > forgotten]
            last = max((write.ended for write in writes if write not in live), default=0)
            first = min((write.step.began for write in live), default=end)
            if not any(last <= step.ended < first for step in earlier):
                return True
        if not judges and not all(self.was_judged(write, end) for write in live):
            return True
        return bool(others) and forgotten > start

    def visible_writes(self, table, part, start, end, reader):
        """Those that may have decided the table's rows at some time between these two."""
        writes = [write for write in self.diary.writes_to(table, part) if write.step.began < end]
        if self.shape[table].kind == "audited":
            writes = [w for w in writes if w.landed < inf or w.ended == inf or w.step.killed or w.step.died]
        settled = [
            w.step.began for w in writes if (w.finished and w.ended < start) or (w.step is reader and w.landed < inf)
        ]
        return [write for write in writes if write.ended > max(settled, default=0)]

    def maybe_affected(self, write):
        if write.finished and write.step.run.launch.override:
            return False
        if write.step.killed:
            return True
        # A step that has not reached its end has not been able to judge what overtook it.
        overtaken = any(
            other.step is not write.step and other.touches(write.step.began, write.ended)
            for table, part in self.shape.tables_read(write.asset, write.step.run.launch.partitions)
            for other in self.diary.writes_to(table, part)
        )
        return self.doubted(write.step, write.asset, completed=write.finished or not overtaken)

    def was_judged(self, write, before):
        steps = [each.step for each in self.diary.judged(write.asset, RANGE, write.part)]
        return any(write.ended <= step.ended < before for step in steps)

    def rule_may_fail(self, table, start, end):
        """Whether the table was too large then, or has been since the rule last passed."""
        passes = [each.step.ended for each in self.diary.judged(table, RULE) if each.passed and each.step.ended < start]
        return bool(self.diary.rule_runs) and LARGE in self.diary.amounts(table, "", max(passes, default=0), end)
