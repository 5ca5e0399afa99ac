"""What is kept on disk: run folders, their logs, sweep manifests and the cache."""
