"""What the writers share: how a load is fitted to its table, and what is verified before it is committed."""
