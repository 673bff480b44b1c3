"""Drives the example in definitions.py, for `make demo` and `make dev`."""
