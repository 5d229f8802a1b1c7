"""Rendered eyes and eye movements with exact ground truth."""
