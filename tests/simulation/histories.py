"""What can happen to a pipeline, and random histories of it.

A history is plain data, and an action that does not apply is passed over. So any part of a history is one too.
"""

from dataclasses import dataclass, replace

from tests.simulation.shapes import PARTITIONS, brief

CHECKS = "checks"
"""Stands for any step that builds nothing, where a place names an asset."""


class Action:
    def __init_subclass__(cls):
        dataclass(frozen=True, repr=False)(cls)

    __repr__ = brief


class Launch(Action):
    run: int
    assets: tuple[str, ...]
    partitions: tuple[str, ...] = PARTITIONS
    bad: tuple[str, ...] = ()
    """The contracted assets that get a bad row, in the run's last partition. A step's retry loads good rows."""
    large: bool = False
    """Whether `orders` gets a row that only the scheduled rule objects to."""
    checks: str = "with"
    """`with`, `without` or `alone`."""
    override: bool = False
    dies: tuple[str, str] | None = None
    """The asset whose first try raises, and the place."""
    stop: tuple[str, str] | None = None
    """The asset and the place where the run stands still until it is resumed."""
    queued: bool = False


class Schedule(Action):
    """Runs the job of the scheduled rule."""

    run: int
    stop: tuple[str, str] | None = None


class Reexecute(Action):
    """Runs the steps of a failed run that did not succeed, with good rows."""

    run: int
    of: int


class Resume(Action):
    """Starts a queued run, or lets a stopped one go on."""

    run: int
    stop: tuple[str, str] | None = None


class Kill(Action):
    """Ends a stopped run as SIGKILL would. Dagster still takes it to be running."""

    run: int


class MarkFailed(Action):
    """What run monitoring does to a killed run."""

    run: int


class Delete(Action):
    run: int


class Wipe(Action):
    asset: str


class RenameContracts(Action):
    """A deploy that gives each contract a new id. Runs that have started keep the old code."""


class RenameLocation(Action):
    """The sensor loses its cursor."""


class Tick(Action):
    """The sensor runs."""


def places(asset):
    """Where the step of an asset can stand still, the more telling ones more often."""
    found = ["started", "entered", "materialized"]
    if asset.parents:
        found += ["entered", "read", "read"] + ["audited"] * (not asset.view) + ["argument"] * 3 * asset.arguments
    found += ["audited"] * 2 if asset.kind == "audited" else ["written"] * (2 if asset.parents else 3)
    return found + ["waiting"] * (asset.location == "blind")


