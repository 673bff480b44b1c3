"""An engine proves its operations on the user's own server: one SELECT over constants, once in a process."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.engines.interface import Connection, Proof
from contracts_dagster.engines.known_answers import Question, questions
from contracts_dagster.model import EngineError, MissingTable, Unavailable
from contracts_dagster.model.trees import Expr, named, number

_PROOFS: dict[Hashable, Proof] = {}


def prove(connection: Connection) -> None:
    """Takes from the connection's dialect what its server answers wrongly. Raises EngineError."""
    if connection.server_id is None or connection.proving:
        return
    if connection.proof is None:
        apply_proof(connection, proof_of(connection))
    assert connection.proof
    if words := connection.proof.wrong.get(None):
        raise Unavailable(f"the {connection.dialect.title} server answers standard SQL wrongly: {words}")


def apply_proof(connection: Connection, proof: Proof) -> None:
    """Marks in the connection's dialect the operations that its server has not proved."""
    dialect = connection.dialect
    refuted = {op: f"answered it wrongly: {words}" for op, words in proof.wrong.items() if op}
    if connection.proves_everything:
        refuted = {op: "could not be asked to prove it" for op in dialect.ops if op not in proof.right} | refuted
    connection.dialect, connection.proof = replace(dialect, refuted=refuted), proof


def proof_of(connection: Connection) -> Proof:
    """A server is asked once in a process. Raises Unavailable or MissingTable."""
    if connection.server_id is None:
        return ask(connection)
    if (key := (connection.dialect.title, connection.server_id)) not in _PROOFS:
        _PROOFS[key] = ask(connection)
    return _PROOFS[key]


def ask(connection: Connection) -> Proof:
    """Sends the questions to the server, and compares its answers. Raises Unavailable or MissingTable."""
    connection.proving = True
    try:
        with connection.session():
            asked = askable(connection)
            faults = _faults(connection, asked, first=True)
    finally:
        connection.proving = False
    wrong = {question.op: words for question, words in reversed(faults)}
    return Proof(frozenset(question.op for question, _ in asked) - wrong.keys(), wrong)


def askable(connection: Connection) -> list[tuple[Question, Expr]]:
    """The questions with their SQL, except those that need an operation or a value which the engine lacks."""
    found = []
    for question in questions(replace(connection.dialect, refuted={}), connection.constant):
        try:
            found.append((question, question.tree()))
        except Unavailable:
            raise
        except EngineError:
            continue
    return found


def _require_answers(connection: Connection) -> None:
    """A fault that no query escapes, such as a project that does not exist, says nothing of any operation."""
    try:
        connection.fetch(exp.Select(expressions=[named(number(1), "answer")]))
    except (MissingTable, Unavailable):
        raise
    except EngineError as error:
        raise Unavailable(str(error)) from None


def _faults(
    connection: Connection, asked: Sequence[tuple[Question, Expr]], *, first: bool = False
) -> list[tuple[Question, str]]:
    query = exp.Select(expressions=[named(tree, f"answer_{position}") for position, (_, tree) in enumerate(asked)])
    try:
        rows = connection.fetch(query)
    except Unavailable:
        raise
    except EngineError as error:
        if first:
            _require_answers(connection)
        if len(asked) == 1:
            return [(asked[0][0], f"for {asked[0][0].about} it gave the error: {str(error)[:200]}")]
        return _faults(connection, asked[: len(asked) // 2]) + _faults(connection, asked[len(asked) // 2 :])
    if [len(row) for row in rows] != [len(asked)]:
        raise Unavailable(f"the {connection.dialect.title} server did not give one row for a SELECT of constants")
    given = ((question, answer) for (question, _), answer in zip(asked, rows[0], strict=True))
    return [
        (question, f"for {question.about} it gave {_shown(answer)}, not {_shown(question.answer)}")
        for question, answer in given
        if answer != question.answer
    ]


def _shown(value: object) -> str:
    return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else f"{value!r:.80}"
