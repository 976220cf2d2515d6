"""Checks of an installation, each with the way to fix it."""
