"""Grids of runs: planning them, running them on one machine or many, and reporting on them."""
