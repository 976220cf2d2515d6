"""The model file, its numpy-only scorers, and the choice from its hull."""
