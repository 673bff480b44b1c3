OWN_SUITE = "tests/kafka/test_conformance.py"
"""A topic's values get their types from a contract, so there is no table to load without one."""
