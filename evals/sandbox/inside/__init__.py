"""What runs inside a sandbox. It imports nothing of ours from elsewhere, and suits Python 3.8."""
