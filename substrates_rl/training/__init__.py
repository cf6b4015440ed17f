"""Runs a config's updates, and saves them."""
