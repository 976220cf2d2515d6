"""A tour that needs no mail server and no corpus."""
