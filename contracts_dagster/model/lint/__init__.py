"""What `contracts lint` reports about contracts that are valid."""
