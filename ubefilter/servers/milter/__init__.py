"""The milter, on pymilter. Its server needs the `milter` extra."""
