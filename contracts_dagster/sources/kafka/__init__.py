"""Kafka topics. Messages are fetched by offset, decoded to JSON, and get the contract's types value by value."""
