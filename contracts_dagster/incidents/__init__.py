"""Verdicts in, incidents and alerts out."""
