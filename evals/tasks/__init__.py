"""What is asked of a system, and how its answers are graded."""
