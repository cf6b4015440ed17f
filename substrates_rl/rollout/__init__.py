"""Fills one buffer: the environments, the collector, and the protocol of its hooks."""
