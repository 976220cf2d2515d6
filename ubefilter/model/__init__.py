"""The model file, its numpy-only scorers, and the site's stored versions."""
