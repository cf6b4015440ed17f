"""What a small sprite size hides."""
