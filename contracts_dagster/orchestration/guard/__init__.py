"""The guard, which stops an asset from being built on breached data."""
