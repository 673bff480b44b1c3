"""A contract in other representations, and back."""
