"""Leagues: the partners beside which a population learns, and how they are drawn."""
