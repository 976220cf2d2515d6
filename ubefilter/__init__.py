"""A spam filter for mail servers that says how often it will be wrong."""
