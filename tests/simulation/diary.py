"""What really happened, in order: steps, writes and audits. The oracles judge by this and by the rows alone."""

from dataclasses import dataclass, field
from itertools import count
from math import inf

from tests.simulation.warehouse import BAD, GOOD, LARGE


@dataclass(eq=False)
class Step:
    """One try of a step. That of a killed run ends when the run is marked as failed, or deleted."""

    run: object
    key: str
    building: tuple[str, ...]
    retry: bool
    began: int
    ended: float = inf
    entered: int = 0
    """When its body started, if it did."""
    guard_audited: bool = False
    """Whether the product opened the database before that."""
    died: bool = False
    killed: bool = False
    retried: bool = False
    error: str = ""
    read: dict = field(default_factory=dict)
    """By asset, the rows that it was computed from."""
    computed: dict = field(default_factory=dict)
    """By asset, the last time at which the body was surely still at work on it."""
    materialized: set = field(default_factory=set)
    results: set = field(default_factory=set)
    """The checks that it reported, as (asset, check, partition)."""

    def __str__(self):
        return f"step {self.key} of run {self.run.launch.run}"


@dataclass(eq=False)
class Write:
    """A step's attempt at one table or partition, from the start of its body to the end of the step."""

    step: Step
    asset: str
    part: str
    began: int
    landed: float = inf
    """When its rows reached the table."""
    amount: int = GOOD

    @property
    def ended(self):
        return self.step.ended

    @property
    def finished(self):
        return self.asset in self.step.materialized and self.ended < inf and not self.step.killed

    def touches(self, start, end):
        return self.step.began < end and self.ended > start


@dataclass(frozen=True)
class Judgement:
    """A check that ran to its end while no other step was writing what it judged. Its verdict must count."""

    step: Step
    asset: str
    check: str
    part: str
    passed: bool


class Diary:
    def __init__(self, shape, warehouse):
        self.shape, self.warehouse, self.now = shape, warehouse, count(1).__next__
        self.writes, self.judgements = [], []
        self.audits = []
        """When the product had a connection, and so may have judged any table."""
        self.rule_runs = []
        """When a run started that runs the scheduled rule for its own sake."""
        self.renames, self.wipes, self.deletions = [], [], []

    def start(self, run, key, building, retry):
        return Step(run, key, building, retry, self.now())

    def enter(self, step, names):
        step.entered = step.entered or self.now()
        for name in names:
            parts = self.shape[name].scopes(step.run.launch.partitions)
            self.writes += [Write(step, name, part, self.now()) for part in parts]

    def note_audit(self, step):
        step.guard_audited |= not step.entered
        self.audits.append(self.now())

    def note_rows(self, step):
        """Looks for this step's rows in its tables. A `contract_asset` alone knows whether it will publish them."""
        for write in self.writes:
            if write.step is step and write.landed == inf and write.asset in step.read:
                for row in self.warehouse.read(write.asset):
                    if row.load == write.began:
                        write.landed, write.amount = self.now(), row.amount

    def end(self, step):
        step.ended = self.now()
        launch = step.run.launch
        if any(at > step.run.began for at in self.renames):
            return
        for name, check, part in sorted(step.results | self.judged_on_the_spot(step)):
            own = [write for write in self.writes_to(name, part) if write.step is step]
            others = [write for write in self.writes_to(name, part) if write.step is not step]
            if any(write.touches(step.began, step.ended) for write in others) or not all(w.finished for w in own):
                continue
            amounts = {row.amount for row in self.warehouse.read(name, [part] if part else None)}
            if check == "amount.range":
                self.judgements.append(Judgement(step, name, check, part, BAD not in amounts))
            # A load runs the scheduled rule only if that has failed. Otherwise it repeats the last result.
            elif check == "not_too_large" and (launch.checks == "alone" or LARGE not in amounts or self.failing(name)):
                self.judgements.append(Judgement(step, name, check, part, LARGE not in amounts))

    def judged_on_the_spot(self, step):
        """Where a step reads one plain table, an audit before its body can only have been of that."""
        read = {each for name in step.building for each in self.shape.tables_read(name)}
        if len(read) != 1 or not step.guard_audited or self.shape[step.building[0]].location != "owner":
            return set()
        ((name, part),) = read
        table = self.shape[name]
        plain = table.contract and not (table.parents or table.rule or table.kind == "audited" or table.step)
        return {(name, "amount.range", part)} if plain else set()

    def write_of(self, step, name, part):
        return next(write for write in reversed(self.writes_to(name, part)) if write.step is step)

    def writes_to(self, name, part=""):
        """Without a partition, those to any."""
        return [write for write in self.writes if write.asset == name and part in ("", write.part)]

    def judged(self, name, check, part=""):
        return [each for each in self.judgements if (each.asset, each.check, each.part) == (name, check, part)]

    def amounts(self, name, part, start, end=inf):
        """The amounts that a table or partition held at some time between these two."""
        found = set()
        for each in [part] if part else self.shape[name].scopes():
            landed = sorted((w.landed, w.amount) for w in self.writes_to(name, each) if w.landed < end)
            found.add(next((amount for at, amount in reversed(landed) if at <= start), GOOD))
            found.update(amount for at, amount in landed if at > start)
        return found

    def failing(self, name):
        """Whether the scheduled rule has failed, and the table has broken it ever since."""
        last = next((each for each in reversed(self.judged(name, "not_too_large")) if not each.passed), None)
        return last is not None and self.always(LARGE, name, "", last.step.ended)

    def always(self, amount, name, part, since):
        times = [since, *(write.landed for write in self.writes_to(name, part) if since < write.landed < inf)]
        return all(amount in self.amounts(name, part, at, at + 0.5) for at in times)

    def moment(self, name, start, end):
        """Names the state that a table was in between these times, or is -1 if it was being written."""
        writes = [write for write in self.writes_to(name) if write.step.began < end]
        if any(write.touches(start, end) for write in writes):
            return -1
        return max((write.ended for write in writes), default=1)

    def dated(self, row, step):
        """A row that a step has read, with the state of its origin, if that is where it was read."""
        return row if row.moment else row._replace(moment=self.moment(row.origin, step.began, self.now()))
