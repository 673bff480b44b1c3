"""Drift rules, which compare a load with earlier ones."""
