"""From verdicts, lateness and crashed runs to incidents, and from incidents to pages. Nothing here imports Dagster."""
