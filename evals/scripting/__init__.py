"""`evals.run` and `evals.compare`: the commands, for a script, a test or a notebook."""
