"""ECMA-262 regular expressions: validation, string formats, and translation for other engines."""
