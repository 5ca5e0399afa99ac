"""Checks: each turns a sample and a `Trajectory` into a `Score`."""
