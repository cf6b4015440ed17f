"""Scores a population in scenarios, and records videos of it."""
