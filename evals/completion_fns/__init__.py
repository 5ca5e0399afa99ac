"""Models as completion functions, at the class paths that configs and registries name."""
