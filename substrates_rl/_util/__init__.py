"""Helpers that know nothing of RL: files, signals, the terminal, nested tables and seeds."""
