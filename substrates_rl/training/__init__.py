"""The training loop, and the resolving, planning and checking of its config."""
