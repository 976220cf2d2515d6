"""Labelled mail to a model: validation, comparison, export and report."""
