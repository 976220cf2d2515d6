"""Unattended retraining, and the checks that guard promotion."""
