"""Fits a lens to pictures of a printed board."""
