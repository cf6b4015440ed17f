"""Networks, learning rules, populations and checkpoints."""
