"""Builds an HTML report that compares runs."""
