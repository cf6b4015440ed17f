"""Stepping many environments, and the worker processes that share the cores."""
