"""Processing over time: pipelines, their schedules, and the checkpoint."""
