"""The tools that an agent works with, and their state. Each sample and repeat has its own."""
