"""Reads what earlier releases stored. Their files are never rewritten."""
