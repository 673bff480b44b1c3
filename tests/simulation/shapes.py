"""The small pipelines that histories happen to."""

from dataclasses import dataclass, fields, replace

PARTITIONS = ("a", "b", "c")


def brief(value):
    """A dataclass as Python, without its defaults, so that a printed history can be pasted into a test."""
    given = [field.name for field in fields(value) if getattr(value, field.name) != field.default]
    return f"{type(value).__name__}({', '.join(f'{name}={getattr(value, name)!r}' for name in given)})"


@dataclass(frozen=True)
class Asset:
    name: str
    parents: tuple[str, ...] = ()
    kind: str = "table"
    """`table` writes with SQL, `stored` through an IO manager, and `audited` is a `contract_asset`. `virtual` and
    `dbt view` are views, in the two ways of saying so."""
    contract: bool = False
    rule: bool = False
    """Whether its contract has a blocking rule on a schedule."""
    partitioned: bool = False
    arguments: bool = False
    """Whether it takes its parents as arguments. Otherwise it queries them."""
    retries: bool = False
    step: str = ""
    """`whole` or `subsettable`: the multi-asset that builds it, if any."""
    location: str = "owner"
    """`owner`, or the second code location: `connected` with the database's resource, and `blind` without."""

    __repr__ = brief

    @property
    def view(self):
        return self.kind in ("virtual", "dbt view")

    def scopes(self, partitions=PARTITIONS):
        """The parts of it that a run for these partitions builds. The empty string is a whole table."""
        return tuple(partitions) if self.partitioned else ("",)


class Shape(dict):
    """Assets by name, parents first."""

    def __init__(self, *assets):
        super().__init__((asset.name, asset) for asset in assets)

    def __repr__(self):
        return "Shape(\n" + "".join(f"    {asset},\n" for asset in self.values()) + ")"

    def where(self, **wanted):
        return [name for name, asset in self.items() if all(getattr(asset, k) == v for k, v in wanted.items())]

    def downstream(self, name):
        found = []
        for asset in self.values():
            if {name, *found} & set(asset.parents):
                found.append(asset.name)
        return found

    def tables_read(self, name, partitions=PARTITIONS):
        """The tables whose rows an asset reads, directly or through views, each with the partition."""
        asset, found = self[name], []
        for parent in map(self.get, asset.parents):
            if parent.view:
                found += self.tables_read(parent.name)
            else:
                found += [(parent.name, p) for p in parent.scopes(partitions if asset.partitioned else PARTITIONS)]
        return found

    def with_siblings(self, names):
        """A multi-asset that cannot be subset is selected whole."""
        whole = self.where(step="whole")
        return tuple(name for name in self if name in names or (name in whole and set(whole) & set(names)))


def random_shape(random):
    def chance(share):
        return random.random() < share

    def storage():
        return random.choice(["table", "table", "table", "stored", "audited"])

    assets = [Asset("orders", (), storage(), True, rule=chance(0.3), partitioned=chance(0.3), retries=chance(0.25))]
    if chance(0.2):
        assets.append(Asset("refunds", (), storage(), True))
    second = random.choice(["owner", "owner", "owner", "connected", "blind"])
    names = ["mart", "report", "export", "feed"][: random.choice([2, 2, 3, 3, 4])]
    for name in names:
        last = name == names[-1]
        location = second if last or (name == names[-2] != "mart" and chance(0.3)) else "owner"
        first = assets[0] if chance(0.3 if location == assets[-1].location else 0.7) else assets[-1]
        parents = {first.name: first} | {other.name: other for other in random.sample(assets, chance(0.3))}
        if not last and chance(0.35):
            assets.append(Asset(name, (first.name,), random.choice(["virtual", "dbt view"]), location=location))
            continue
        contract = location == "owner" and chance(0.15)
        kind = storage() if contract else random.choice(["table", "table", "table", "stored"])
        partitioned = assets[0].partitioned and chance(0.6)
        asset = Asset(name, tuple(parents), kind, contract, partitioned=partitioned, location=location)
        assets.append(replace(asset, arguments=chance(0.3), retries=chance(0.15)))
    if chance(0.35):
        start, step = random.choice([0, 0, 1]), random.choice(["whole", "subsettable"])
        members = [asset for asset in assets[start : start + random.choice([2, 3])] if asset.location == "owner"]
        for asset in members if len(members) > 1 else ():
            kind, partitioned = asset.kind if asset.view else "table", members[0].partitioned
            member = replace(asset, kind=kind, partitioned=partitioned, arguments=False, retries=False, step=step)
            assets[assets.index(asset)] = member
        # A view has no partitions, and the assets of one step have the same.
        if any(asset.view and asset.partitioned for asset in assets):
            assets = [replace(asset, partitioned=False) if asset.step else asset for asset in assets]
    return Shape(*assets)
