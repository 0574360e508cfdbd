"""Passes that tidy up after the others."""
