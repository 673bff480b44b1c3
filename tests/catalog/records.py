"""Short ways to write down what Dagster would have recorded."""

from datetime import UTC, datetime, timedelta

from contracts_dagster.catalog.contract_page import ContractPage
from contracts_dagster.catalog.history import History
from contracts_dagster.incidents.incident import SEVERITIES, next_incident, signal_of
from contracts_dagster.model.clauses import Unenforced
from contracts_dagster.model.ledger.facts import Materialization
from contracts_dagster.model.ledger.state import table_state
from contracts_dagster.model.registry import Registry
from contracts_dagster.model.verdict import Outcome, Verdict

NOW = datetime(2030, 3, 30, 12, tzinfo=UTC)
SINCE = datetime(2030, 3, 1, tzinfo=UTC)


def verdict(contract, /, hours_ago=0.0, changes=None, only=None, table=None, **fields):
    """Every clause passes with the value 0, but for `changes`: a status, or an outcome's fields, by check name."""
    chosen, changes, outcomes = contract.table(table), changes or {}, []
    for clause in contract.clauses_of(chosen):
        if not isinstance(clause, Unenforced) and (only is None or clause.name in only):
            change = changes.get(clause.name, {})
            change = {"status": change, "message": f"{clause.name} is off"} if isinstance(change, str) else change
            usual = {"status": "pass", "value": 0, "severity": clause.severity, "blocking": clause.blocking}
            outcomes.append(Outcome(name=clause.name, **usual | change))
    assert set(changes) <= {outcome.name for outcome in outcomes}
    head = {"contract": contract.id, "version": str(contract.version), "object": chosen.name, "rows": 100}
    at = NOW - timedelta(hours=hours_ago)
    return Verdict(**head | {"asset": chosen.physical_name, "at": at, "outcomes": tuple(outcomes)} | fields)


def history(verdicts, built=None, **fields):
    """With the incidents and the states that those verdicts make. `built` has the last materializations."""
    facts = {asset: [] for asset in {*(each.asset for each in verdicts), *(built or {})}}
    for position, each in enumerate(verdicts, 1000):
        facts[each.asset].append((position, each))
    for asset, ids in (built or {}).items():
        facts[asset][:0] = sorted((position, Materialization(partition)) for partition, position in ids.items())
    fields["states"] = {asset: table_state(own) for asset, own in facts.items()}
    open_, ended = {}, []
    for record, each in enumerate(verdicts, 1):
        for severity in SEVERITIES:
            if incident := next_incident(open_.pop((each.asset, severity), None), signal_of(each, record), severity):
                if incident.resolved_at:
                    ended.append(incident)
                else:
                    open_[each.asset, severity] = incident
    return History(**{"since": SINCE, "verdicts": verdicts, "incidents": [*ended, *open_.values()]} | fields)


def page_of(contract, verdicts=None, **fields):
    record = None if verdicts is None else history(verdicts, **fields).of(contract)
    return ContractPage(contract, Registry(contracts=(contract,)), record, NOW)
