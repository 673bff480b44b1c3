"""Whether a contract has what the policy demands: an owner, meanings, classifications and retention."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from contracts_dagster.model.clauses import Retention
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.policy import PersonalData, Policy
from contracts_dagster.model.problems import Problem
from contracts_dagster.model.schema import Column, Table

_FILLER = re.compile(
    r"a|an|the|this|that|its|is|of|for|in|to|it|s|column|field|property|attribute|value|data|description|holds"
    r"|contains|stores|represents|todo|tbd|n|na|none|fixme|xxx"
)


def violations(contract: Contract, policy: Policy) -> list[Problem]:
    """An error for each requirement that the contract does not meet. A retired contract is exempt."""
    if contract.status == "retired":
        return []
    problems = []
    if "owner" in policy.require and not contract.owner:
        fix = "Add `team: {name: your-team}`."
        problems.append(contract.document.problem(("team",), "The policy demands an owner.", fix))
    for table in contract.tables:
        if "meaning" in policy.require:
            problems += _missing_meanings(contract, table)
        if "classification" in policy.require:
            problems += _missing_classifications(contract, table, policy.personal_data)
        if "retention" in policy.require:
            problems += _missing_retention(contract, table, policy.personal_data)
    return sorted(problems, key=lambda problem: problem.place)


def _personal_columns(contract: Contract, table: Table, personal: PersonalData) -> dict[Column, str]:
    """Each column that holds personal data, with the reason to think so."""
    found = {}
    for column in table.walk():
        if label := _label(contract, column.at, personal):
            found[column] = f"it is marked `{label}`"
        # A name is only a hint, which the author can overrule by classifying the column as public.
        elif not _is_public(column) and _named_as_personal(column, personal):
            found[column] = "its name says so"
        elif not _is_public(column) and contract.document.get((*column.at, "logicalTypeOptions", "format")) == "email":
            found[column] = "it holds email addresses"
    return found


def _missing_meanings(contract: Contract, table: Table) -> Iterator[Problem]:
    for column in table.walk():
        # An array's items and a map's parts are explained by what holds them; a field that only `required` names
        # has no place for a description.
        explainable = column.steps[-1].into == "field" and isinstance(contract.document.get(column.at), dict)
        if explainable and says_nothing(column, table):
            lack = "only repeats its name" if column.description.strip() else "has none"
            cause = f"The policy demands a meaning for every column, and `{table.name}.{column.path}` {lack}."
            yield contract.document.problem(column.at, cause, "Say in its `description` what a value stands for.")


def _missing_classifications(contract: Contract, table: Table, personal: PersonalData) -> Iterator[Problem]:
    demand = "The policy demands a classification for personal data"
    found = _personal_columns(contract, table, personal)
    for column, reason in found.items():
        if not column.hidden:
            state = "is `public`" if _is_public(column) else "has none"
            cause = f"{demand}, and `{table.name}.{column.path}` {state}. It counts as personal because {reason}."
            other = ", or `public` if it is not personal" if not _label(contract, column.at, personal) else ""
            yield contract.document.problem(column.at, cause, f"Set `classification: restricted`{other}.")
    label = _table_label(contract, table, personal)
    if label and not found and not any(column.hidden for column in table.walk()):
        cause = f"{demand}. `{table.name}` is marked `{label}`, but none of its columns is classified."
        yield contract.document.problem(table.at, cause, "Set `classification: restricted` on the personal ones.")


def _missing_retention(contract: Contract, table: Table, personal: PersonalData) -> Iterator[Problem]:
    if any(isinstance(clause, Retention) for clause in contract.clauses_of(table)):
        return
    found = _personal_columns(contract, table, personal)
    label = _table_label(contract, table, personal)
    if found or label:
        why = f"holds it in `{next(iter(found)).path}`" if found else f"is marked `{label}`"
        lack = "its retention names no date or timestamp to check" if contract.promised("retention", table) else None
        cause = f"The policy demands a retention for personal data. `{table.name}` {why}, and {lack or 'has none'}."
        clock = next((c.path for c in table.columns if c.type.logical in ("timestamp", "date")), "created_at")
        entry = f"{{property: retention, value: 2, unit: y, element: {table.name}.{clock}}}"
        yield contract.document.problem(table.at, cause, f"Add `{entry}` to `slaProperties`.")


def _table_label(contract: Contract, table: Table, personal: PersonalData) -> str | None:
    """A label on the contract covers all its tables, unless some table has a label or personal columns of its own."""
    label = _label(contract, table.at, personal)
    if label or not (whole := _label(contract, (), personal)):
        return label
    meant = (_label(contract, t.at, personal) or _personal_columns(contract, t, personal) for t in contract.tables)
    return None if any(meant) else whole


def _label(contract: Contract, at: Pointer, personal: PersonalData) -> str | None:
    """The tag or classification that marks an element as personal: `pii`, `PII`, `pii:email` or `restricted-pii`."""
    written = [contract.document.get((*at, "classification")), *(contract.document.get((*at, "tags")) or ())]
    for mark in filter(None, written):
        words = f" {' '.join(_words_in(str(mark)))} "
        for label in (" ".join(_words_in(label)) for label in personal.labels):
            if re.search(rf"(?<! non)(?<! not)(?<! no) {re.escape(label)} (?!(false|no|none|free) )", words):
                return str(mark)
    return None


def _named_as_personal(column: Column, personal: PersonalData) -> bool:
    if column.type.logical == "boolean" or column.steps[-1].into != "field":
        return False
    spellings = {joint.join(_words_in(name)) for name in (column.name, column.physical_name) for joint in ("_", "")}
    globs = {spelling for glob in personal.columns for spelling in (glob.casefold(), _run_together(glob))}
    return any(fnmatchcase(spelling, glob) for spelling in spellings for glob in globs)


def _run_together(glob: str) -> str:
    # Only between letters: `*_ssn` must not become `*ssn`.
    return re.sub(r"(?<=[^\W_])_(?=[^\W_])", "", glob.casefold())


def _is_public(column: Column) -> bool:
    return bool(column.classification) and not column.hidden


def _words_in(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).casefold())


def says_nothing(column: Column, table: Table) -> bool:
    """Whether its description has no word beyond filler and the names of the column and its table."""

    def words(text: str) -> set[str]:
        return {word.removesuffix("s") for word in _words_in(text) if not _FILLER.fullmatch(word)}

    return not words(column.description) - words(f"{column.path} {column.physical_name} {table.name}")
