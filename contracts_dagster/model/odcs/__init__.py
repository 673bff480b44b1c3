"""The parser of the Open Data Contract Standard."""
