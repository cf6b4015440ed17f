"""Studies of what agents learn and see."""
