"""The configuration file: one module for each group of keys."""
