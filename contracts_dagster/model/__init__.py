"""ODCS files as frozen values: contracts, clauses, consumers, and the reports and verdicts made from them."""
