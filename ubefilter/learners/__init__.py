"""scikit-learn estimators, and the wrappers that make them cost-sensitive."""
