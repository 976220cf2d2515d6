"""The two papers' experiments, on their corpora as published."""
