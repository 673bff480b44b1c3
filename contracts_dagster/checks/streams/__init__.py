"""Streams, which are judged a stretch at a time."""
