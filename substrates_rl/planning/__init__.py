"""From a config to checked sizes, before any work."""
