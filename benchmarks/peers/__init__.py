"""Scripts that run inside the peers' own virtual environments, and import nothing of ours."""
