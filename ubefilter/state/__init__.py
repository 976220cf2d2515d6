"""What a site keeps in its state directory: stored models, remembered mail, and their locks."""
