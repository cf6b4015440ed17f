"""Learning curves, statistics and reports."""
