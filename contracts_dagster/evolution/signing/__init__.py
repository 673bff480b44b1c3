"""SSH signatures on contracts and consumer files."""
