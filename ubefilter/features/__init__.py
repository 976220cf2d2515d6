"""Message to vector; one code path for training and serving."""
