"""Plays a population, through its adapter, in scenarios; and films it."""
