"""Changes between versions of a contract, and who may make them."""
