"""The types that every other part shares. This package imports no other of ours."""
