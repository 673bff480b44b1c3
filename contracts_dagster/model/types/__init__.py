"""Column types: one vocabulary, spelled per dialect."""
