"""A training run as one HTML page, for an admin who knows no ROC analysis."""

from ubefilter.trainer.report.page import render_report, write_report

__all__ = ["render_report", "write_report"]
