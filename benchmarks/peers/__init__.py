"""Scripts that run inside the peers' own virtual environments."""
