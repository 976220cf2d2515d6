"""Envelope and score to verdict and header edits; one copy for all front ends."""
