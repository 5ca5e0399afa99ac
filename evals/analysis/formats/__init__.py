"""Verdicts as sentences, JSON, Markdown and JUnit."""
