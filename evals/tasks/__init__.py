"""What is asked of a system, and how its answers are graded."""

from evals.tasks.task import Task

__all__ = ["Task"]
