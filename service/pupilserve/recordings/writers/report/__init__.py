"""A self-contained HTML report of a recording."""

from pupilserve.recordings.writers.report.writer import ReportWriter

__all__ = ["ReportWriter"]
