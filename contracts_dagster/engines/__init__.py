"""The databases that checks run in: the interface, the registry, and a folder for each engine."""
