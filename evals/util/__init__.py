"""Plumbing that knows nothing of evals: JSON, YAML, paths, secrets and class paths."""
