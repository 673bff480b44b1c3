"""The `contract_alerts` sensor: it turns what the event log shows into incidents and alerts."""
