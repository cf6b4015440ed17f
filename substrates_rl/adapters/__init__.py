"""What an agent sees: rescaling, the guard on privileged observations, and tile ids."""
