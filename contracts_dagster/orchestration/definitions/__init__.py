"""What `enforce` and `contract_asset` build when a code location loads."""
