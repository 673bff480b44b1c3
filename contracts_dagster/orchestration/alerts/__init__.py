"""The `contract_alerts` sensor: it feeds `incidents` from the event log, and keeps its journal there."""
