"""What training stores: a run's folder, checkpoints, metrics and populations."""
