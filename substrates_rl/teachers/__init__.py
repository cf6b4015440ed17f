"""Scripted players, which learners imitate early in training."""
