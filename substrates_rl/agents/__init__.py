"""Keeps `substrates_rl.agents.multistep`, a released import path."""
