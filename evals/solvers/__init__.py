"""Solvers, as openai/evals has them: plain code between an eval and a model."""
