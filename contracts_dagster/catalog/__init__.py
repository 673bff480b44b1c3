"""The static site of contracts and their health."""
