"""The CI gate: whether a change to a contracts folder may be merged."""
