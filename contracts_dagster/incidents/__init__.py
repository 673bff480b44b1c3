"""Turns verdicts, late loads and crashed runs into incidents, and incidents into alerts, without Dagster."""
