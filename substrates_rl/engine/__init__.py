"""DMLab2D, and the Melting Pot content that it runs."""
