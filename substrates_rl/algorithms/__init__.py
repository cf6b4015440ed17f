"""Learning rules, and the update loops that apply them. `base` has the interfaces."""