class Author:
    """Draws a history as a few episodes, each a disturbance and then some readers."""

    def __init__(self, random, shape):
        self.random, self.shape, self.actions = random, shape, []
        self.runs, self.pending, self.killed, self.built, self.spoiled = 0, {}, [], (), set()

    def history(self):
        if self.chance(0.3):
            self.launch(self.shape.where(location="owner"))
        if self.chance(0.4):
            self.actions.append(Tick())
        episodes = [self.load] * 2 + [self.overtake] * 6 + [self.interrupt] * 4 + [self.queue, self.late_checks]
        episodes += [self.forget, self.slow_verdict] * 2 + [self.schedule] * 8 * self.shape["orders"].rule
        while self.runs < 6:
            self.random.choice(episodes)()
            self.settle(0.7)
            if self.chance(0.6):
                self.actions.append(Tick())
            if self.chance(0.2):
                self.chore()
            if self.spoiled and self.chance(0.3):
                # What was built from bad data must hold its readers after its parent is repaired too.
                self.launch([min(self.spoiled)], partitions=PARTITIONS)
                self.built = tuple(self.shape.where(contract=False))
            if self.chance(0.8):
                self.read()
        self.settle(1)
        return self.actions

    def chance(self, share):
        return self.random.random() < share

    def next_run(self):
        self.runs += 1
        return self.runs

    def launch(self, names, stopping=False, **given):
        shape, random, names = self.shape, self.random, self.shape.with_siblings(names)
        if any(shape[name].partitioned for name in names):
            given.setdefault("partitions", tuple(random.choice(["a", "b", "b", "b", "ab", "ab", "bc", "abc"])))
        launch = Launch(self.next_run(), names, **given)
        if stopping and not launch.stop:
            launch = replace(launch, stop=self.place(launch))
        if stopping or launch.queued:
            self.pending[launch.run] = launch
        self.actions.append(launch)
        self.built, self.spoiled = names, (self.spoiled - set(names)) | set(launch.bad)
        if (launch.dies or launch.bad) and not stopping and self.chance(0.3 if launch.dies else 0.08):
            self.actions.append(Reexecute(self.next_run(), launch.run))

    def place(self, launch):
        checked = launch.checks != "without" and any(self.shape[name].contract for name in launch.assets)
        first = self.shape[launch.assets[0]]
        if launch.checks == "alone" or (checked and first.kind != "audited" and not launch.dies and self.chance(0.35)):
            return CHECKS, self.random.choice(["started", "audit", "audited", "audited"])
        name = first.name if launch.bad or self.chance(0.5) else self.random.choice(launch.assets)
        return name, self.random.choice(places(self.shape[name]))

    def accidents(self, names, share):
        name = self.random.choice(names)
        dies = self.chance(0.35 if self.shape[name].retries else share)
        place = "read" if self.shape[name].kind == "audited" else self.random.choice(["read", "written", "written"])
        return {"dies": (name, place) if dies else None, "override": self.chance(0.06)}

    def load(self, name=None, **given):
        shape = self.shape
        name = name or ("orders" if self.chance(0.6) else self.random.choice(shape.where(contract=True)))
        below = [child for child in shape.downstream(name) if shape[child].location == "owner"]
        names = [name, *below[: self.random.choice([0, 0, 0, 0, 0, 1, 2, 4])]]
        bad = self.chance(0.4 if name in self.spoiled else 0.75)
        large = not bad and shape[name].rule and self.chance(0.4)
        drawn = {"bad": (name,) * bad, "large": large, "checks": "without" if self.chance(0.2) else "with"}
        self.launch(names, **drawn | self.accidents(names, 0.15) | given)

    def read(self, name=None, **given):
        shape = self.shape
        readers = [name for name in shape if shape[name].parents]
        # Those of what was built last are the most likely to meet its rows.
        built = self.built if self.chance(0.6) else ()
        next_ones = [name for name in readers if any(table in built for table, _ in shape.tables_read(name))]
        name = name or self.random.choice(next_ones or readers)
        below = [child for child in shape.downstream(name) if shape[child].location == shape[name].location]
        names = [name, *below[: self.random.choice([0, 0, 0, 1])]]
        self.launch(names, **self.accidents(names, 0.08) | given)

    def overtake(self):
        """A reader stands still while its parent is loaded, and perhaps repaired."""
        shape = self.shape
        pairs = [(n, table) for n in shape for table, _ in shape.tables_read(n) if shape[table].contract]
        pairs = [(n, table) for n, table in pairs if not shape[n].view] or pairs
        reader, parent = self.random.choice(pairs)
        if parent in self.spoiled and not (shape[reader].arguments and self.chance(0.6)):
            self.launch([parent], partitions=PARTITIONS)
        if self.chance(0.3):
            self.load(parent, stopping=self.chance(0.7))
        early = ["argument"] * 2 * shape[reader].arguments + ["entered"]
        self.read(reader, stopping=True, **({"stop": (reader, self.random.choice(early))} if self.chance(0.6) else {}))
        outer = self.runs_stopped()[-1]
        self.load(parent, stopping=self.chance(0.3))
        if self.chance(0.4):
            self.actions.append(Resume(outer, (reader, self.random.choice(["read", "written"]))))
            self.random.choice([self.read, lambda: self.load(parent, bad=()), lambda: self.load(parent)])()
        self.actions.append(self.end(outer))
        self.built = (reader,)

    def interrupt(self):
        """A load stands still while others read its table, or load it too."""
        name = self.random.choice(["orders", *self.shape.where(contract=True)])
        self.load(name, stopping=True)
        outer = self.runs_stopped()[-1]
        for _ in range(self.random.choice([0, 1, 1, 1, 2])):
            stopping = self.chance(0.3)
            self.load(name, stopping=stopping) if self.chance(0.55) else self.read(stopping=stopping)
        if self.chance(0.25):
            self.actions.append(Resume(outer, self.place(self.pending[outer])))
            self.random.choice([self.load, self.read, self.read, self.chore])()
        self.built = (name,)

    def slow_verdict(self):
        """The verdict on one load comes after that on the next."""
        name = self.random.choice(self.shape.where(contract=True))
        stop = (name if self.shape[name].kind == "audited" else CHECKS, "audited")
        self.launch([name], stopping=True, stop=stop, bad=(name,) * self.chance(0.5))
        outer = self.runs
        self.launch([name], partitions=self.pending[outer].partitions, bad=(name,) * (name not in self.spoiled))
        if self.chance(0.3):
            self.actions.append(Tick())
        self.actions.append(self.end(outer))

    def runs_stopped(self):
        return [run for run, launch in self.pending.items() if launch and launch.stop]

    def forget(self):
        self.load()
        if self.chance(0.5):
            self.actions.append(Tick())
        self.chore()

    def queue(self):
        (self.load if self.chance(0.8) else self.read)(queued=True)
        self.load()

    def late_checks(self):
        if self.chance(0.6):
            self.load(checks="without")
        self.actions.append(Tick())
        name = self.random.choice(self.shape.where(contract=True))
        self.launch([name], stopping=self.chance(0.4), checks="alone")

    def schedule(self):
        if self.chance(0.6):
            self.launch(["orders"], large=True)
            if self.chance(0.4):
                self.read()
        stop = (CHECKS, "audited") if self.chance(0.25) else None
        self.actions.append(Schedule(self.next_run(), stop))
        if stop:
            self.pending[self.runs] = None
            self.load()

    def chore(self):
        last, wiped = Delete(self.runs), Wipe(self.random.choice(["orders", *self.shape]))
        chores = [last, last, Delete(self.random.randint(1, self.runs)), wiped, wiped]
        self.actions.append(self.random.choice([*chores, RenameContracts(), RenameLocation()]))

    def end(self, run):
        launch = self.pending.pop(run)
        if (launch and launch.queued) or self.chance(0.7):
            return Resume(run)
        self.killed.append(run)
        return Kill(run)

    def settle(self, share):
        """Ends about this share of the runs that are queued or stopped, and of the killed ones."""
        for run in self.random.sample(sorted(self.pending), len(self.pending)):
            if self.chance(share):
                self.actions.append(self.end(run))
        for run in [run for run in self.killed if self.chance(share)]:
            self.killed.remove(run)
            self.actions.append(MarkFailed(run) if self.chance(0.7) else Delete(run))
            if isinstance(self.actions[-1], MarkFailed) and self.chance(0.2):
                self.actions.append(Reexecute(self.next_run(), run))
