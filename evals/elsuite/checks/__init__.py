"""`eval=checks`: rows that each say what their replies must meet."""

from evals.elsuite.checks.template import Checks

__all__ = ["Checks"]
