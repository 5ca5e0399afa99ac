"""Checks: each turns a sample and a `Reply` into a `Score`."""
