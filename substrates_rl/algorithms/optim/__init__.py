"""Adam and Muon, for a stack of networks."""
