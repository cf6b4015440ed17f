"""Observation adapters: rescaling, the guard on privileged observations, and tile ids."""
