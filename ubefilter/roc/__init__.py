"""The ROC convex hull, cost metrics and intervals, as pure functions."""
