"""Moving from another filter: importing its settings, and comparing verdicts with it."""
