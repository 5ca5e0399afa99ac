"""A user's application as the model: a Python function, or any URL."""
