"""However a table's partitions are packed, its state and every answer are those of the fold of all its facts."""

import random
from dataclasses import dataclass, replace
from itertools import count

import pytest

from contracts_dagster.incidents import stored
from contracts_dagster.model import Outcome, Verdict
from contracts_dagster.model.ledger.assessment import Reader
from contracts_dagster.model.ledger.facts import Materialization, Shape, Trace, Unreadable, Window, Write
from contracts_dagster.model.ledger.state import TableState, table_state
from contracts_dagster.model.ledger.tracing import Tracer
from contracts_dagster.orchestration.event_log import ledger_records, pages
from tests.model.test_ledger import CLAUSES, NOW, TERMS

KEYS = "abcdefgh"
CAUSE = TERMS.cause("a", "amount.range", "it is wrong")


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SIZE", 2)
    monkeypatch.setattr(pages, "MOST_LOOSE", 4)


def history(chance, own_verdicts):
    """Loads of the contracted `t` and of its child `m`. Most go well, so that most pages hide one fault at most."""
    at, found, late = count(1), [], []

    def add(asset, fact):
        found.append((next(at), asset, fact))

    def rarely(share=0.06):
        return chance.random() < share

    def judge(key):
        odd, now = chance.choice(["fail", "error", "warn", "skipped"]), len(found)
        outcomes = [Outcome(name=it.name, status=odd if rarely(0.1) else "pass") for it in CLAUSES if not rarely(0.03)]
        whose = {"contract": "c", "version": "1.0.0", "object": "t", "asset": "t", "at": NOW}
        how = {"content_hash": "other" if rarely() else "h", "rows": chance.choice([0, 5]), "position": now}
        add("t", Verdict(**whose, **how, outcomes=tuple(outcomes), partition=key))

    def load(asset, keys):
        write = Write(id=str(len(found)), run_id=str(len(found)), stage="started", partitions=keys, audited=rarely(0.2))
        add(asset, write := replace(write, excused=rarely()))
        causes = None if rarely(0.1) else (CAUSE,) if asset == "m" and rarely() else ()
        stage = chance.choice(["failed", "skipped", "rejected"]) if rarely(0.12) else "complete"
        end = replace(write, stage=stage, causes=causes, read_until=len(found))
        late.append((asset, end)) if rarely() else add(asset, end)
        for key in (keys if own_verdicts else [None]) if asset == "t" else ():
            None if rarely() else judge(key)

    for key in [*KEYS, *chance.choices(KEYS, k=6)]:
        for asset in "tm":
            if rarely():
                add(asset, Materialization(key))
            elif not rarely():
                load(asset, () if rarely(0.02) else tuple(sorted({key, chance.choice([key] * 20 + [*KEYS])})))
            elif asset == "t":
                judge(key)
        if rarely(0.2):
            judge(chance.choice([None, *KEYS]))
        if late and rarely(0.3):
            add(*late.pop())
        if rarely(0.1):
            starts = [(it.partitions[0], n) for n, _, it in found if isinstance(it, Write) and it.partitions]
            add("m", Trace(builds=tuple(starts[-9:]), causes=chance.choice([(), (CAUSE,)]), as_of=len(found)))
        if rarely(0.02):
            add("t", chance.choice([Unreadable(), Shape(view=True)]))
    return found


def checkpointed(state, chance):
    """As it is read again."""
    state.forget_past()
    packed = state.partitions.pages
    if chance.random() < 0.7:
        pack, loose = pages.repacked(state)
        state, packed = replace(state, loose=loose), stored.loads(pages.Pack, stored.dumps(pack), "pack").pages
    return ledger_records.state_in(stored.dumps(state), packed)


@dataclass
class Chain:
    """The lineage of `t`, its child `m`, and a reader of either. A foreign key of `t` may refer to `m`."""

    states: dict
    required: object
    keys: tuple | None

    def state(self, asset, since=None):
        return self.states[asset]

    def parents(self, asset):
        return ["t"] if asset == "m" else []

    contracted_ancestors = parents

    def partitions_read(self, child, partitions, parent):
        return partitions or self.keys

    def terms(self, asset, reader):
        return self.required if asset == "t" else None

    def is_view(self, asset):
        return False


@pytest.mark.parametrize("seed", range(150))
def test_packing_changes_no_state_and_no_answer(seed):
    chance = random.Random(seed)
    found = history(chance, own_verdicts := seed % 4 > 0)
    cuts = sorted({*chance.sample(range(1, len(found)), 3), len(found) - chance.choice([0, 0, 3, 8])})
    whole, packed = ({asset: TableState() for asset in "tm"} for _ in range(2))
    for position, asset, fact in found:
        table_state([(position, fact)], whole[asset])
        table_state([(position, fact)], packed[asset])
        for own in "tm" if position in cuts else ():
            whole[own].forget_past()
            packed[own] = checkpointed(packed[own], chance)

    def maybe(value, otherwise):
        return value if chance.random() < 0.15 else otherwise

    for _ in range(30):
        terms = replace(
            TERMS,
            clauses=maybe(CLAUSES[:1], CLAUSES),
            by_partition=maybe(not own_verdicts, own_verdicts),
            elsewhere=maybe(True, False),
            external=chance.random() < 0.5,
            changes_unseen=maybe(chance.choice([True, None]), False),
            key_parents=maybe({CLAUSES[0].name: "m"}, {}),
        )
        reader = Reader(run_id="reader", now=NOW, distrusted=maybe([("t", chance.choice(KEYS))], []))
        keys, start = maybe(None, (*KEYS, "new")), chance.randrange(len(found) // 2, len(found) + 1)
        window = chance.choice([None, Window(len(found)), Window(start), Window(start, start + 4)])
        demand, parent = maybe(chance.choice(["scheduled", "best effort"]), "proof"), chance.choice("ttm")
        tracers = [Tracer(Chain(states, terms, keys), reader) for states in (whole, packed)]
        expected, answer = ((it.read("reader", None, parent, window, demand), it.learned) for it in tracers)
        assert answer == expected
    for asset, state in packed.items():
        assert state.breached == whole[asset].breached
        assert state.unpacked() == whole[asset]
