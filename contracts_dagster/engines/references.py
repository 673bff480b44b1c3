"""The tables that a query names, as against its WITH queries and table functions."""

from sqlglot import exp

from contracts_dagster.model import folded
from contracts_dagster.model.trees import Expr


def references(tree: Expr) -> list[exp.Table]:
    return [each for each in tree.find_all(exp.Table) if isinstance(each.this, exp.Identifier) and not _is_cte(each)]


def _is_cte(reference: exp.Table) -> bool:
    name, inner = folded(reference.name), reference.find_ancestor(exp.CTE)
    node: Expr | None = reference
    while node and not reference.db:
        if with_ := node.args.get("with_"):
            for cte in with_.expressions:
                # A definition sees those before it, and itself only if it is recursive.
                if cte is inner and not with_.args.get("recursive"):
                    break
                if folded(cte.alias) == name:
                    return True
        inner = node if isinstance(node, exp.CTE) else inner
        node = node.parent
    return False
